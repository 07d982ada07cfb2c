"""Running a scenario through the control flow alone, to see which way its decisions go."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, assert_never

import runtime_support as rt
from runtime_support import BlockingExecutor, Config, Shape, drive

from ..check.types import Type
from ..execir import nodes as x
from ..execir.interp import Interpreter, Perform
from ..execir.records import RecordClasses
from .probes import BEGIN, END, PASS, SEVERAL, Decision, Probes, Way, passes
from .scenario import Scenario, StepTable, inputs_of

MAX_MOVES = 20_000
"""Steps and passes in a run. A longer one is cut at its next step, or dropped if none is near."""


class _TooLong(Exception):
    pass


@dataclass
class Walk:
    """What one scenario does."""

    scenario: Scenario
    ways: set[tuple[Decision, Way]] = field(default_factory=set)
    reached: dict[Decision, str] = field(default_factory=dict)
    """In order, each with the calls that led to it, such as `summary/`."""
    sites: list[str] = field(default_factory=list)
    """Of the steps that gave an output, other than calls."""
    repeats: bool = False
    """Whether it made a decision in a loop."""
    stuck: str | None = None
    """The site of a step for which no acceptable reply was found."""


class Explorer:
    def __init__(self, table: StepTable) -> None:
        self.table = table
        self.probes = {name: Probes(each) for name, each in table.program.closure().items()}
        self.walk = Walk(Scenario({}, {}))
        self.moves = 0
        classes = RecordClasses()
        self.shape: Callable[[Type], Shape] = cache(lambda type_: Shape(classes.annotation(type_)))
        self.flows = {
            name: Interpreter(_Steps(self, probes).performer, classes).flow(probes.program)
            for name, probes in self.probes.items()
        }

    def decisions(self) -> list[Decision]:
        called = {workflow for workflow, _ in self.table.answers} | {self.table.program.workflow}
        called |= {
            each.step.workflow.name
            for each in self.table.answers.values()
            if isinstance(each.step, rt.Call)
        }
        return [
            decision
            for name, probes in self.probes.items()
            if name in called
            for decision in (*probes.routes.values(), *probes.decisions.values())
        ]

    def explore(self, scenario: Scenario) -> Walk | None:
        """None if the run is too long and cannot be cut."""
        self.walk, self.moves = Walk(scenario), 0
        executor = BlockingExecutor(Config(max_concurrency=1))
        program = self.table.program
        try:
            with suppress(rt.WorkflowError):
                inputs = self.table.workflow.inputs.check(inputs_of(scenario, program))
                for name, value in inputs.items():
                    inputs[name] = self.shape(program.inputs[name].type).convert(value)
                drive(self.enter(program.workflow, rt.Run(executor, []), inputs))
        except _TooLong:
            return None
        return self.walk

    async def enter(self, workflow: str, ctx: rt.Run, inputs: Any) -> Any:
        return await self.flows[workflow](ctx, inputs)

    def move(self) -> None:
        self.moves += 1
        if self.moves > 2 * MAX_MOVES:
            raise _TooLong


class _Steps:
    """Gives each step of one workflow the scenario's output, and notes what the probes say."""

    def __init__(self, explorer: Explorer, probes: Probes) -> None:
        self._explorer = explorer
        self._probes = probes
        self._passes: dict[str, int] = {}

    def performer(self, node: x.Invoke) -> Perform:
        step = x.step_name(node.bind)
        match node:
            case x.InvokeTool(_, key) if step.startswith("<"):
                return partial(self._probe, step, key)
            case x.InvokeWorkflow(_, workflow):
                return partial(self._call, step, workflow)
            case x.InvokeModel() | x.InvokeTool() | x.Approve():
                return partial(self._answer, step)
        assert_never(node)

    async def _answer(self, step: str, ctx: rt.Run, _args: Any) -> Any:
        explorer, site = self._explorer, ctx.site(step)
        explorer.move()
        if explorer.moves > MAX_MOVES:
            explorer.walk.scenario = replace(explorer.walk.scenario, cut=site)
            raise rt.LimitError
        answers = explorer.table.answers[self._probes.program.workflow, step]
        if (answer := answers.given(explorer.walk.scenario, site)) is None:
            explorer.walk.stuck = site
            raise rt.ContractError
        explorer.walk.sites.append(site)
        if route := self._probes.routes.get(step):
            self._note(ctx, route, [answer.output if answer.output in answers.step.arms else None])
            return answer.output
        return explorer.shape(answers.type).convert(answer.output)

    async def _probe(self, step: str, key: str, ctx: rt.Run, args: Any) -> None:
        if step == PASS:
            self._explorer.move()
            self._passes[key] = self._passes.get(key, 0) + 1
            if key:  # A `while` may never come to its end, so say what is known already.
                known: list[Way] = [SEVERAL] if self._passes[key] > 1 else []
                self._note(ctx, self._probes.decisions[key], known)
        elif step == BEGIN:
            self._passes[key] = 0
        else:
            decision = self._probes.decisions[key]
            ended = step == END
            found = [passes(self._passes[key])] if ended else decision.judge(args["values"])
            self._note(ctx, decision, [*found])

    async def _call(self, step: str, workflow: str, ctx: rt.Run, args: Any) -> Any:
        self._explorer.move()
        called = self._probes.program.imports[workflow]
        left_out = dict.fromkeys(called.inputs) | dict(called.defaults or {})
        return await self._explorer.enter(workflow, ctx.inside(step), left_out | args)

    def _note(self, ctx: rt.Run, decision: Decision, ways: list[Way]) -> None:
        walk = self._explorer.walk
        walk.reached.setdefault(decision, ctx.calls)
        walk.ways.update((decision, way) for way in ways)
        walk.repeats = walk.repeats or bool(ctx.passes) or "[" in ctx.calls
