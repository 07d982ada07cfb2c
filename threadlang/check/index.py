"""Where each name in a file is defined and used, as the checker resolved it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from ..source import Source, Span
from ..syntax import nodes as n
from .types import Type, Union

MemberKind = Literal["field", "parameter", "input"]
Kind = Literal[
    "workflow", "model", "record", "label", "tool", "context", "step", "variable", MemberKind
]
Owner = tuple[str | int, ...]


class Symbol(NamedTuple):
    """What a name stands for. It is equal wherever that thing is mentioned, in any file."""

    kind: Kind
    name: str
    owner: Owner = ()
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


class Index:
    def __init__(self, source: Source | None) -> None:
        self._source = source
        """None for Workflow IR, which has no text to index."""
        self.entries: list[tuple[Kind, str, Owner, Span, Definition | None]] = []
        self.offered: dict[Kind, Mapping[str, Type | None]] = {}
        """The names that may stand at an editor's `CARET`, where that depends on the place."""
        self.union_fields: list[tuple[Union, str]] = []
        """Each read of a field through a union. It mentions the field of the first record."""

    def use(self, kind: Kind, name: str, span: Span, *owner: str | int) -> None:
        self.entries.append((kind, name, owner, span, None))

    def define(self, kind: Kind, name: n.Name, definition: Definition, *owner: str | int) -> None:
        self.entries.append((kind, name.text, owner, name.span, definition))

    @cached_property
    def shared(self) -> list[list[Symbol]]:
        """The fields of several records that are read as one."""
        return [
            [Symbol("field", name, (record.workflow, record.name)) for record in union.records]
            for union, name in dict.fromkeys(self.union_fields)
        ]

    @cached_property
    def mentions(self) -> list[Mention]:
        """In source order. Only an editor asks, so checking does not pay for these."""
        if self._source is None:
            return []
        latest = {
            span: Mention(Symbol(kind, name, owner), self._source, span, definition)
            for kind, name, owner, span, definition in self.entries
            if name or kind == "label"
        }
        return [latest[span] for span in sorted(latest)]
