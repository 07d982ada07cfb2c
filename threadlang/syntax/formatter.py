"""Lays source text out. It changes only the space between tokens, and the margin of long text.

A pair of brackets that was written on one line stays on one line if it fits. Any other gets a line
for each item. A long chain of operators is wrapped, and breaks that the author put in one are kept.
"""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import dataclass, field, replace

from ..source import ParseError, Source, source_of
from .lexer import Lexer, Template, Token
from .names import RESERVED
from .parser import parse

_WIDTH = 100
_INDENT = "  "
_OPENERS = ("{", "[", "(")
_CLOSERS = ("}", "]", ")")
_OPERATORS = ("+", "&&", "||", "??", "|")
_ONE_TO_A_LINE = ("step", "let", "if", "for", "while", "parallel", "try", "return", "yield", "on")
_SHORT = 5
"""Round or square brackets with no more tokens than this are never opened up for width."""


def format_source(text: str, path: str | None = None) -> str:
    """The same program, laid out, with the line endings of its first line.

    Raises `ParseError` for bad syntax. Names, types and imports are not checked.
    """
    source = source_of(text, path)
    parsed = parse(source)
    if errors := [found for found in parsed.remarks.diagnostics if found.is_error]:
        raise ParseError(errors)
    formatted = _Layout(parsed.lexer, parsed.item_starts).file()
    if re.match(r"[^\n]*\r\n", source.text):
        formatted = re.sub(r"(?<!\r)\n", "\r\n", formatted)
    try:
        return source_of(formatted, path).text
    except ParseError as error:
        (fault,) = error.diagnostics
        raise ParseError([replace(fault, message=f"once formatted, {fault.message}")]) from None


@dataclass(slots=True)
class _Group:
    """A pair of brackets."""

    opener: int
    closer: int = 0
    broken: bool = False
    """Whether it takes several lines however narrow it is."""
    statements: int = 0


@dataclass(slots=True)
class _Lines:
    done: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    column: int = 0
    depth: int = 0

    def write(self, text: str) -> None:
        self.parts.append(text)
        newline = text.rfind("\n")
        self.column = self.column + len(text) if newline < 0 else len(text) - newline - 1

    def start(self, depth: int, blank_before: bool = False) -> None:
        if self.parts:
            self.done.append("".join(self.parts))
            if blank_before:
                self.done.append("")
        self.parts, self.column, self.depth = [], 0, depth
        self.write(_INDENT * depth)


