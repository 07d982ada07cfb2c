"""The VS Code extension's grammar and snippets agree with the lexer and the parser."""

import ast
import json
import os
import re
import subprocess

import pytest

from tests.support import ROOT
from threadlang.check.functions import FUNCTIONS
from threadlang.frontend import analyze
from threadlang.source import Source
from threadlang.syntax.cursor import EMITS
from threadlang.syntax.lexer import Lexer
from threadlang.syntax.names import RESERVED
from threadlang.syntax.parser import parse
from threadlang.syntax.settings import MODEL_SETTINGS

EXTENSION = ROOT / "editors/vscode"
GRAMMAR = EXTENSION / "syntaxes/thread.tmLanguage.json"
BUILT_IN = {*FUNCTIONS, "string", "int", "float", "bool", "file", "end"}
ONLY_IN_HINTS = {"except", "finally", "not"}
"""Other languages' words, which the parser knows so that it can say what to write instead."""
KEYWORD = ("keyword.control", "keyword.other", "storage", "constant.language")
LANGUAGE = (*KEYWORD, "variable.language", "support")

AWKWARD = r'''
type Note { type: string, max: int max 3, model: [string], default: float min -1.5e3 }
thread Awkward { # "not a string
  inputs { step: string, 名前: Note }
  steps {
    let text = "🧵 # no comment, ${no.hole} \" \\"
    let check = """a "b" \${c} ${ text + "}" } // d
      ${len(inputs.step)}""""
    let history = for file in [text, check] { yield file }
  }
  emit value { join(history, inputs.名前.type) + check }
}
'''
SOURCES = {"awkward": (AWKWARD, None)} | {
    path.name: (path.read_text("utf-8"), path) for path in ROOT.glob("examples/**/*.thread")
}
for page in sorted(ROOT.glob("docs/**/*.md")):
    blocks = re.findall(r"^```thread\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    SOURCES |= {f"{page.name} {number}": (block, None) for number, block in enumerate(blocks)}
FENCED = 'let it be\n```thread\nlet a = """never closed\n```\nlet it be\n```python\nlet\n```'


def parser_words():
    """Those in its tables, and those that it asks the cursor for or compares a token to."""
    places = []
    modules = (path.read_text("utf-8") for path in ROOT.glob("threadlang/syntax/*.py"))
    for tree in (ast.parse(code) for code in modules if re.search(r"class \w+Parser\(", code)):
        places += [node.value for node in tree.body if isinstance(node, ast.Assign)]
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Attribute(attr="accept" | "expect" | "keyword"), [words, *_]):
                    places.append(words)
                case ast.AnnAssign(ast.Name(), value=ast.Dict(keys)):
                    places += keys
                case ast.Compare(ast.Attribute(attr="text") | ast.Name("mark" | "word"), _, others):
                    places += others
    texts = {str(getattr(node, "value", "")) for place in places for node in ast.walk(place)}
    words = {text for text in texts if re.fullmatch("[a-z_]+", text)}
    return words.union(RESERVED, EMITS, MODEL_SETTINGS) - ONLY_IN_HINTS


WORDS = parser_words()


def test_the_grammar_has_the_words_of_the_parser_and_no_others():
    patterns = re.findall(r'"match": (".*")', GRAMMAR.read_text("utf-8"))
    bare = re.sub(r"\\p\{\w+\}|\\.|\[\w+[^]]*\]", " ", " ".join(map(json.loads, patterns)))
    assert set(re.findall(r"[a-z_]{2,}", bare)) == WORDS | BUILT_IN, f"bring {GRAMMAR} up to date"


@pytest.fixture(scope="module")
def scopes():
    """The innermost scope of each character, by the name of the text."""
    if not (EXTENSION / "node_modules").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("run `make vsix` first")
    texts = [("source.thread", text) for text, _ in SOURCES.values()]
    given = json.dumps([*texts, ("text.html.markdown", FENCED)]).encode()
    printed = subprocess.check_output(["node", "tokenize.cjs"], cwd=EXTENSION, input=given)
    return dict(zip([*SOURCES, "fenced"], json.loads(printed), strict=True))


def with_holes(tokens):
    for token in tokens:
        yield token
        for hole in getattr(token, "holes", ()):
            yield from with_holes(hole)


def test_each_token_is_coloured_as_the_compiler_reads_it(scopes):
    kinds = {"comment": "comment", "number": "constant.numeric"}
    kinds |= dict.fromkeys(["string", "template"], "string")
    for name, (text, path) in SOURCES.items():
        lexer, analysis = Lexer(Source(text)), analyze(text, path)
        comments = [comment for each in lexer.comments.values() for comment in each]
        for token in with_holes([*lexer.tokens[:-1], *comments]):
            first, last = scopes[name][token.start], scopes[name][token.end - 1]
            where = f"{name}: {token.text} in {text[token.start :][:40]!r} is {first}"
            if token.kind in kinds:
                assert first.startswith(kinds[token.kind]) and last == first, where
            elif token.kind == "name" and analysis.program:
                mention = analysis.mention_at(token.start)
                is_users = mention and mention.span[:2] == token.span[:2]
                is_member = text[token.start - 1] == "." or re.match(" ?[:=]", text[token.end :])
                if is_users:
                    assert not first.startswith(KEYWORD), where
                elif token.text in WORDS | BUILT_IN and not is_member:
                    assert first.startswith(LANGUAGE), where
            if token.kind in ("name", "mark"):
                assert not first.startswith(("string", "comment")), where


def test_the_awkward_source_is_valid():
    assert not analyze(AWKWARD).errors


def test_a_markdown_fence_is_coloured_up_to_its_end(scopes):
    found = [scopes["fenced"][word.start()] for word in re.finditer("let", FENCED)]
    assert [scope.startswith(KEYWORD) for scope in found] == [False, True, False, False]
    assert found[2] == "text.html.markdown"


def test_each_snippet_parses_as_it_is_inserted():
    for name, snippet in json.loads((EXTENSION / "snippets.json").read_text("utf-8")).items():
        body = "\n".join(snippet["body"])
        defaults = dict(re.findall(r"\$\{(\d):([^}]*)\}", body))
        text = re.sub(r"\$\{(\d):[^}]*\}", r"$\1", body)
        text = re.sub(r"\$(\d)", lambda stop, known=defaults: known.get(stop[1], ""), text)
        if text.startswith(("step", "let", "try")):
            text = f'thread T {{ steps {{ {text} }} emit text {{ "" }} }}'
        assert not parse(Source(text)).remarks.diagnostics, name
