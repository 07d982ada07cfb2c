"""The types of values."""

from __future__ import annotations

from dataclasses import field
from enum import Enum
from functools import cached_property

from runtime_support import Bounds

from ..tree import Frozen


class Scalar(Enum):
    STRING = "string"
    INT = "int"
    FLOAT = "float"
    BOOL = "bool"
    NULL = "null"
    """The type of `null` where nothing says what else the value could be."""
    NOTHING = "nothing"
    """The type that has no value: the items of `[]`."""


class Labels(Frozen):
    """A union of strings. Order is kept for schemas, and does not make another type."""

    values: tuple[str, ...] = field(compare=False)
    means: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)
    """Each label that has a meaning, with that meaning."""
    name: str = field(default="", compare=False, repr=False)
    workflow: str = field(default="", compare=False, repr=False)
    """If a `type` declaration names it, where that is."""
    doc: str = field(default="", compare=False, repr=False)
    members: frozenset[str] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", frozenset(self.values))


class ListOf(Frozen):
    item: Type


class Nullable(Frozen):
    """`inner` is never nullable itself."""

    inner: Type


class Field(Frozen):
    name: str
    type: Type
    doc: str = ""
    bounds: Bounds | None = None


class Record(Frozen):
    """A record is known by its name and the workflow that declares it."""

    name: str
    workflow: str
    fields: tuple[Field, ...] = field(compare=False, repr=False)
    doc: str = field(default="", compare=False, repr=False)

    @cached_property
    def types(self) -> dict[str, Type]:
        return {member.name: member.type for member in self.fields}

    @cached_property
    def depth(self) -> int:
        return max(map(depth_of, self.types.values()), default=0) + 1

    @cached_property
    def bounds(self) -> dict[str, Bounds]:
        return {member.name: member.bounds for member in self.fields if member.bounds}

    @cached_property
    def has_files(self) -> bool:
        return any(map(holds_file, self.types.values()))


class Union(Frozen):
    """One of several records. As with labels, neither order nor a name makes another type."""

    records: tuple[Record, ...] = field(compare=False)
    name: str = field(default="", compare=False, repr=False)
    workflow: str = field(default="", compare=False, repr=False)
    doc: str = field(default="", compare=False, repr=False)
    members: frozenset[Record] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", frozenset(self.records))

    @cached_property
    def types(self) -> dict[str, Type]:
        """The fields that all its records have alike."""
        return {
            name: type_
            for name, type_ in self.records[0].types.items()
            if all(record.types.get(name) == type_ for record in self.records)
        }

    @cached_property
    def depth(self) -> int:
        return max(record.depth for record in self.records)


Type = Scalar | Labels | ListOf | Nullable | Record | Union


def depth_of(type_: Type) -> int:
    """How many lists and records deep a value may be."""
    if isinstance(type_, Nullable):
        return depth_of(type_.inner)
    if isinstance(type_, ListOf):
        return depth_of(type_.item) + 1
    return type_.depth if isinstance(type_, Record | Union) else 0


def named_type_doc(type_: Type) -> str:
    """The description of the named labels or union that a value is, or is a list of."""
    if isinstance(type_, Nullable):
        return named_type_doc(type_.inner)
    if isinstance(type_, ListOf):
        return named_type_doc(type_.item)
    return " ".join(type_.doc.split()) if isinstance(type_, Labels | Union) else ""


def holds_file(type_: Type) -> bool:
    """Whether a value of this type may be a file, or have one inside."""
    if isinstance(type_, Nullable):
        return holds_file(type_.inner)
    if isinstance(type_, ListOf):
        return holds_file(type_.item)
    if isinstance(type_, Union):
        return any(map(holds_file, type_.records))
    return isinstance(type_, Record) and (type_ is FILE or type_.has_files)


FILE = Record("file", "", (Field("name", Scalar.STRING), Field("media_type", Scalar.STRING)))
"""A file reads as a record, but its Python class is `rt.File`.

It is never text, and never comes from a model or a person.
"""


BUILT_IN = "<built in>"
"""Stands for the workflow of a record that `runtime_support` has as a class of the same name."""
PROBLEM = Record(
    "Problem",
    BUILT_IN,
    (
        Field("step", Scalar.STRING),
        Field("kind", Labels(("model", "contract", "tool"))),
        Field("message", Scalar.STRING),
    ),
)
TOOL_USE = Record(
    "ToolUse", BUILT_IN, tuple(Field(name, Scalar.STRING) for name in ("id", "name", "arguments"))
)
MESSAGE = Record(
    "Message",
    BUILT_IN,
    (
        Field("role", Labels(("user", "assistant", "tool"))),
        Field("text", Scalar.STRING),
        Field("tool_calls", Nullable(ListOf(TOOL_USE))),
        Field("tool_call_id", Nullable(Scalar.STRING)),
        Field("provider_state", Nullable(Scalar.STRING)),
    ),
)
MESSAGES = ListOf(MESSAGE)
BUILT_IN_RECORDS = {record.name: record for record in [PROBLEM, MESSAGE, TOOL_USE]}