class _Layout:
    def __init__(self, lexer: Lexer, item_starts: Set[int]) -> None:
        self._text = lexer.source.text
        self._tokens = lexer.tokens
        self._comments = lexer.comments
        self._starts = item_starts
        self._groups: dict[int, _Group] = {}
        self._spaces: list[str] = []
        """What comes before each token when it shares a line with the one before."""
        self._offsets = [0]
        """Where each token would start, with its space, if all were on one line."""
        self._lines = _Lines()
        self._measure()

    def file(self) -> str:
        end = len(self._tokens) - 1
        self._items(0, end, 0, at_commas=False)
        self._write_comments(end, 0, keep_blank=True)
        self._lines.start(0)
        return "\n".join(self._lines.done) + "\n"

    def _measure(self) -> None:
        tokens = self._tokens
        open_groups = [_Group(-1)]
        declaration = ""
        for index, token in enumerate(tokens):
            group, starts = open_groups[-1], token.start in self._starts
            self._spaces.append(self._space(index, group))
            self._offsets.append(self._offsets[-1] + len(self._spaces[-1]) + len(token.text))
            is_empty = token.text in _CLOSERS and group.opener == index - 1
            group.broken |= token.start in self._comments or "\n" in token.text
            group.broken |= "\n" in self._gap(index) and not is_empty
            if starts and len(open_groups) == 1:
                declaration = token.text
            if token.text in _OPENERS:
                self._groups[index] = inner = _Group(index)
                if token.text == "{" and declaration == "thread":
                    is_steps = len(open_groups) == 2 and tokens[index - 1].text == "steps"
                    holds_any = tokens[index + 1].text != "}"
                    inner.broken = len(open_groups) == 1 or (is_steps and holds_any)
                open_groups.append(inner)
            elif token.text in _CLOSERS:
                group.closer = index
                group.broken |= group.statements > 1
                open_groups.pop()
                open_groups[-1].broken |= group.broken
            elif starts and token.text in _ONE_TO_A_LINE:
                group.statements += 1

    def _space(self, index: int, group: _Group) -> str:
        if index == 0:
            return ""
        token, before = self._tokens[index], self._tokens[index - 1]
        if before.text in _OPENERS or token.text in _CLOSERS:
            owner = self._tokens[group.opener - 1]
            is_tools = owner.text == "tools" and owner.start in self._starts
            padded = self._tokens[group.opener].text == "{" or is_tools
            return (
                " " if padded and not (token.text in _CLOSERS and before.text in _OPENERS) else ""
            )
        if token.start in self._starts:
            return " " if before.text == "," else "  "
        if token.text in (".", ",", ":", "?") or before.text in (".", "!"):
            return ""
        is_call = before.kind == "name" and (before.text == "len" or before.text not in RESERVED)
        is_call |= before.kind == "string" and self._tokens[index - 2].text == "tool"
        return "" if token.text == "(" and is_call else " "

    def _gap(self, index: int) -> str:
        return self._text[self._tokens[index - 1].end if index else 0 : self._tokens[index].start]

    def _fits(self, first: int, last: int) -> bool:
        return self._lines.column + self._offsets[last + 1] - self._offsets[first] <= _WIDTH

    def _items(self, first: int, end: int, depth: int, at_commas: bool) -> None:
        """Writes the tokens from `first` up to `end`, starting a line for each item."""
        index = first
        while index < end:
            token = self._tokens[index]
            after_comma = at_commas and self._tokens[index - 1].text == ","
            if index == first or token.start in self._starts or after_comma:
                apart = depth == 0 and token.text == "thread"
                blank = self._write_comments(index, depth, index != first, apart)
                self._lines.start(depth, blank)
            elif token.start in self._comments:
                self._write_comments(index, depth + 1, keep_blank=False)
                self._lines.start(depth + (token.text not in ("else", "catch")))
            elif self._wraps(index, end):
                self._lines.start(depth + 1)
            else:
                self._lines.write(self._spaces[index])
            index = self._write(index, depth) + 1

    def _wraps(self, index: int, end: int) -> bool:
        """Whether a chain of operators, or the values of a `one_of`, goes on in a new line here."""
        token, before = self._tokens[index], self._tokens[index - 1]
        if token.text not in _OPERATORS and before.text != ",":
            return before.text in _OPERATORS and "\n" in self._gap(index)
        if "\n" in self._gap(index):
            return True
        if token.text in _OPERATORS and self._tokens[index + 1].kind == "template":
            return False
        if token.text in _OPERATORS and "\n" in self._gap(index + 1):
            return False
        last = index
        while last + 1 < end and not self._ends_operand(last + 1):
            last = self._groups[last + 1].closer if last + 1 in self._groups else last + 1
        return not self._fits(index, last)

    def _ends_operand(self, index: int) -> bool:
        token = self._tokens[index]
        return token.text in (*_OPERATORS, ",", "{") or token.start in self._starts

    def _write(self, index: int, item_depth: int) -> int:
        """Writes a token, or the whole group that it opens; gives the last token written."""
        lines, group = self._lines, self._groups.get(index)
        lines.write(self._spelling(self._tokens[index]))
        if group is None:
            return index
        is_brace = self._tokens[index].text == "{"
        size = group.closer - index - 1
        if not group.broken and (
            size <= (0 if is_brace else _SHORT) or self._fits(index + 1, group.closer)
        ):
            for inner in range(index + 1, group.closer + 1):
                lines.write(self._spaces[inner] + self._tokens[inner].text)
            return group.closer
        depth = item_depth if is_brace else lines.depth
        self._items(index + 1, group.closer, depth + 1, at_commas=not is_brace)
        self._write_comments(group.closer, depth + 1, keep_blank=size > 0)
        lines.start(depth)
        lines.write(self._tokens[group.closer].text)
        return group.closer

    def _write_comments(
        self, index: int, depth: int, keep_blank: bool, apart: bool = False
    ) -> bool:
        """Writes the comments before a token; gives whether a blank line goes before the token."""
        position = self._tokens[index - 1].end if index else 0
        for comment in self._comments.get(self._tokens[index].start, ()):
            breaks = self._text.count("\n", position, comment.start)
            if breaks or not self._lines.parts:
                self._lines.start(depth, apart or (keep_blank and breaks > 1))
                keep_blank, apart = True, False
            else:
                self._lines.write("  ")
            self._lines.write(comment.text.rstrip())
            position = comment.end
        breaks = self._text.count("\n", position, self._tokens[index].start)
        return apart or (keep_blank and breaks > 1)

    def _spelling(self, token: Token) -> str:
        if "\n" not in token.text:
            return token.text
        text = re.sub(r"(?<!\r)\r\n", "\n", token.text)
        if not isinstance(token, Template):
            return text
        for hole in token.holes:
            if "\n" in self._text[self._text.rfind("${", 0, hole[0].start) : hole[-1].end]:
                return text  # The lines inside a `${...}` do not share the string's margin.
        starts_line = len(self._lines.parts) == 1
        margin = _INDENT * (self._lines.depth + (not starts_line))
        first, *rest = text.split("\n")
        rest = [line[len(token.margin) :] if line.startswith(token.margin) else "" for line in rest]
        if not text.rpartition("\n")[2][:-3].strip(" \t"):
            rest[-1] = '"""'
        moved = "\n".join([first, *(line and margin + line for line in rest)])
        again = Lexer(Source(moved)).tokens[0]
        return moved if isinstance(again, Template) and again.texts == token.texts else text
