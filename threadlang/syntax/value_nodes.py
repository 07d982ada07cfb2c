"""The part of the Program tree that says what values are: names, types and expressions."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from ..source import Span
from ..tree import Frozen

ChainOperator = Literal["||", "&&", "+", "??"]
ComparisonOperator = Literal["==", "!=", "<", "<=", ">", ">="]


class Node(Frozen):
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)
    """All of its text. The fixed parts of a triple-quoted string each have the whole string's."""
    head: Span | None = field(default=None, compare=False, repr=False, kw_only=True)
    """The part that identifies a long node, such as a step's name or a loop's keyword."""

    @property
    def anchor(self) -> Span:
        """Where a diagnostic about the node points."""
        return self.head or self.span


class Name(Node):
    """A word or quoted label that a diagnostic may point at."""

    text: str


# Types as written


class NamedType(Node):
    """`string`, `int`, `float`, `bool`, `file` or a declared type."""

    name: str


class ListType(Node):
    item: TypeNode


class LabelsType(Node):
    labels: tuple[Name, ...]
    means: tuple[str, ...] = ()
    """What each label means, or `""`. It is empty if none has a meaning."""


class UnionType(Node):
    members: tuple[NamedType, ...]


class NullableType(Node):
    inner: TypeNode


TypeNode = NamedType | ListType | LabelsType | UnionType | NullableType


# Expressions


class Constant(Node):
    value: str | int | float | bool | None


class ContextRef(Node):
    name: str


class InputRef(Node):
    name: str


class StepRef(Node):
    name: str
    optional: bool = False
    messages: bool = False
    """Whether it reads the step's conversation, and not its output."""


class Variable(Node):
    name: str


class Operation(Node):
    """A chain of one operator. A `+` of one operand, from a lone `${...}`, renders it as text."""

    operator: ChainOperator
    operands: tuple[Expr, ...]


class Comparison(Node):
    operator: ComparisonOperator
    left: Expr
    right: Expr


class Is(Node):
    """Tests which record of a union a value is."""

    value: Expr
    type: Name


class Negation(Node):
    operand: Expr


class FieldAccess(Node):
    value: Expr
    fields: tuple[Name, ...]


class FunctionCall(Node):
    """A call of a built-in function."""

    function: str
    arguments: tuple[Expr, ...]


class ListExpr(Node):
    items: tuple[Expr, ...]


class Argument(Node):
    name: Name
    value: Expr


class RecordExpr(Node):
    record: Name
    arguments: tuple[Argument, ...]


Expr = (
    Constant
    | ContextRef
    | InputRef
    | StepRef
    | Variable
    | Operation
    | Comparison
    | Is
    | Negation
    | FieldAccess
    | FunctionCall
    | ListExpr
    | RecordExpr
)
