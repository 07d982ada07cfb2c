"""The statements of the execution IR. There are no jumps: all control flow nests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, TypeVar, assert_never

from runtime_support import Bounds

from ..check.facts import DeclaredModel, ToolSignature
from ..check.types import Labels, Record, Scalar, Type, Union
from ..tree import Frozen
from .values import STEP, Positioned, Typed, Value

ATTACH = "attach"
"""The argument of a model step that lists what it attaches."""
HISTORY = "history"
"""The argument of a model step that has the earlier turns of its conversation."""
ONE_OF = "one_of"
"""The argument of a model step that has the labels for its reply, if they are not fixed."""
DEFAULT = "default"
"""The argument of an `ask` step that has its default answer."""
APPROVE_IF = "approve_if"
"""Under this key the interpreter gives an agent step a function for each `ApproveIf`."""

T = TypeVar("T")


class ApproveIf(Frozen):
    """When a call of an agent's tool waits for a person. The parameters hide variables."""

    parameters: Mapping[str, Type]
    cond: Value


class InvokeModel(Positioned):
    """A model step (`llm`, `route` or `agent`), by name, with a `prompt` and maybe a `system`."""

    bind: str
    step: str
    args: Mapping[str, Value] = field(default_factory=dict)
    """The arguments of its `check` rules are here too, each under a `check_key`."""
    approve_if: Mapping[str, ApproveIf] = field(default_factory=dict)
    """By tool. These are evaluated at each call, and so are not among the node's values."""


class InvokeTool(Positioned):
    bind: str
    uses: str
    args: Mapping[str, Value] = field(default_factory=dict)


class InvokeWorkflow(Positioned):
    bind: str
    workflow: str
    args: Mapping[str, Value] = field(default_factory=dict)


class Approve(Positioned):
    """An `approve` or `ask` step, with a `question` and maybe a `default`."""

    bind: str
    args: Mapping[str, Value]


Invoke = InvokeModel | InvokeTool | InvokeWorkflow | Approve
"""Each binds its result to `bind`, unless that is empty."""


class Let(Typed):
    bind: str
    value: Value


class Branch(Positioned):
    cond: Value
    then: Block
    otherwise: Block = ()


class Case(Frozen):
    labels: Sequence[str]
    body: Block


class Match(Positioned):
    """Runs a route, then the case that has its output, or else `otherwise`."""

    route: InvokeModel
    cases: Sequence[Case]
    otherwise: Block | None = None


class Loop(Typed):
    """Runs `body` for each item, and binds the list of what it yields to `bind`, if not empty.

    A sequential loop runs in the enclosing scope, and each pass of a parallel one in its own.
    `type` is that of the list.
    """

    var: str
    collection: Value
    body: Block
    parallel: bool = False
    limit: int | None = None
    bind: str = ""
    var_type: Type = field(default=Scalar.NOTHING, compare=False, repr=False)
    counter: str = ""
    """The variable that gets the number of the pass, from 1, if not empty."""
    counter_type: Type = field(default=Scalar.INT, compare=False, repr=False)

    @property
    def variables(self) -> dict[str, Type]:
        """What each pass starts by binding, in the order written."""
        counted = {self.counter: self.counter_type} if self.counter else {}
        return counted | {self.var: self.var_type}


class Yield(Positioned):
    """Adds to the list of the nearest `Loop`."""

    value: Value


class While(Positioned):
    cond: Value
    limit: int
    body: Block


class Try(Positioned):
    """If a step of `body` fails, binds the failure to `bind` (unless empty) and runs `handler`.

    `name` tells it from the others of its workflow, for its checkpoint.
    """

    name: str
    body: Block
    bind: str
    handler: Block
    bind_type: Type = field(default=Scalar.NOTHING, compare=False, repr=False)


class ForkBranch(Frozen):
    """Runs in a scope of its own. At the join, `bind` and the outputs of steps come out."""

    bind: str
    nodes: Block


class Fork(Positioned):
    branches: Sequence[ForkBranch]


class Overlap(Positioned):
    """Steps in sequence, which may also each start as soon as those that it reads have ended."""

    steps: Sequence[InvokeModel]


class Return(Positioned):
    value: Value


class EmitText(Positioned):
    """Returns its terms joined, and traces each under the name of its source."""

    terms: Sequence[tuple[str, Value]]


class EmitModel(Positioned):
    """Returns a model's reply."""

    prompt: Value


Exit = Return | EmitText | EmitModel
Simple = Invoke | Let | Yield | Exit
"""The nodes that hold no others."""
Node = Simple | Branch | Match | Loop | While | Try | Fork | Overlap
Block = Sequence[Node]


class Construct(Frozen):
    """A call of a class of `runtime_support`, which the generator prints and the engine makes.

    Its arguments are literals, lists, dicts, types, other constructs, models, `ToolSignature`s (for
    their `DeclaredTool`) and `Program`s (for their `Workflow`).
    """

    of: Callable[..., Any]
    args: Sequence[object] = ()
    keywords: Mapping[str, object] = field(default_factory=dict)


class DefinedStep(Frozen):
    definition: Construct
    output: Type

    def with_keywords(self, **more: object) -> DefinedStep:
        keywords = {**self.definition.keywords, **more}
        return replace(self, definition=replace(self.definition, keywords=keywords))


class Input(Frozen):
    type: Type
    required: bool
    doc: str = field(default="", compare=False)
    bounds: Bounds | None = None


