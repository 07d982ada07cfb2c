"""The operands and conditions of the execution IR. None of them has an effect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..check.types import Record, Scalar, Type
from ..syntax.source import Span

INPUTS = "inputs"
"""The name under which the inputs are in scope."""
STEP = "steps."
"""What a step's name follows, as the name that its output is bound to."""
CONTEXT = "context."


@dataclass(frozen=True, slots=True)
class Positioned:
    pos: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Typed(Positioned):
    type: Type = field(default=Scalar.NOTHING, compare=False, repr=False, kw_only=True)
    """For the code generator. The interpreter does not need it."""


@dataclass(frozen=True, slots=True)
class Lit(Typed):
    value: str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class Ref(Typed):
    """A name in scope, then keys or fields of its value. A field of a null is null."""

    path: Sequence[str]


@dataclass(frozen=True, slots=True)
class Field(Typed):
    """A field of a record, or null for a null."""

    value: Value
    name: str


@dataclass(frozen=True, slots=True)
class Leaf(Typed):
    """A value as a condition. Any value may also stand there directly."""

    value: Value


@dataclass(frozen=True, slots=True)
class Not(Typed):
    x: Value


@dataclass(frozen=True, slots=True)
class BinOp(Typed):
    """`&&`, `||` and `??` evaluate `y` only when they need it."""

    op: Literal["==", "!=", "<", "<=", ">", ">=", "&&", "||", "??"]
    x: Value
    y: Value


@dataclass(frozen=True, slots=True)
class IfRan(Typed):
    """`value` if all these names are bound, and else `otherwise`."""

    binds: Sequence[str]
    value: Value
    otherwise: Value


@dataclass(frozen=True, slots=True)
class Join(Typed):
    """The parts, each as text, one after another."""

    parts: Sequence[Value]


@dataclass(frozen=True, slots=True)
class Len(Typed):
    value: Value


@dataclass(frozen=True, slots=True)
class ListOf(Typed):
    items: Sequence[Value]


@dataclass(frozen=True, slots=True)
class RecordOf(Typed):
    record: Record
    fields: Mapping[str, Value]


Value = Lit | Ref | Field | Leaf | Not | BinOp | IfRan | Join | Len | ListOf | RecordOf


def operands(value: Value) -> Sequence[Value]:
    match value:
        case Lit() | Ref():
            return ()
        case Field(inner) | Leaf(inner) | Not(inner) | Len(inner):
            return (inner,)
        case BinOp(_, x, y) | IfRan(_, x, y):
            return (x, y)
        case Join(items) | ListOf(items):
            return items
        case RecordOf(_, fields):
            return [*fields.values()]


def refs(*values: Value) -> Iterator[Ref]:
    for value in values:
        if isinstance(value, Ref):
            yield value
        else:
            yield from refs(*operands(value))
