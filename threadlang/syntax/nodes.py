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
from ..tree import Frozen

END = "end"
"""The jump target that leaves a block."""
NO_THREAD = "holds only declarations, and no thread: use a workflow that imports it"
"""Why such a file cannot be run, planned or drawn."""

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


# Contract rules


class OneOf(Node):
    values: tuple[Name, ...]
    means: tuple[str, ...] = ()
    """As in `LabelsType`."""


class OneOfList(Node):
    """A `one_of` whose values are known only at run time."""

    values: Expr


class Matches(Node):
    pattern: str


class MaxChars(Node):
    limit: int


class NonEmpty(Node):
    pass


class Check(Node):
    tool: Name
    arguments: tuple[Argument, ...] = ()


FixedRule = OneOf | Matches | MaxChars | NonEmpty | Check
Rule = FixedRule | OneOfList


# Steps


class Setting(Node):
    """One of `MODEL_SETTINGS`. A step has its own in the order of that table."""

    name: str
    value: int | float | str


class ModelRef(Node):
    """The name of a declared model."""

    name: str


ModelChoice = ModelRef | str
"""A string is a model's id, with no provider."""


class LlmStep(Node):
    name: Name
    model: ModelChoice
    prompt: Expr
    expect: tuple[Rule, ...] = ()
    then: Name | None = None
    system: Expr | None = None
    settings: tuple[Setting, ...] = ()
    returns: TypeNode | None = None
    retries: int | None = None
    attach: tuple[Expr, ...] = ()
    history: Expr | None = None


class ToolApproval(Node):
    """`approve` after a tool of an agent. The condition can read the tool's parameters."""

    tool: Name
    condition: Expr | None = None


class AgentStep(Node):
    name: Name
    model: ModelChoice
    prompt: Expr
    tools: tuple[Name, ...] = ()
    max_iters: int = DEFAULT_AGENT_ITERS
    then: Name | None = None
    system: Expr | None = None
    settings: tuple[Setting, ...] = ()
    returns: TypeNode | None = None
    retries: int | None = None
    attach: tuple[Expr, ...] = ()
    expect: tuple[Rule, ...] = ()
    history: Expr | None = None
    approve: tuple[ToolApproval, ...] = ()


class Arm(Node):
    label: Name
    target: Name
    means: str = ""


class RouteStep(Node):
    name: Name
    model: ModelChoice
    prompt: Expr
    arms: tuple[Arm, ...]
    otherwise: Name | None = None
    system: Expr | None = None
    settings: tuple[Setting, ...] = ()
    attach: tuple[Expr, ...] = ()
    history: Expr | None = None


class ToolStep(Node):
    name: Name
    tool: Name
    arguments: tuple[Argument, ...]
    then: Name | None = None


class CallStep(Node):
    name: Name
    workflow: Name
    arguments: tuple[Argument, ...]
    then: Name | None = None


class ApproveStep(Node):
    name: Name
    question: Expr
    then: Name | None = None


class AskStep(Node):
    name: Name
    question: Expr
    default: Expr | None = None
    returns: TypeNode | None = None
    then: Name | None = None


PersonStep = ApproveStep | AskStep
ModelStep = LlmStep | AgentStep | RouteStep
Step = ModelStep | ToolStep | CallStep | PersonStep


# Statements


class Yield(Node):
    value: Expr
    condition: Expr | None = None


class For(Node):
    variable: Name
    items: Expr
    body: Block
    yields: Yield | None = None
    limit: int | None = None
    parallel: bool = False
    counter: Name | None = None
    """The `n` of `for n, item`."""


class Let(Node):
    name: Name
    value: Expr | For


class Clause(Node):
    condition: Expr
    body: Block


class If(Node):
    """The `if` and each `else if` are `clauses`."""

    clauses: tuple[Clause, ...]
    otherwise: Block = ()


class While(Node):
    condition: Expr
    limit: int
    body: Block


class Parallel(Node):
    members: tuple[Step | Let, ...]


class Try(Node):
    """`handler` is the block of the `catch`, and `problem` the name that it gives the failure."""

    body: Block
    problem: Name | None
    handler: Block


class Return(Node):
    value: Expr


Statement = Step | Let | If | For | While | Parallel | Try | Return
Block = tuple[Statement, ...]


# The file


class EmitText(Node):
    value: Expr


class EmitLlm(Node):
    model: ModelChoice
    prompt: Expr


class EmitValue(Node):
    value: Expr


Emit = EmitText | EmitLlm | EmitValue


class Member(Node):
    """A record's field, a tool's parameter or an input. Only an input has a `default`."""

    name: Name
    type: TypeNode
    default: Expr | None = None
    doc: str = ""
    min: int | float | None = None
    max: int | float | None = None
    input_doc: str = field(default="", compare=False, repr=False, kw_only=True)
    """An input's `///` text. No model sees it, so unlike `doc` it is not part of Workflow IR."""


class RecordDecl(Node):
    name: Name
    fields: tuple[Member, ...]
    doc: str = ""


class TypeDecl(Node):
    """A name for some labels, or for a union."""

    name: Name
    type: TypeNode
    doc: str = ""


class ToolDecl(Node):
    name: Name
    parameters: tuple[Member, ...]
    returns: TypeNode
    writes: bool = False
    idempotent: bool = False
    doc: str = ""


class ModelDecl(Node):
    name: Name
    provider: Name | None
    id: str
    settings: tuple[Setting, ...] = ()
    fallback: ModelChoice | None = None


class ContextValue(Node):
    name: Name
    value: str


class Import(Node):
    """An imported workflow. Its file is `program.source`, and no part of Workflow IR."""

    program: Program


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
    types: tuple[TypeDecl, ...] = ()
    source: Source | None = field(default=None, compare=False, repr=False)
    """None for a program loaded from Workflow IR."""
    models: tuple[ModelDecl, ...] = ()
    has_thread: bool = True
    """False for a file of declarations alone. Its `name` is then made from what it declares."""
