"""The operands and conditions of the execution IR. None of them has an effect.

An expression that is a function of its operands needs no class here: it lowers to a `Call`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from typing import Literal, assert_never

from runtime_support import compact

from ..check.relations import records_in
from ..check.types import Record, Scalar, Type
from ..source import Span
from ..syntax.build import PRECEDENCE
from ..syntax.nodes import ComparisonOperator
from ..tree import Frozen

INPUTS = "inputs"
"""The name under which the inputs are in scope."""
STEP = "steps."
"""What a step's name follows, as the name that its output is bound to."""
CONTEXT = "context."

Operator = ComparisonOperator | Literal["&&", "||", "??"]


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

    @property
    def has_bounds(self) -> bool:
        return any(each.bounds for each in self.record.fields)


class Is(Typed):
    """Whether a value is that record, or one of that union."""

    value: Value
    tested: Type


class Narrowed(Typed):
    """A value that tests have shown to be of this `type`, which is narrower than its own."""

    value: Value


class Tagged(Typed):
    """The JSON of a union's value, or of a list of them, which is about to become text."""

    value: Value


class Messages(Typed):
    """The conversation of the step whose output this is."""

    output: Ref


Computed = Messages | Join | Call | ListOf | RecordOf | Is | Narrowed | Tagged
"""The values that always evaluate all their operands. No analysis needs to know more of them."""
Value = Lit | Ref | Field | Not | BinOp | IfRan | Computed


def operands(value: Value) -> Sequence[Value]:
    """The values directly inside one."""
    match value:
        case Lit() | Ref():
            return ()
        case Field(one) | Not(one) | Is(one) | Narrowed(one) | Tagged(one) | Messages(one):
            return (one,)
        case BinOp(_, first, second) | IfRan(_, first, second):
            return (first, second)
        case Join(several) | Call(_, several) | ListOf(several):
            return several
        case RecordOf(_, fields):
            return [*fields.values()]
    assert_never(value)


def walk_values(*values: Value) -> Iterator[Value]:
    """These and every value in them, each before its operands."""
    for value in values:
        yield value
        yield from walk_values(*operands(value))


def refs(*values: Value) -> Iterator[Ref]:
    return (each for each in walk_values(*values) if isinstance(each, Ref))


def is_step(ref: Ref) -> bool:
    return ref.path[0].startswith(STEP)


def spell(value: Value, *, exact: bool = False, within: int = 0) -> str:
    """A value as the source would write it, for labels and reports.

    `exact` leaves out nothing that the value does. That text goes into the digest, so it never
    changes. `within` is the precedence of the operator that the value is an operand of.
    """

    def inner(operand: Value, within: int = 0) -> str:
        return spell(operand, exact=exact, within=within)

    def chain(op: str, *operands: Value) -> str:
        own = PRECEDENCE[op]
        text = f" {op} ".join(inner(each, own + (own == PRECEDENCE["=="])) for each in operands)
        return f"({text})" if exact or own < within else text

    match value:
        case Lit(constant):
            return compact(constant)
        case Ref(path):
            return ".".join(path) + (".output" if is_step(value) and not exact else "")
        case Messages(output):
            return f"{output.path[0]}.messages"
        case Field(record, name):
            return f"{inner(record, PRECEDENCE['.'])}.{name}"
        case Not(operand):
            return f"!{inner(operand, PRECEDENCE['!'])}"
        case BinOp(op, left, right):
            return chain(op, left, right)
        case IfRan(binds, first, second) if exact:
            return f"({inner(first)} if ran {', '.join(binds)} else {inner(second)})"
        case IfRan(_, Ref() | Messages() as step, Lit("" | None)):
            return f"{inner(step)}?"
        case IfRan(_, first, second):
            return inner(first, within) if second == Lit(None) else chain("??", first, second)
        case Narrowed(operand) | Tagged(operand):
            return inner(operand, within)
        case Is(operand, tested):
            names = " | ".join(record.name for record in records_in(tested))
            text = f"{inner(operand, PRECEDENCE['is'] + 1)} is {names}"
            return f"({text})" if exact or PRECEDENCE["is"] < within else text
        case Join(parts):
            return f"text({', '.join(map(inner, parts))})" if exact else chain("+", *parts)
        case Call(function, arguments):
            return f"{function}({', '.join(map(inner, arguments))})"
        case ListOf(items):
            return f"[{', '.join(map(inner, items))}]"
        case RecordOf(record, fields):
            given = ", ".join(f"{name} = {inner(item)}" for name, item in fields.items())
            return f"{record.name}({given})"
    assert_never(value)
