"""The front end counts characters from the start of a text; an editor counts lines and units."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

from lsprotocol import types as lsp

from ..source import Span

_LINE_END = re.compile(r"\r\n?|\n")
_BOM = "\ufeff"

Units = Callable[[str], int]
"""The length of a string in the encoding that the editor has chosen, usually UTF-16."""


class Text:
    """pygls's own positions will not do: it also ends a line at a form feed or U+2028."""

    def __init__(self, uri: str, written: str, units: Units) -> None:
        self.uri = uri
        self.source = written.removeprefix(_BOM)
        """What the front end's offsets point into."""
        self._units = units
        self._first_column = units(_BOM) if written.startswith(_BOM) else 0
        self._columns: dict[int, Sequence[int]] = {}

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(found.end() for found in _LINE_END.finditer(self.source))]

    def _columns_of(self, line: int) -> Sequence[int]:
        """The editor's column for each character of a line, and for its end."""
        if line not in self._columns:
            starts = self._starts
            end = starts[line + 1] if line + 1 < len(starts) else None
            widths = map(self._units, self.source[starts[line] : end].rstrip("\r\n"))
            self._columns[line] = [*accumulate(widths, initial=0 if line else self._first_column)]
        return self._columns[line]

    def position(self, offset: int) -> lsp.Position:
        line = bisect_right(self._starts, offset) - 1
        columns = self._columns_of(line)
        return lsp.Position(line, columns[min(offset - self._starts[line], len(columns) - 1)])

    def range(self, span: Span) -> lsp.Range:
        return lsp.Range(self.position(span.start), self.position(span.end))

    def location(self, span: Span) -> lsp.Location:
        return lsp.Location(self.uri, self.range(span))

    def edit(self, span: Span, text: str) -> lsp.TextEdit:
        """The new text takes the file's own line endings."""
        if "\n" in text and "\r\n" in self.source:
            text = re.sub(r"\r?\n", "\r\n", text)
        return lsp.TextEdit(self.range(span), text)

    def offset(self, position: lsp.Position) -> int:
        """A position past the end of its line or of the text stands for that end."""
        if position.line >= len(self._starts):
            return len(self.source)
        columns = self._columns_of(position.line)
        within = min(bisect_left(columns, position.character), len(columns) - 1)
        return self._starts[position.line] + within
