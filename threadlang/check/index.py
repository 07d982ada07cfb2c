"""Where each name in a file is defined and used, as the checker resolved it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ..source import Source, Span
from .types import Type

MemberKind = Literal["field", "parameter", "input"]
Kind = Literal[
    "workflow", "model", "record", "label", "tool", "context", "step", "variable", MemberKind
]


class Symbol(NamedTuple):
    """What a name stands for. It is equal wherever that thing is mentioned, in any file."""

    kind: Kind
    name: str
    owner: tuple[str | int, ...] = ()
    """What sets it apart from others of its name: its workflow, record or tool, or a number.

    Labels and tools have none, because equal labels fit each other's places, and one function
    serves all the tools of a name. So these may have several definitions.
    """


class Definition(NamedTuple):
    extent: Span
    """The whole declaration, step or statement."""
    type: Type
    """For a step, tool or workflow, that of its result."""
    doc: str = ""


class Mention(NamedTuple):
    symbol: Symbol
    source: Source
    span: Span
    """The name alone. That of a label includes its quotes."""
    definition: Definition | None
    """None for a use."""


@dataclass(frozen=True)
class Index:
    source: Source | None
    """None for Workflow IR, which has no text to index."""
    entries: list[tuple[Symbol, Span, Definition | None]] = field(default_factory=list)
    offered: dict[Kind, Mapping[str, Type | None]] = field(default_factory=dict)
    """The names that may stand at an editor's `CARET`, where that depends on the place."""
    shared: list[list[Symbol]] = field(default_factory=list)
    """Fields that are read as one, through a union. Such a read mentions the first of them."""

    def add(self, symbol: Symbol, span: Span, definition: Definition | None = None) -> None:
        self.entries.append((symbol, span, definition))

    @cached_property
    def mentions(self) -> list[Mention]:
        """In source order. Only an editor asks, so checking does not pay for these."""
        if self.source is None:
            return []
        latest = {
            span: Mention(symbol, self.source, span, definition)
            for symbol, span, definition in self.entries
            if symbol.name or symbol.kind == "label"
        }
        return [latest[span] for span in sorted(latest)]
