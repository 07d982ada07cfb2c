"""Collects the checker's diagnostics, and holds the rules that any name, text or number obeys."""

from collections.abc import Collection, Iterable

from runtime_support.limits import MAX_STRING_CHARS

from ..source import Diagnostic, Source, Span, line_of, quote
from ..source.diagnostics import Fix, change_to
from ..syntax import nodes as n
from ..syntax.lexer import string_literal
from ..syntax.names import Speller, is_name, is_tool_name
from ..syntax.remarks import Remarks


class Reporter:
    def __init__(self, source: Source | None, remarks: Remarks) -> None:
        self.source = source
        self.remarks = remarks
        self.diagnostics: list[Diagnostic] = []
        self.speller = Speller()
        self.partial_records: set[str] = set()
        """Those that lost a field to a syntax error, here or in an imported file."""
        self.incomplete = bool(remarks.unsure) or remarks.misnested
        """Whether an error hides part of the control flow, so that paths prove nothing."""

    def error(
        self, span: Span, message: str, hint: str, *notes: str, fix: Fix | None = None
    ) -> None:
        self.diagnostics.append(Diagnostic("error", message, self.source, span, hint, notes, fix))

    def warning(
        self, span: Span, message: str, hint: str, *notes: str, fix: Fix | None = None
    ) -> None:
        self.diagnostics.append(Diagnostic("warning", message, self.source, span, hint, notes, fix))

    def misplaced(self, span: Span, message: str, hint: str, *notes: str) -> None:
        """An error that holds only if each statement is in the block that it was meant for."""
        if not self.remarks.misnested:
            self.error(span, message, hint, *notes)

    def unsure(self, name: str) -> bool:
        """Whether a syntax error may have hidden the declaration of `name`, or part of it."""
        return name in self.remarks.unsure or name in self.partial_records

    def unknown(self, span: Span, what: str, name: str, known: Collection[str], hint: str) -> None:
        if not self.unsure(name):
            self.misspelt(span, f"unknown {what} {quote(name)}", name, known, hint)

    def misspelt(
        self, span: Span, message: str, name: str, known: Collection[str], otherwise: str
    ) -> str | None:
        """An error that suggests the nearest known name, which it also gives."""
        meant = self.speller.closest(name, known)
        if meant is None:
            self.error(span, message, otherwise)
            return None
        start, end, _ = self.remarks.places.get((span.start, "name"), span)
        if self.source and self.source.text.startswith('"', start) or not is_name(meant):
            fix = change_to(string_literal(meant), Span(start, end))
        else:
            fix = change_to(meant, Span(start, start + len(name)))
        self.error(span, message, f"did you mean {quote(meant)}?", fix=fix)
        return meant

    def place(self, span: Span) -> str:
        """Where something else is, to go in a sentence."""
        if self.source is None:
            return f"at {span.json_path}"
        return f"on line {line_of(self.source.text, span.start)}"

    def part(self, node: n.Node, word: str) -> Span:
        """Where a node has its `name`, or the number after a word such as `retries`."""
        anchor = node.anchor
        return self.remarks.places.get((anchor.start, word), anchor)

    def name(self, text: str, span: Span) -> None:
        if not is_name(text) and not self.unsure(text):
            hint = "start it with a letter or `_`, and go on with letters, digits or `_`"
            self.error(span, f"{quote(text)} is not a valid name", hint)

    def tool_name(self, name: n.Name) -> None:
        if not is_tool_name(name.text) and not self.unsure(name.text):
            hint = "use letters, digits and `_ - . / :`, with single spaces between them"
            self.error(name.span, f"{quote(name.text)} is not a valid name for a tool", hint)

    def text(self, value: str, span: Span) -> None:
        if len(value) > MAX_STRING_CHARS:
            message = f"this text is longer than the limit of {MAX_STRING_CHARS:,} characters"
            self.error(span, message, "split it, or pass it as an input")

    def bounded(
        self, node: n.Node, word: str, value: float | None, low: float, high: float
    ) -> None:
        if value is None or low <= value <= high:
            return
        span = self.part(node, word)
        if span.json_path is not None:
            span = Span(json_path=f"{span.json_path}.{word}")
        nearest = low if value < low else high
        self.error(span, f"`{word}` must be from {low} to {high:,}", f"write `{word} {nearest}`")

    def distinct(self, names: Iterable[n.Name], what: str, fold: bool = False) -> None:
        seen: dict[str, n.Name] = {}
        for name in names:
            first = seen.setdefault(name.text.casefold() if fold else name.text, name)
            if first is not name:
                self.duplicate(name, first, what)

    def duplicate(self, name: n.Name, first: n.Name, what: str) -> None:
        notes = [f"the first is {self.place(first.span)}"]
        if first.text != name.text:
            notes.append(
                f"replies are matched without regard to case: {quote(first.text)} is equal"
            )
        message = f"duplicate {what} {quote(name.text)}"
        self.error(name.span, message, "change or remove one of them", *notes)
