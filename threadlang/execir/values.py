"""The operands and conditions of the execution IR. None of them has an effect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Literal

from ..check.types import Record, Scalar, Type
from ..source import Span
from ..tree import Frozen

INPUTS = "inputs"
"""The name under which the inputs are in scope."""
STEP = "steps."
"""What a step's name follows, as the name that its output is bound to."""
CONTEXT = "context."

Operator = Literal["==", "!=", "<", "<=", ">", ">=", "&&", "||", "??"]


class Positioned(Frozen):
    pos: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


class Typed(Positioned):
    type: Type = field(default=Scalar.NOTHING, compare=False, repr=False, kw_only=True)
    """For the code generator. The interpreter does not need it."""


class Lit(Typed):
    value: str | int | float | bool | None


class Ref(Typed):
    """A name in scope, then keys or fields of its value. A field of a null is null."""

    path: Sequence[str]


class Field(Typed):
    """A field of a record, or null for a null."""

    value: Value
    name: str


class Leaf(Typed):
    """A value as a condition. Any value may also stand there directly."""

    value: Value


class Not(Typed):
    x: Value


class BinOp(Typed):
    """`&&`, `||` and `??` evaluate `y` only when they need it."""

    op: Operator
    x: Value
    y: Value


class IfRan(Typed):
    """`value` if all these names are bound, and else `otherwise`."""

    binds: Sequence[str]
    value: Value
    otherwise: Value


class Join(Typed):
    """The parts, each as text, one after another."""

    parts: Sequence[Value]


class Call(Typed):
    """A built-in function, by its name in `FUNCTIONS`."""

    function: str
    arguments: Sequence[Value]


class ListOf(Typed):
    items: Sequence[Value]


class RecordOf(Typed):
    record: Record
    fields: Mapping[str, Value]
    """Those left out are null."""


Value = Lit | Ref | Field | Leaf | Not | BinOp | IfRan | Join | Call | ListOf | RecordOf


def operands(value: Value) -> list[Value]:
    """The values directly inside one. They are found by its fields, so none can be forgotten."""
    found: list[Value] = []
    for member in vars(value).values():
        items = [*member.values()] if isinstance(member, dict) else member
        found += [
            each
            for each in (items if isinstance(items, list | tuple) else [items])
            if isinstance(each, Value)
        ]
    return found


def refs(*values: Value) -> Iterator[Ref]:
    for value in values:
        if isinstance(value, Ref):
            yield value
        else:
            yield from refs(*operands(value))