class Program(Frozen):
    """One workflow. The interpreter needs only the first three fields."""

    workflow: str
    params: Sequence[str] = ()
    body: Block = ()
    context: Mapping[str, str] = field(default_factory=dict)
    inputs: Mapping[str, Input] = field(default_factory=dict)
    defaults: Mapping[str, object] | None = None
    """None where the source declares no inputs."""
    steps: Mapping[str, DefinedStep] = field(default_factory=dict)
    output: Type = Scalar.STRING
    records: Sequence[Record] = ()
    aliases: Sequence[Labels | Union] = ()
    tools: Mapping[str, ToolSignature] = field(default_factory=dict)
    """The declared tools that a step of this workflow may call."""
    imports: Mapping[str, Program] = field(default_factory=dict)
    """Every workflow that it imports, directly or not, each after its own imports."""
    fingerprint: str = field(default="", compare=False)
    file_name: str | None = field(default=None, compare=False)
    models: Sequence[DeclaredModel] = ()
    """Those that it declares or imports, and their fallbacks, each after its own fallback."""
    named_models: Sequence[DeclaredModel] = ()
    """Those of `models` that a name in its source can stand for."""
    has_thread: bool = True

    def digest(self) -> str:
        """The SHA-256 of what the program does, whatever the positions in its source."""
        from .dump import digest  # It imports this module.

        return digest(self)

    def closure(self) -> dict[str, Program]:
        """This workflow and all that it imports, each once, imports first."""
        return {**self.imports, self.workflow: self}

    def called(self) -> dict[str, Program]:
        """This workflow and those that its steps run, directly or not, callers first."""
        found = {self.workflow: self}
        for program in reversed(self.closure().values()):
            for step in program.steps.values() if program.workflow in found else ():
                found |= {a.workflow: a for a in step.definition.args if isinstance(a, Program)}
        return found


def check_key(tool: str, parameter: str) -> str:
    return f"{tool}({parameter})"


def split_checks(args: Mapping[str, T]) -> tuple[dict[str, T], dict[str, dict[str, T]]]:
    """A model step's own arguments, and those of each of its `check` tools."""
    own: dict[str, T] = {}
    checks: dict[str, dict[str, T]] = {}
    for key, value in args.items():
        tool, bracket, parameter = key.removesuffix(")").rpartition("(")
        (checks.setdefault(tool, {}) if bracket else own)[parameter] = value
    return own, checks


def step_name(bind: str) -> str:
    return bind.removeprefix(STEP)


def blocks_in(node: Node) -> Sequence[Block]:
    if isinstance(node, Simple):
        return ()
    match node:
        case Branch():
            return (node.then, node.otherwise)
        case Match():
            return [[node.route], *(case.body for case in node.cases), node.otherwise or ()]
        case Loop() | While():
            return (node.body,)
        case Try():
            return (node.body, node.handler)
        case Fork():
            return [branch.nodes for branch in node.branches]
        case Overlap():
            return (node.steps,)
    assert_never(node)


def with_blocks(node: Node, change: Callable[[Block], Block]) -> Node:
    """The node with each block that runs as its body changed."""
    if isinstance(node, Simple | Overlap):
        return node
    match node:
        case Branch():
            return replace(node, then=change(node.then), otherwise=change(node.otherwise))
        case Match(_, cases, otherwise):
            cases = [Case(case.labels, change(case.body)) for case in cases]
            return replace(node, cases=cases, otherwise=otherwise and change(otherwise))
        case Loop() | While():
            return replace(node, body=change(node.body))
        case Try():
            return replace(node, body=change(node.body), handler=change(node.handler))
        case Fork(branches):
            return replace(node, branches=[ForkBranch(b.bind, change(b.nodes)) for b in branches])
    assert_never(node)


def values_in(node: Node) -> Sequence[Value]:
    """The values of the node itself, without those of the nodes in it."""
    match node:
        case InvokeModel() | InvokeTool() | InvokeWorkflow() | Approve():
            return [*node.args.values()]
        case Let(_, value) | Yield(value) | Return(value) | EmitModel(value):
            return (value,)
        case Branch(value) | While(value) | Loop(_, value):
            return (value,)
        case EmitText(terms):
            return [value for _, value in terms]
        case Match() | Try() | Fork() | Overlap():
            return ()
    assert_never(node)


def walk(block: Block) -> Iterator[Node]:
    """Every node, in program order."""
    stack = [*reversed(block)]
    while stack:
        node = stack.pop()
        yield node
        stack += [inner for each in blocks_in(node) for inner in each][::-1]


def steps_in(block: Block) -> Iterator[Invoke]:
    return (node for node in walk(block) if isinstance(node, Invoke))


def variables_in(block: Block) -> Iterator[tuple[str, Type]]:
    """The name and type of each variable that the block binds, however deep."""
    for node in walk(block):
        match node:
            case Let():
                bound = [(node.bind, node.type)]
            case Loop():
                bound = [*node.variables.items(), (node.bind, node.type)]
            case Try():
                bound = [(node.bind, node.bind_type)]
            case InvokeModel() | InvokeTool() | InvokeWorkflow() | Approve():
                continue
            case Yield() | Return() | EmitText() | EmitModel():
                continue
            case Branch() | Match() | While() | Fork() | Overlap():
                continue
            case _:
                assert_never(node)
        yield from ((name, type_) for name, type_ in bound if name)


def may_exit(block: Block) -> bool:
    return any(isinstance(node, Exit) for node in walk(block))


def always_exits(block: Block) -> bool:
    """Whether a reader who knows no values can see that the block returns."""
    last = block[-1] if block else None
    if isinstance(last, Branch | Match | Try):
        return all(map(always_exits, blocks_in(last)[isinstance(last, Match) :]))
    return isinstance(last, Exit)
