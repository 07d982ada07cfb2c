"""Worst cases over all the paths of a workflow, as longest paths in its jump graph.

The execution IR will not do here: it lays tangled jumps out as a row of guarded steps, of which no
run takes them all. Conditions are not evaluated, so either side of each counts as possible.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, assert_never

from msgspec import Struct

from runtime_support import EMIT
from runtime_support.limits import DEFAULT_LOOP_LIMIT, DEFAULT_RETRIES

from ..check import Facts, facts_of
from ..check.relations import records_in
from ..execir import nodes as x
from ..execir.lower_steps import checks_of
from ..execir.overlap import waves
from ..syntax import nodes as n
from ..syntax.jumps import successors
from ..syntax.walk import imported_workflows, statements_in


class Stage(Struct):
    """Steps that run together, and how many times in a row."""

    steps: list[str]
    times: int


class Path(NamedTuple):
    cost: int
    parts: "tuple[Path | Stage, ...]" = ()
    times: int = 1

    def stages(self) -> Iterator[Stage]:
        stack: list[tuple[Path | Stage, int]] = [(self, 1)]
        while stack:
            part, times = stack.pop()
            if isinstance(part, Stage):
                yield Stage(part.steps, times)
            elif part.cost:
                stack += [(inner, times * part.times) for inner in reversed(part.parts)]


FREE = Path(0)


class _Ways(NamedTuple):
    """The costliest way through some statements, and the costliest to a `return` in them."""

    through: Path | None
    out: Path | None = None


class Measure:
    """A cost that adds up along a path, given that of each step and of an `emit llm`.

    `cost` also gets the number of models that the step may ask in turn.
    """

    def __init__(self, cost: Callable[[n.Step, int], int], emit_cost: int = 0) -> None:
        self._cost, self._emit_cost = cost, emit_cost
        self._known: dict[str, Path] = {}

    def of(self, program: n.Program) -> Path:
        """The costliest path through the workflow and those that it calls."""
        for each in (*imported_workflows(program), program):
            self._facts = facts_of(each)
            self._known[each.name] = self.workflow(each)
        return self._known[program.name]

    def workflow(self, program: n.Program) -> Path:
        ways = self._block(program.steps)
        cost = self._emit_cost * self._models(program.emit)
        emitted = _then(ways.through, Path(cost, (Stage([str(EMIT)], 1),)))
        return _worst([emitted, ways.out]) or FREE

    def step(self, step: n.Step) -> Path:
        called = isinstance(step, n.CallStep) and self._known[step.workflow.text]
        return Path(called.cost if called else self.own_cost(step), (Stage([step.name.text], 1),))

    def own_cost(self, step: n.Step) -> int:
        return self._cost(step, self._models(step))

    def _models(self, step: n.Step | n.Emit) -> int:
        return len(self._facts.models_of(step)) if isinstance(step, n.ModelStep | n.EmitLlm) else 0

    def together(self, members: list[Path]) -> Path:
        return Path(sum(member.cost for member in members), tuple(members))

    def passes(self, loop: n.For) -> int:
        limit = DEFAULT_LOOP_LIMIT if loop.limit is None else loop.limit
        return int(min(limit, _most_items(loop.items, self._facts)))

    def _block(self, block: n.Block) -> _Ways:
        arrivals: list[Path | None] = [FREE, *[None] * len(block)]
        out = None
        for index, targets in enumerate(successors(block)):
            if arrivals[index] is not None:
                ways = self._statement(block[index])
                out = _worst([out, _then(arrivals[index], ways.out)])
                after = _then(arrivals[index], ways.through)
                for target in targets:
                    arrivals[target] = _worst([arrivals[target], after])
        return _Ways(arrivals[-1], out)

    def _statement(self, statement: n.Statement) -> _Ways:
        if isinstance(statement, n.Step):
            return _Ways(self.step(statement))
        match statement:
            case n.Return():
                return _Ways(None, FREE)
            case n.If(clauses, otherwise):
                arms = [*(self._block(clause.body) for clause in clauses), self._block(otherwise)]
                return _Ways(_worst(arm.through for arm in arms), _worst(arm.out for arm in arms))
            case (n.For() as loop) | n.Let(_, n.For() as loop):
                return self._loop(loop.body, self.passes(loop))
            case n.While(_, limit, body):
                return self._loop(body, limit)
            case n.Try(body, _, handler):
                # The block may fail at its very last call, on the way to a `return` too.
                tried, caught = self._block(body), self._block(handler)
                failed = _worst(tried)
                return _Ways(
                    _worst([tried.through, _then(failed, caught.through)]),
                    _worst([tried.out, _then(failed, caught.out)]),
                )
            case n.Parallel(members):
                return _Ways(self.together([self._statement(m).through or FREE for m in members]))
            case n.Let():
                return _Ways(FREE)
        assert_never(statement)

    def _loop(self, body: n.Block, passes: int) -> _Ways:
        if not passes:
            return _Ways(FREE)
        ways = self._block(body)
        one = ways.through or FREE
        earlier = Path(one.cost * (passes - 1), (one,), passes - 1)
        return _Ways(Path(one.cost * passes, (one,), passes), _then(earlier, ways.out))


def max_model_calls(program: n.Program) -> int:
    return Measure(model_calls, emit_cost=1).of(program).cost


def model_calls(step: n.Step, models: int) -> int:
    match step:
        case n.RouteStep():
            return models * (1 + DEFAULT_RETRIES)
        case n.LlmStep():
            return models * _attempts(step)
        case n.AgentStep():  # Its models share the turns, and each has its own retries.
            return step.max_iters - 1 + models * _attempts(step)
        case n.ToolStep() | n.CallStep() | n.ApproveStep() | n.AskStep():
            return 0
    assert_never(step)


def direct_tool_calls(step: n.Step, models: int) -> int:
    """The calls of `tool` steps and `check` rules."""
    match step:
        case n.LlmStep() | n.AgentStep():
            return models * _attempts(step) * len(checks_of(step))
        case n.ToolStep():
            return 1
        case n.RouteStep() | n.CallStep() | n.ApproveStep() | n.AskStep():
            return 0
    assert_never(step)


def agent_tool_turns(step: n.Step, _models: int) -> int:
    """The turns in which an agent may call tools, any number of them."""
    return step.max_iters if isinstance(step, n.AgentStep) and step.tools else 0


class CriticalPath(Measure):
    """Model calls that must wait for one another, however many may be in flight."""

    def __init__(self, lowered: Mapping[str, x.Program]) -> None:
        super().__init__(model_calls, emit_cost=1)
        self._lowered = lowered
        self._overlapped: dict[str, Path] = {}

    def workflow(self, program: n.Program) -> Path:
        # A path takes all the steps of a group or none, so one step can stand for its wave.
        steps = {s.name.text: s for s in statements_in(program.steps) if isinstance(s, n.LlmStep)}
        self._overlapped = {}
        for group in x.walk(self._lowered[program.name].body):
            if isinstance(group, x.Overlap):
                members: dict[int, list[str]] = {}
                for node, wave in zip(group.steps, waves(group.steps), strict=True):
                    members.setdefault(wave, []).append(node.step)
                for names in members.values():
                    cost = max(self.own_cost(steps[name]) for name in names)
                    self._overlapped |= dict.fromkeys(names, FREE)
                    self._overlapped[names[0]] = Path(cost, (Stage(names, 1),))
        return super().workflow(program)

    def step(self, step: n.Step) -> Path:
        return self._overlapped.get(step.name.text) or super().step(step)

    def together(self, members: list[Path]) -> Path:
        return _worst(members) or FREE

    def passes(self, loop: n.For) -> int:
        return min(1, super().passes(loop)) if loop.parallel else super().passes(loop)


def _attempts(step: n.LlmStep | n.AgentStep) -> int:
    """How many replies one model may be asked for. Only a contract can refuse a reply."""
    if not (step.expect or step.returns):
        return 1
    return 1 + (DEFAULT_RETRIES if step.retries is None else step.retries)


def _then(first: Path | None, second: Path | None) -> Path | None:
    return first and second and Path(first.cost + second.cost, (first, second))


def _worst(paths: Iterable[Path | None]) -> Path | None:
    return max(filter(None, paths), key=lambda path: path.cost, default=None)


def _most_items(items: n.Expr, facts: Facts) -> float:
    """How long a list can be, going by how it is written or by the `max` of what holds it."""
    bounds = []
    match items:
        case n.ListExpr():
            return len(items.items)
        case n.InputRef():
            bounds = [facts.input_bounds.get(items.name)]
        case n.FieldAccess(value, path):
            types = [facts.type_of(value)]
            for name in path:
                records = [record for each in types for record in records_in(each)]
                fields = [each for r in records for each in r.fields if each.name == name.text]
                types, bounds = [each.type for each in fields], [each.bounds for each in fields]
    maxima = (math.inf if each is None or each.max is None else each.max for each in bounds)
    return max(maxima, default=math.inf)
