"""The Program tree: what a source file or a Workflow IR document says.

Sugar is gone from it: a triple-quoted string is a `+`, brackets leave no node, and a `+` never
holds another `+`. Chains of operators, fields and `else if` are flat, so the depth of a tree is
bounded by the nesting limit. Equality ignores spans.
"""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from runtime_support.limits import DEFAULT_AGENT_ITERS

from ..source import Source, Span
from ..tree import frozen

END = "end"
"""The jump target that leaves a block."""


@frozen
class Node:
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


@frozen
class Name(Node):
    """A word or quoted label that a diagnostic may point at."""

    text: str


# Types as written


@frozen
class NamedType(Node):
    """`string`, `int`, `float`, `bool` or a record."""

    name: str


@frozen
class ListType(Node):
    item: TypeNode


@frozen
class LabelsType(Node):
    labels: tuple[Name, ...]


@frozen
class NullableType(Node):
    inner: TypeNode


TypeNode = NamedType | ListType | LabelsType | NullableType


# Expressions


@frozen
class Constant(Node):
    value: str | int | float | bool | None


@frozen
class ContextRef(Node):
    name: str


@frozen
class InputRef(Node):
    name: str


@frozen
class StepRef(Node):
    name: str
    optional: bool = False


@frozen
class Variable(Node):
    name: str


@frozen
class Operation(Node):
    """A chain of one operator. A `+` of one operand, from a lone `${...}`, renders it as text."""

    operator: Literal["||", "&&", "+", "??"]
    operands: tuple[Expr, ...]


@frozen
class Comparison(Node):
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    left: Expr
    right: Expr


@frozen
class Negation(Node):
    operand: Expr


@frozen
class FieldAccess(Node):
    value: Expr
    fields: tuple[Name, ...]


@frozen
class FunctionCall(Node):
    """A call of a built-in function."""

    function: str
    arguments: tuple[Expr, ...]


@frozen
class ListExpr(Node):
    items: tuple[Expr, ...]


@frozen
class Argument(Node):
    name: Name
    value: Expr


@frozen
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
    | FunctionCall
    | ListExpr
    | RecordExpr
)


# Contract rules


@frozen
class OneOf(Node):
    values: tuple[Name, ...]


@frozen
class Matches(Node):
    pattern: str


@frozen
class MaxChars(Node):
    limit: int


@frozen
class NonEmpty(Node):
    pass


@frozen
class Check(Node):
    tool: Name


Rule = OneOf | Matches | MaxChars | NonEmpty | Check


# Steps


@frozen
class Setting(Node):
    """One of `MODEL_SETTINGS`. A step has its own in the order of that table."""

    name: str
    value: int | float | str


@frozen
class LlmStep(Node):
    name: Name
    model: str
    prompt: Expr
    expect: tuple[Rule, ...] = ()
    then: Name | None = None
    system: Expr | None = None
    settings: tuple[Setting, ...] = ()
    returns: TypeNode | None = None
    retries: int | None = None


@frozen
class AgentStep(Node):
    name: Name
    model: str
    prompt: Expr
    tools: tuple[Name, ...] = ()
    max_iters: int = DEFAULT_AGENT_ITERS
    then: Name | None = None
    system: Expr | None = None
    settings: tuple[Setting, ...] = ()
    returns: TypeNode | None = None
    retries: int | None = None


@frozen
class Arm(Node):
    label: Name
    target: Name


@frozen
class RouteStep(Node):
    name: Name
    model: str
    prompt: Expr
    arms: tuple[Arm, ...]
    otherwise: Name | None = None
    system: Expr | None = None
    settings: tuple[Setting, ...] = ()


@frozen
class ToolStep(Node):
    name: Name
    tool: Name
    arguments: tuple[Argument, ...]
    then: Name | None = None


@frozen
class CallStep(Node):
    name: Name
    workflow: Name
    arguments: tuple[Argument, ...]
    then: Name | None = None


@frozen
class ApproveStep(Node):
    name: Name
    question: Expr
    then: Name | None = None


ModelStep = LlmStep | AgentStep | RouteStep
Step = ModelStep | ToolStep | CallStep | ApproveStep


# Statements


@frozen
class Yield(Node):
    value: Expr
    condition: Expr | None = None


@frozen
class For(Node):
    variable: Name
    items: Expr
    body: Block
    yields: Yield | None = None
    limit: int | None = None
    parallel: bool = False


@frozen
class Let(Node):
    name: Name
    value: Expr | For


@frozen
class Clause(Node):
    condition: Expr
    body: Block


@frozen
class If(Node):
    """The `if` and each `else if` are `clauses`."""

    clauses: tuple[Clause, ...]
    otherwise: Block = ()


@frozen
class While(Node):
    condition: Expr
    limit: int
    body: Block


@frozen
class Parallel(Node):
    members: tuple[Step | Let, ...]


@frozen
class Return(Node):
    value: Expr


Statement = Step | Let | If | For | While | Parallel | Return
Block = tuple[Statement, ...]


# The file


@frozen
class EmitText(Node):
    value: Expr


@frozen
class EmitLlm(Node):
    model: str
    prompt: Expr


@frozen
class EmitValue(Node):
    value: Expr


Emit = EmitText | EmitLlm | EmitValue


@frozen
class Member(Node):
    """A record's field, a tool's parameter or an input. Only an input has a `default`."""

    name: Name
    type: TypeNode
    default: Expr | None = None
    doc: str = ""
    input_doc: str = field(default="", compare=False, repr=False, kw_only=True)
    """An input's `///` text. No model sees it, so unlike `doc` it is not part of Workflow IR."""


@frozen
class RecordDecl(Node):
    name: Name
    fields: tuple[Member, ...]
    doc: str = ""


@frozen
class ToolDecl(Node):
    name: Name
    parameters: tuple[Member, ...]
    returns: TypeNode
    writes: bool = False
    idempotent: bool = False
    doc: str = ""


@frozen
class ContextValue(Node):
    name: Name
    value: str


@frozen
class Import(Node):
    """An imported workflow. Its file is `program.source`, and no part of Workflow IR."""

    program: Program


@frozen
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
