"""Every feature at every position of programs that somebody is in the middle of typing."""

import random
from contextlib import suppress

import pytest
from lsprotocol import types as lsp

from tests.lsp.support import MAIN, SHARED, edited, excerpt, offset_of, position_of
from tests.support import effort
from threadlang.lsp import generated, navigation
from threadlang.lsp.completion import completions
from threadlang.lsp.diagnostics import diagnostics, hints, quick_fixes
from threadlang.lsp.hover import hover
from threadlang.lsp.project import Refusal
from threadlang.lsp.rename import rename
from threadlang.syntax.caret import CARET

SEEDS = range(effort(4))
DECLARATIONS = 'model m="i" type A{x:"😀"|"b"} tool t(a:A?)->int\n'
STATEMENTS = [
    'step a{llm m{"😀"+inputs.q returns A}}',
    'step r{route m{"" on "y"->z else->end}}',
    'step g{agent m{tools[t approve if a!=null] history [] ""}}',
    'step h{ask{"?" default "d"}}',
    'step e{llm "i"{"""${steps.a.output.x}""" expect{one_of ["p"]}}}',
    'let v=A(x="b") if v.x=="😀"{return v.x}',
    "let w=for n,i in [1]{yield i if n>1}",
    "try{step c{tool t{a=null}}}catch p{return p.kind}",
]
KEYS = [
    '"',
    '"""',
    "${",
    "{",
    "}",
    ".",
    "(",
    "[",
    "😀",
    "\r\n",
    "\n",
    "\r",
    "#",
    "///",
    "step ",
    "->",
]


def half_typed(seed):
    chance = random.Random(seed)
    body = "\n".join([STATEMENTS[seed % len(STATEMENTS)], chance.choice(STATEMENTS)])
    text = f'{DECLARATIONS}thread T{{steps{{{body} step z{{approve{{""}}}}}}emit text{{""}}}}'
    return mangled(text, chance)


def mangled(text, chance):
    for _ in range(chance.randint(1, 2)):
        cut = chance.randrange(len(text) // 4, len(text))
        rest = chance.choice(
            ["", text[cut:], text[cut + 9 :], "".join(text[cut:].partition("\n")[1:])]
        )
        text = text[:cut] + chance.choice(["", *KEYS]) + rest
    return text.replace("\n", "\r\n") if chance.random() < 0.5 else text


def try_everything(editor, text, offsets, name="main"):
    project, (document, _) = editor.project, editor.open(text, name)
    for found in diagnostics(project, document) + hints(document):
        excerpt(text, found.range)
        for action in quick_fixes(document, found.range):
            assert edited(text, action.edit.changes[document.text.uri]) != text
    symbols = navigation.outline(document)
    for symbol in symbols:
        assert symbol.name in excerpt(text, symbol.selection_range)
        assert symbol.range.start <= symbol.selection_range.start
        assert symbol.selection_range.end <= symbol.range.end
        symbols += symbol.children
    for offset in offsets:
        if text[offset - 1 : offset + 1] == "\r\n":
            continue
        position = position_of(text, offset)
        assert document.text.position(offset) == position
        assert document.text.offset(position) == offset_of(text, position) == offset
        for item in completions(project, document, offset):
            where = item.text_edit.range
            assert where.start <= position <= where.end and where.start.line == where.end.line
            assert CARET not in item.label
        if (shown := hover(document, offset)) and shown.range:
            assert shown.range.start <= position <= shown.range.end
        quick_fixes(document, lsp.Range(position, position))
        with pytest.raises(Refusal):
            generated.function_of(project, document, offset)
        definitions = navigation.definitions(project, document, offset)
        if mention := document.analysis.mention_at(offset):
            found = navigation.references(project, document, mention.symbol).mentions.values()
            places = [each.location(one.span) for each, one in found]
            assert all(each in places for each in definitions)
            with suppress(Refusal):
                changes = rename(project, document, offset, "fresh").changes
                assert sum(map(len, changes.values())) == len(places)
                assert "fresh" in edited(text, changes[document.text.uri])


@pytest.mark.parametrize("seed", SEEDS)
def test_every_position(editor, seed):
    for path in editor.folder.iterdir():
        path.unlink()
    text = half_typed(seed)
    try_everything(editor, text, range(len(text) + 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_across_imports(editor, seed):
    chance = random.Random(seed)
    shared, main = (
        mangled(text, chance) if chance.random() < 0.6 else text for text in (SHARED, MAIN)
    )
    for name, text in (("shared", shared), ("main", main)):
        try_everything(editor, text, chance.sample(range(len(text) + 1), 8), name)
