"""Source text to tokens. A bad token is reported, and stands in for what was probably meant."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os.path import commonprefix

from ..source import Diagnostic, Source, Span, quote
from ..source.spans import span_of
from .names import is_name

MAX_SYNTAX_ERRORS = 200

_TOKEN = re.compile(
    r"""\s*+(?:
        (?P<name>[A-Za-z_]\w*+)
      | (?P<mark>[{}\[\]().,:+]|->|[=!<>]=?|&&|\|\|?|\?\?(?!\?)|\?)
      | (?P<template>\"\"\")
      | (?P<string>"(?:[^"\\\n]++|\\\r\n|\\.)*+")
      | (?P<comment>(?:\#|//)[^\n]*+)
      | (?P<number>-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?)
      | (?P<eof>\Z)
      | (?P<other>\w++|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_WHOLE_TOKENS = frozenset({"name", "mark", "string", "number"})
"""The kinds that need no second look. A name that starts outside ASCII is an `other` at first."""
_TEMPLATE_TEXT = re.compile(r'(?:[^"\\$]++|\\.?|"(?!"")|"(?=""")|\$(?!\{))*+', re.DOTALL)
_CLOSED_ON_A_LATER_LINE = re.compile(
    r'"(?:[^"\\]++|\\.)*+"(?=[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+$)', re.DOTALL | re.MULTILINE
)
_MISQUOTED = re.compile(r"""[“”„«][^“”»"\n]*+[“”»"]?|[‘’'`][^‘’'`\n]{0,2000}+[‘’'`]""")
_STRAY = re.compile(r"""/\*.*?(?:\*/|\Z)|\w+|.[^\s\w"{}\[\]().,:+=<>!?|#]*""", re.DOTALL)
_ESCAPE = re.compile(r"\\(\$\{|.)", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_TEMPLATE_ESCAPES = _ESCAPES | {"${": "${"}
_INDENTATION = re.compile(r"\n([ \t]*+)(?!\n)")
_LINE_START = re.compile(r"\n[ \t]*")
NO_SUBTRACTION = "there is no subtraction: write `sum([a, -1])`, or have a `tool` work it out"
_NO_ARITHMETIC = "the only arithmetic is `sum([a, b])`: have a `tool` work out the rest"
_STRAY_HINTS = {
    ";": "remove it: nothing ends a statement",
    "&": "write `&&` for 'and'",
    "-": f"{NO_SUBTRACTION}; a jump is written `->`, and a tool's name with `-` goes in quotes",
    "*": _NO_ARITHMETIC,
    "%": _NO_ARITHMETIC,
    "/": f"{_NO_ARITHMETIC}; a comment starts with `//` or `#`",
    "$": '`${...}` works only inside a `"""` string',
}


@dataclass(slots=True, eq=False)
class Token:
    kind: str
    """`name`, `mark`, `string`, `template`, `number`, `comment`, `eof`, or `bad`."""
    text: str
    """As written, so a quoted string never equals a keyword or a mark."""
    start: int
    end: int

    @property
    def span(self) -> Span:
        return span_of(self.start, self.end)


@dataclass(slots=True, eq=False)
class Template(Token):
    """A triple-quoted string: `texts`, with the tokens of a `${...}` between each two."""

    texts: list[str]
    holes: list[list[Token]]
    margin: str
    """The indentation that its lines share."""


def flattened(tokens: Iterable[Token]) -> Iterator[Token]:
    """Each token, and after a template those of its `${...}`."""
    for token in tokens:
        yield token
        for hole in token.holes if isinstance(token, Template) else ():
            yield from flattened(hole)


def string_value(token: Token) -> str:
    return _unescape(token.text[1:-1].replace("\\\r\n", "\\\n"), _ESCAPES)


def string_literal(text: str) -> str:
    """A text as a source writes it, in double quotes."""
    escapes = {ord(char): f"\\{letter}" for letter, char in _ESCAPES.items()}
    return f'"{text.translate(escapes)}"'


class Lexer:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.errors: list[Diagnostic] = []
        self.comments: dict[int, list[Token]] = {}
        """By the offset of the token that they come before."""
        self.garbled: list[range] = []
        """Stretches whose quotes do not pair up, where any further error is only an echo."""
        self.tokens = self._scan(0, in_hole=False)

    def _scan(self, position: int, in_hole: bool) -> list[Token]:
        """Tokens up to the end of the text or of a `${...}`, the last of them `eof`."""
        text = self.source.text
        tokens: list[Token] = []
        comments: list[Token] = []
        matches = _TOKEN.finditer(text, position)
        while True:
            found = next(matches)
            kind = found.lastgroup or "other"
            word, end = found[kind], found.end()
            token = Token(kind, word, end - len(word), end)
            if kind == "comment":
                comments.append(token)
                continue
            if comments:
                self.comments[token.start], comments = comments, []
            if kind == "eof" or (in_hole and word in ("}", '"""')):
                token.kind = "eof"
                return [*tokens, token]
            if kind in _WHOLE_TOKENS:
                tokens.append(token)
                continue
            if kind == "template":
                token = self._template(token.start)
            elif is_name(word):
                token.kind = "name"
            elif len(self.errors) < MAX_SYNTAX_ERRORS:
                token = self._bad_token(token.start)
            else:
                self.garbled.append(range(end, len(text) + 1))
                return [*tokens, Token("eof", "", len(text), len(text))]
            matches = _TOKEN.finditer(text, token.end)
            if token.kind != "comment":
                tokens.append(token)

    def _template(self, start: int) -> Template:
        text = self.source.text
        texts: list[str] = []
        holes: list[list[Token]] = []
        position = start + 3
        while found := _TEMPLATE_TEXT.match(text, position):
            texts.append(found[0].replace("\r\n", "\n"))
            position = found.end()
            if not text.startswith("${", position):
                break
            hole = self._scan(position + 2, in_hole=True)
            if hole[-1].text != "}":
                hint = "close it with `}`, or write `\\${` for the characters themselves"
                self._error(position, position + 2, "this `${` is never closed", hint)
                position = hole[-1].start
                break
            holes.append(hole)
            position = hole[-1].end
        if text.startswith('"""', position):
            position += 3
        else:
            self._error(start, start + 3, "this string is never closed", 'end it with `"""`')
            self.garbled.append(range(start, len(text) + 1))
        texts, margin = _dedent(texts)
        texts = [_unescape(part, _TEMPLATE_ESCAPES) for part in texts]
        return Template("template", text[start:position], start, position, texts, holes, margin)

    def _bad_token(self, start: int) -> Token:
        text = self.source.text
        if text[start] == '"':
            return self._unclosed_string(start)
        if found := _MISQUOTED.match(text, start):
            if found[0][0].isascii():
                message = f"a string cannot be quoted with {found[0][0]}"
            else:
                message = f"{found[0][0]} is a typographic quote, which does not start a string"
            self._error(start, found.end(), message, 'use straight double quotes: "..."')
            return Token("string", found[0], start, found.end())
        end = found.end() if (found := _STRAY.match(text, start)) else start + 1
        char = text[start]
        shown = quote(text[start:end])
        if not char.isascii() or not char.isprintable():
            shown += f" (U+{ord(char):04X}, {unicodedata.name(char, 'unnamed')})"
        hint = _STRAY_HINTS.get(char, "remove it, or put it inside a string")
        if char.isalnum():
            hint = "a name starts with a letter or `_`, and a number has only the digits 0 to 9"
        self._error(start, end, f"unexpected {shown}", hint)
        harmless = char == ";" or not char.isprintable() or text.startswith("/*", start)
        return Token("comment" if harmless else "bad", text[start:end], start, end)

    def _unclosed_string(self, start: int) -> Token:
        text = self.source.text
        line_end = found if (found := text.find("\n", start)) >= 0 else len(text)
        line = text[start:line_end].rstrip()
        # Braces at the end of the line are taken to be code, which keeps the blocks paired.
        end = start + len(line.rstrip("{} \t"))
        message, hint = "this string is never closed", 'end it with `"` on the same line'
        if curly := re.search("[”“]", line):
            message = f"this string ends with the typographic quote {curly[0]}"
            hint, end = 'use a straight double quote: "', start + curly.end()
        elif end == start + len(line) and (later := _CLOSED_ON_A_LATER_LINE.match(text, start)):
            message = "this string runs past the end of its line"
            hint, end = 'write `\\n` for a line break, or use a `"""` string', later.end()
        self._error(start, end, message, hint)
        self.garbled.append(range(text.rfind("\n", 0, start) + 1, max(end, line_end)))
        return Token("string", text[start:end], start, end)

    def _error(self, start: int, end: int, message: str, hint: str) -> None:
        self.errors.append(Diagnostic("error", message, self.source, Span(start, end), hint))


def _unescape(raw: str, escapes: dict[str, str]) -> str:
    if "\\" not in raw:
        return raw
    return _ESCAPE.sub(lambda found: escapes.get(found[1], found[0]), raw)


def _dedent(texts: list[str]) -> tuple[list[str], str]:
    """Drops the common indentation and the first and last line breaks; also gives the former."""
    if not any("\n" in part for part in texts):
        return texts, ""
    head, newline, last_line = texts[-1].rpartition("\n")
    if newline and not last_line.strip(" \t"):
        texts[-1] = head
    # A blank line sets no margin, but a line that goes on with a `${...}` does.
    lines = [*texts[:-1], texts[-1] + "\n"]
    margin = commonprefix(
        [
            found[1]
            for index, part in enumerate(lines)
            for found in _INDENTATION.finditer(part)
            if found.end() < len(part) or index < len(lines) - 1
        ]
    )

    def unindent(found: re.Match[str]) -> str:
        return "\n" + (found[0][1 + len(margin) :] if found[0].startswith(margin, 1) else "")

    texts = [_LINE_START.sub(unindent, part) for part in texts]
    first_line, newline, tail = texts[0].partition("\n")
    if newline and not first_line.strip(" \t"):
        texts[0] = tail
    return texts, margin
