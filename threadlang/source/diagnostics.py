"""Errors and warnings as data, and how they are shown."""

import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from runtime_support.limits import MAX_NESTING

from .spans import Source, Span, line_of, line_starts

_WINDOW = 100
"""The most characters of a source line that are shown."""
_FLATTER = {
    "blocks": "move the inner part to a workflow, and `call` it",
    "brackets": "give an inner part a name with `let`",
    "imports": "import the inner workflows from nearer the top",
}


class Fix(NamedTuple):
    """An edit that mends a diagnostic: `text` takes the place of `span`."""

    title: str
    span: Span
    text: str


def change_to(text: str, span: Span) -> Fix:
    return Fix(f"Change to {quote(text)}", span, text)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    severity: Literal["error", "warning", "hint"]
    message: str
    source: Source | None = None
    span: Span | None = None
    """None when the whole file is meant."""
    hint: str = ""
    notes: tuple[str, ...] = ()
    fix: Fix | None = None

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def line(self) -> int | None:
        """Counted from 1, like `column`. None where there is no source text to point at."""
        if self.source is None or self.span is None or self.span.json_path is not None:
            return None
        return line_of(self.source.text, self.span.start)

    @property
    def column(self) -> int | None:
        if self.source is None or self.span is None or (line := self.line) is None:
            return None
        return self.span.start - line_starts(self.source.text)[line - 1] + 1

    def __str__(self) -> str:
        """The place and message, the source line with a caret, then the notes and the hint."""
        source, span, line = self.source, self.span, self.line
        path = source.path if source else None
        if source and span and line:
            place = [f"{path or '<source>'}:{line}:{self.column}"]
            excerpt = _excerpt(source.text, span, line)
        else:
            place = [part for part in (path, span and span.json_path) if part]
            excerpt = []
        lines = [": ".join([*place, self.severity, self.message]), *excerpt]
        lines += [f"  note: {note}" for note in self.notes]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(map(_visible, lines))


class DiagnosticError(ValueError):
    """A workflow was refused. `diagnostics` holds every error."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class ParseError(DiagnosticError):
    """Source text is not a valid workflow. `line` and `column` are those of the first error."""

    @property
    def line(self) -> int | None:
        return self.diagnostics[0].line

    @property
    def column(self) -> int | None:
        return self.diagnostics[0].column


class IRCompileError(DiagnosticError):
    """A Workflow IR document is not a valid workflow."""


def in_source_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Those about a whole file come last."""
    return sorted(diagnostics, key=lambda found: (found.span or Span(sys.maxsize))[:2])


def too_deep(what: str) -> tuple[str, str]:
    """The message and the hint for nesting past the limit."""
    message = f"{what} nest deeper than the limit of {MAX_NESTING}"
    return message, _FLATTER.get(what, "use a flatter type")


def quote(text: str) -> str:
    """A name or other text of the user's as a message shows it, cut short if it is long."""
    return f"`{text}`" if len(text) <= 60 else f"`{text[:57]}...`"


def _excerpt(text: str, span: Span, line: int) -> list[str]:
    starts = line_starts(text)
    first = starts[line - 1]
    last = starts[line] - 1 if line < len(starts) else len(text)
    left = first if last - first <= _WINDOW else max(first, span.start - _WINDOW // 2)
    right = min(last, left + _WINDOW)
    before = ("..." if left > first else "") + text[left : span.start]
    rest = text[span.start : right].removesuffix("\r")
    marked = _width(rest[: span.end - span.start])
    return [
        f"  {line} | {before}{rest}{'...' if right < last else ''}",
        f"  {' ' * len(str(line))} | {' ' * _width(before)}{'^' * max(marked, 1)}",
    ]


def _visible(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    text = text.replace("\t", "    ")
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in text
    )


def _width(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in _visible(text)
        if unicodedata.category(char) not in ("Mn", "Me")
    )
