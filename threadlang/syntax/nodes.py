"""The Program tree: what a source file or a Workflow IR document says.

Sugar is gone from it: a triple-quoted string is a `+`, brackets leave no node, and a `+` never
holds another `+`. Chains of operators, fields and `else if` are flat, so the depth of a tree is
bounded by the nesting limit. Equality ignores spans.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from runtime_support.limits import DEFAULT_AGENT_ITERS

from .source import Source, Span

END = "end"
"""The jump target that leaves a block."""


@dataclass(frozen=True, slots=True)
class Node:
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Name(Node):
    """A word or quoted label that a diagnostic may point at."""

    text: str


# Types as written


@dataclass(frozen=True, slots=True)
class NamedType(Node):
    """`string`, `int`, `float`, `bool` or a record."""

    name: str


@dataclass(frozen=True, slots=True)
class ListType(Node):
    item: TypeNode


@dataclass(frozen=True, slots=True)
class LabelsType(Node):
    labels: tuple[Name, ...]


@dataclass(frozen=True, slots=True)
class NullableType(Node):
    inner: TypeNode


TypeNode = NamedType | ListType | LabelsType | NullableType


# Expressions


@dataclass(frozen=True, slots=True)
class Constant(Node):
    value: str | int | float | bool | None


@dataclass(frozen=True, slots=True)
class ContextRef(Node):
    name: str


@dataclass(frozen=True, slots=True)
class InputRef(Node):
    name: str


@dataclass(frozen=True, slots=True)
class StepRef(Node):
    name: str
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Variable(Node):
    name: str


@dataclass(frozen=True, slots=True)
class Operation(Node):
    """A chain of one operator. A `+` of one operand, from a lone `${...}`, renders it as text."""

    operator: Literal["||", "&&", "+", "??"]
    operands: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Comparison(Node):
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    left: Expr
    right: Expr


@dataclass(frozen=True, slots=True)
class Negation(Node):
    operand: Expr


@dataclass(frozen=True, slots=True)
class FieldAccess(Node):
    value: Expr
    fields: tuple[Name, ...]


@dataclass(frozen=True, slots=True)
class Length(Node):
    value: Expr


@dataclass(frozen=True, slots=True)
class ListExpr(Node):
    items: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Argument(Node):
    name: Name
    value: Expr


@dataclass(frozen=True, slots=True)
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
    | Negation
    | FieldAccess
    | Length
    | ListExpr
    | RecordExpr
)


# Contract rules


@dataclass(frozen=True, slots=True)
class OneOf(Node):
    values: tuple[Name, ...]


@dataclass(frozen=True, slots=True)
class Matches(Node):
    pattern: str


@dataclass(frozen=True, slots=True)
class MaxChars(Node):
    limit: int


@dataclass(frozen=True, slots=True)
class NonEmpty(Node):
    pass


@dataclass(frozen=True, slots=True)
class Check(Node):
    tool: Name


Rule = OneOf | Matches | MaxChars | NonEmpty | Check


# Steps


@dataclass(frozen=True, slots=True)
class LlmStep(Node):
    name: Name
    model: str
    prompt: Expr
    expect: tuple[Rule, ...] = ()
    then: Name | None = None
    system: Expr | None = None
    max_tokens: int | None = None
    returns: TypeNode | None = None
    retries: int | None = None


@dataclass(frozen=True, slots=True)
class AgentStep(Node):
    name: Name
    model: str
    prompt: Expr
    tools: tuple[Name, ...] = ()
    max_iters: int = DEFAULT_AGENT_ITERS
    then: Name | None = None
    system: Expr | None = None
    max_tokens: int | None = None
    returns: TypeNode | None = None
    retries: int | None = None


@dataclass(frozen=True, slots=True)
class Arm(Node):
    label: Name
    target: Name


@dataclass(frozen=True, slots=True)
class RouteStep(Node):
    name: Name
    model: str
    prompt: Expr
    arms: tuple[Arm, ...]
    otherwise: Name | None = None
    system: Expr | None = None
    max_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class ToolStep(Node):
    name: Name
    tool: Name
    arguments: tuple[Argument, ...]
    then: Name | None = None


@dataclass(frozen=True, slots=True)
class CallStep(Node):
    name: Name
    workflow: Name
    arguments: tuple[Argument, ...]
    then: Name | None = None


@dataclass(frozen=True, slots=True)
class ApproveStep(Node):
    name: Name
    question: Expr
    then: Name | None = None


Step = LlmStep | AgentStep | RouteStep | ToolStep | CallStep | ApproveStep


# Statements


@dataclass(frozen=True, slots=True)
class Yield(Node):
    value: Expr
    condition: Expr | None = None


@dataclass(frozen=True, slots=True)
class For(Node):
    variable: Name
    items: Expr
    body: Block
    yields: Yield | None = None
    limit: int | None = None
    parallel: bool = False


@dataclass(frozen=True, slots=True)
class Let(Node):
    name: Name
    value: Expr | For


@dataclass(frozen=True, slots=True)
class Clause(Node):
    condition: Expr
    body: Block


@dataclass(frozen=True, slots=True)
class If(Node):
    """The `if` and each `else if` are `clauses`."""

    clauses: tuple[Clause, ...]
    otherwise: Block = ()


@dataclass(frozen=True, slots=True)
class While(Node):
    condition: Expr
    limit: int
    body: Block


@dataclass(frozen=True, slots=True)
class Parallel(Node):
    members: tuple[Step | Let, ...]


@dataclass(frozen=True, slots=True)
class Return(Node):
    value: Expr


Statement = Step | Let | If | For | While | Parallel | Return
Block = tuple[Statement, ...]


# The file


@dataclass(frozen=True, slots=True)
class EmitText(Node):
    value: Expr


@dataclass(frozen=True, slots=True)
class EmitLlm(Node):
    model: str
    prompt: Expr


@dataclass(frozen=True, slots=True)
class EmitValue(Node):
    value: Expr


Emit = EmitText | EmitLlm | EmitValue


@dataclass(frozen=True, slots=True)
class Member(Node):
    """A record's field, a tool's parameter or an input. Only an input has a `default`."""

    name: Name
    type: TypeNode
    default: Expr | None = None
    doc: str = ""


@dataclass(frozen=True, slots=True)
class RecordDecl(Node):
    name: Name
    fields: tuple[Member, ...]
    doc: str = ""


@dataclass(frozen=True, slots=True)
class ToolDecl(Node):
    name: Name
    parameters: tuple[Member, ...]
    returns: TypeNode
    writes: bool = False
    idempotent: bool = False
    doc: str = ""


@dataclass(frozen=True, slots=True)
class ContextValue(Node):
    name: Name
    value: str


@dataclass(frozen=True, slots=True)
class Import(Node):
    """An imported workflow. Its file is `program.source`, and no part of Workflow IR."""

    program: Program


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Program(Node):
    name: str
    emit: Emit
    steps: Block = ()
    context: tuple[ContextValue, ...] = ()
    inputs: tuple[Member, ...] | None = None
    """None without an `inputs` block, when every input is a string."""
    imports: tuple[Import, ...] = ()
    records: tuple[RecordDecl, ...] = ()
    tools: tuple[ToolDecl, ...] = ()
    source: Source | None = field(default=None, compare=False, repr=False)
    """None for a program loaded from Workflow IR."""
