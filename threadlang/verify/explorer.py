"""Running a scenario through the control flow alone, to see which way its decisions go."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, assert_never

import runtime_support as rt
from runtime_support import BlockingExecutor, Config, Shape, drive

from ..execir import nodes as x
from ..execir.interp import Interpreter, Perform
from ..execir.records import RecordClasses
from .approvals import varied
from .probes import BEGIN, END, FAILURES, PASS, SEVERAL, Decision, Probes, Way, passes
from .scenario import Answers, Scenario, StepTable, inputs_of

MAX_MOVES = 20_000
"""Steps and passes in a run. A longer one is cut at its next step, or dropped if none is near."""
UNLISTED_TOOL = "<unlisted>"
"""An agent calls it as well as its own tools, and is refused."""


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
    """Gives each step the scenario's output, and notes what the probes say."""

    def __init__(self, table: StepTable) -> None:
        self.table = table
        self.walk = Walk(Scenario({}, {}))
        self.decisions: list[Decision] = []
        self._moves = 0
        self._passes: dict[Decision, int] = {}
        self._flows: dict[str, Perform] = {}
        classes = RecordClasses()
        self._shape = cache(lambda type_: Shape(classes.annotation(type_)))
        for name, program in table.program.called().items():
            probes = Probes(program)
            self.decisions += *probes.routes.values(), *probes.decisions.values()
            self.decisions += [each for of in probes.approvals.values() for each in of.values()]
            interpreter = Interpreter(partial(self._performer, probes), classes)
            self._flows[name] = interpreter.flow(probes.program)

    def explore(self, scenario: Scenario) -> Walk | None:
        """None if the run is too long and cannot be cut."""
        self.walk, self._moves = Walk(scenario), 0
        try:
            with suppress(rt.WorkflowError):
                drive(self._run(rt.Run(BlockingExecutor(Config(max_concurrency=1)), [])))
        except _TooLong:
            return None
        return self.walk

    async def _run(self, ctx: rt.Run) -> None:
        program = self.table.program
        inputs = self.table.workflow.inputs.check(inputs_of(self.walk.scenario, program))
        for name, value in inputs.items():
            inputs[name] = self._shape(program.inputs[name].type).convert(value)
        await self._flows[program.workflow](ctx, inputs)

    def _performer(self, probes: Probes, node: x.Invoke) -> Perform:
        step = x.step_name(node.bind)
        match node:
            case x.InvokeTool(_, key) if step.startswith("<"):
                return partial(self._probe, step, probes.decisions.get(key))
            case x.InvokeWorkflow(_, workflow):
                return partial(self._call, step, probes.program.imports[workflow])
            case x.InvokeModel() | x.InvokeTool() | x.Approve():
                answers = self.table.answers[probes.program.workflow, step]
                answer = partial(self._answer, answers, probes.routes.get(step))
                if (
                    isinstance(node, x.InvokeModel)
                    and node.approve_if
                    and answers.step.max_iters > 1
                ):
                    return partial(self._agent, node, probes.approvals[step], answer)
                return answer
        assert_never(node)

    async def _agent(
        self,
        node: x.InvokeModel,
        decisions: dict[str, Decision],
        answer: Perform,
        ctx: rt.Run,
        args: Any,
    ) -> Any:
        """Note what each `approve if` says of the calls that a trial's agent will make."""
        output = await answer(ctx, args)
        for tool, decision in decisions.items():
            rule, declared = node.approve_if[tool], self.table.workflow.tools[tool]
            assert declared
            usual: Any = rt.sample_json(declared.spec.parameters)
            for arguments in (usual, *varied(rule, usual)):
                with suppress(ValueError):  # A call that is out of bounds meets no condition.
                    shapes = {name: self._shape(type_) for name, type_ in rule.parameters.items()}
                    typed = [shape.convert(arguments.get(name)) for name, shape in shapes.items()]
                    self._note(ctx, decision, [args[x.APPROVE_IF][tool](*typed)])
        return output

    async def _answer(
        self, answers: Answers, route: Decision | None, ctx: rt.Run, args: Any
    ) -> Any:
        walk, site = self.walk, ctx.site(answers.step.name)
        self._move()
        if self._moves > MAX_MOVES:
            walk.scenario = replace(walk.scenario, cut=site)
            raise rt.LimitError
        labels = args.get(x.ONE_OF) if isinstance(answers.step, rt.LLM) else None
        if labels is not None:
            answers.step.one_of(labels)  # It fails as the run would.
        if failure := walk.scenario.failure(site):
            raise FAILURES[str(failure)]().at(answers.step.name, site)
        if (answer := answers.given(walk.scenario, site, labels)) is None:
            walk.stuck = site
            raise rt.ContractError
        walk.sites.append(site)
        if isinstance(answers.step, rt.ModelStep) and answers.step.keeps_messages:
            ctx.conversations[answers.step.name] = _conversation(answers.step, args, answer.reply)
        if route:
            self._note(ctx, route, [answer.output if answer.output in route.ways else None])
            return answer.output
        return self._shape(answers.type).convert(answer.output)

    async def _probe(self, step: str, decision: Decision | None, ctx: rt.Run, args: Any) -> None:
        if step == PASS:
            self._move()
        if decision is None:  # The passes of a `for`, whose number was known before the first.
            return
        if step == BEGIN:
            self._passes[decision] = 0
        elif step == PASS:  # A `while` may never come to its end, so say what is known already.
            self._passes[decision] += 1
            self._note(ctx, decision, [SEVERAL] if self._passes[decision] > 1 else [])
        elif step == END:
            self._note(ctx, decision, [passes(self._passes[decision])])
        else:
            self._note(ctx, decision, decision.judge(args["values"]))

    async def _call(self, step: str, called: x.Program, ctx: rt.Run, args: Any) -> Any:
        self._move()
        left_out = dict.fromkeys(called.inputs) | dict(called.defaults or {})
        return await self._flows[called.workflow](ctx.inside(step), left_out | args)

    def _move(self) -> None:
        self._moves += 1
        if self._moves > 2 * MAX_MOVES:
            raise _TooLong

    def _note(self, ctx: rt.Run, decision: Decision, ways: list[Way]) -> None:
        walk = self.walk
        walk.reached.setdefault(decision, ctx.calls)
        walk.ways.update((decision, way) for way in ways)
        walk.repeats = walk.repeats or bool(ctx.passes) or "[" in ctx.calls


def _conversation(step: rt.ModelStep[Any], args: Any, reply: str) -> list[rt.Message]:
    """As a trial's will be, in which an agent calls each of its tools, and one more, in a turn."""
    messages = [*(args.get(x.HISTORY) or ()), rt.Message("user", args["prompt"])]
    if isinstance(step, rt.Agent) and step.max_iters > 1:
        calls = [rt.ToolUse(name, name, "{}") for name in (*step.offered, UNLISTED_TOOL)]
        messages.append(rt.Message("assistant", "", calls))
        messages += [rt.Message("tool", "", tool_call_id=call.id) for call in calls]
    return [*messages, rt.Message("assistant", reply)]
