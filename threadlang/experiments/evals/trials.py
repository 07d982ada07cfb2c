"""Running a workflow on cases, and scoring each run."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import runtime_support as rt
from runtime_support.limits import DEFAULT_CONCURRENCY
from runtime_support.store import RunStore

from ..alike import AlikeRows
from ..many import Outcome, run_in_order, run_stored
from .cases import Case, Cases, EvalError, no_answer
from .columns import STEPS, Column
from .intervals import mean
from .replies import Meter, Outage, Paid, Replies, restore_usage
from .scorers import Judge, Scorer, apply, same, scorers_in, unused_name, value_at


@dataclass(slots=True)
class Sample:
    """One run of one case."""

    run_id: str | None
    error: str | None
    calls: list[Paid]
    seconds: dict[rt.Site, float]
    retries: Counter[str]
    """By step, the replies that were rejected."""
    scores: dict[str, float] = field(default_factory=dict)
    got: dict[str, Any] = field(default_factory=dict)
    judging: list[Paid] = field(default_factory=list)
    judge_error: str | None = None

    @property
    def score(self) -> float | None:
        return mean([*self.scores.values()]) if self.scores else None


@dataclass(frozen=True, slots=True)
class Trial:
    """A case, with a sample for each repeat."""

    case: Case
    samples: list[Sample]

    @property
    def score(self) -> float | None:
        """None if nothing applies to the case."""
        scores = [score for each in self.samples if (score := each.score) is not None]
        return mean(scores) if scores else None


@dataclass(frozen=True)
class Candidate:
    """A workflow that is fit to be scored on its cases."""

    workflow: rt.AnyWorkflow
    config: rt.Config
    cases: Cases
    compared: dict[str, Column]
    needs_answers: bool = True
    """Whether a question that a case has no answer for stops the eval, or only fails its run."""


class Bench:
    """All that the runs of one command share, whichever version of a workflow they are of."""

    def __init__(
        self,
        store: RunStore,
        client: object,
        tools: object,
        options: rt.Options,
        *,
        scorers: Iterable[Scorer | ModuleType] = (),
        judges: Iterable[rt.AnyWorkflow] = (),
        repeat: int = 1,
        fresh: bool = False,
        concurrency: int = DEFAULT_CONCURRENCY,
    ) -> None:
        for name, number in ("repeat", repeat), ("concurrency", concurrency):
            if not isinstance(number, int) or number < 1:
                raise EvalError(f"{name} must be a whole number from 1, not {number!r}")
        self._store, self._client, self._tools, self._options = store, client, tools, options
        self.repeat, self._concurrency = repeat, concurrency
        self.on_run: Callable[[], object] = lambda: None
        self.scorers = scorers_in(scorers)
        self.judges: dict[str, tuple[Judge, rt.Config]] = {}
        for workflow in judges:
            name = unused_name(workflow.name, [*self.scorers, *self.judges])
            self.judges[name] = Judge(workflow), self._configure(workflow, {})
        self.replies = Replies(store, fresh, options)

    def _configure(self, workflow: rt.AnyWorkflow, models: dict[str, str]) -> rt.Config:
        options: rt.Options = {**self._options, "models": models or None}
        config = workflow.configure(self._client, self._tools, options, durable=True)
        for tool in config.tools.values():
            if not (tool.effect_free or tool.spec.side_effects):
                raise EvalError(f"an eval calls only tools that have no effects: {tool.left_out}")
        return config._replace(max_cost=None)  # `Replies` keeps it, so that reuse is free.

    def candidate(
        self, workflow: rt.AnyWorkflow, cases: Cases, *, other: bool = False
    ) -> Candidate:
        """Check all that can be checked before a call. An `other` version may lack a model."""
        models = {
            old: new
            for old, new in (self._options.get("models") or {}).items()
            if not other or old in {"*", *workflow.models}
        }
        config = self._configure(workflow, models)
        compared = dict(cases.columns)
        for judge, _ in self.judges.values():
            judge.check(cases)
            compared = {name: each for name, each in compared.items() if not judge.replaces(each)}
        problems: dict[str, int] = {}
        for case in cases.all:
            try:
                workflow.check_files(case.inputs, config)
            except rt.WorkflowError as error:
                problems.setdefault(str(error), case.line)
        if problems:
            raise cases.file.refusal(problems)
        if not (compared or self.scorers or self.judges):
            notes = ", ".join({name: None for case in cases.all for name in case.notes}) or "none"
            raise EvalError(
                f"{cases.file.name} has nothing to score {workflow.name} by: add a column "
                "`expected`, `expected.FIELD` or `steps.NAME`, or give a scorer or a judge "
                f"(the columns that were taken for notes: {notes})"
            )
        return Candidate(workflow, config, cases, compared)

    async def run(self, candidate: Candidate, cases: Sequence[Case]) -> list[Trial]:
        """An outage or a spent budget is raised only once the calls in flight are kept."""
        trials = [Trial(case, []) for case in cases]
        alike = AlikeRows()
        for case in cases:
            alike.add(case.line, case.inputs)

        async def run_one(item: tuple[Trial, int]) -> Sample:
            case = item[0].case
            config = candidate.config._replace(same_inputs=alike.same_inputs(case.line))
            return await self._sample(candidate, config, case, item[1])

        def deliver(item: tuple[Trial, int], sample: Sample) -> None:
            item[0].samples.append(sample)
            self.on_run()

        items = ((trial, number) for trial in trials for number in range(self.repeat))
        stop_on = Outage, rt.BudgetError, EvalError
        try:
            await run_in_order(items, run_one, deliver, self._concurrency, stop_on)
        except Outage as outage:
            raise outage.error from None
        return trials

    async def _sample(
        self, candidate: Candidate, config: rt.Config, case: Case, number: int
    ) -> Sample:
        outcome, meter = await self._finish(
            candidate.workflow, config, case.inputs, case, number, candidate.needs_answers
        )
        sample = Sample(
            outcome.run_id, outcome.error, meter.calls, meter.seconds, _retries(outcome)
        )
        columns = [candidate.compared[name] for name in case.wanted if name in candidate.compared]
        sample.scores = dict.fromkeys((column.name for column in columns), 0.0)
        if outcome.result is None:
            sample.scores |= dict.fromkeys([*self.scorers, *self.judges], 0.0)
            return sample
        steps = self._step_outputs(outcome) if any(column.step for column in columns) else {}
        for column in columns:
            try:
                got = sample.got[column.name] = value_at(column, outcome.output, steps)
            except LookupError:
                _check_passes(column, steps)
                continue
            sample.scores[column.name] = float(same(case.wanted[column.name], got))
        if self.scorers:
            restore_usage(outcome.result)
        for name, scorer in self.scorers.items():
            if (score := await apply(name, scorer, case, outcome.result)) is not None:
                sample.scores[name] = score
        for name, (judge, judging) in self.judges.items():
            inputs = judge.inputs(case, outcome.output)
            verdict, meter = await self._finish(judge.workflow, judging, inputs, case, number)
            sample.judging += meter.calls
            try:
                if verdict.error:
                    raise ValueError(verdict.error)
                sample.scores[name] = judge.score(verdict.output)
            except ValueError as error:
                sample.scores[name] = 0.0
                sample.judge_error = f"the judge {name} failed in run {verdict.run_id}: {error}"
        return sample

    def _step_outputs(self, outcome: Outcome) -> dict[str, Any]:
        """By site. A step in a loop also has the output of its last pass under its own name."""
        outputs = self._store.load_step_outputs(outcome.run_id or "")
        sites = sorted(map(rt.Site, outputs), key=lambda site: site.passes)
        return {**outputs, **{site.without_passes: outputs[site] for site in sites}}

    async def _finish(
        self,
        workflow: rt.AnyWorkflow,
        config: rt.Config,
        inputs: Any,
        case: Case,
        number: int,
        needs_answers: bool = True,
    ) -> tuple[Outcome, Meter]:
        unanswered: list[str] = []

        async def answer(request: rt.Question) -> Any:
            callers = rt.Site(request.site).path[:-1]
            column = f"{STEPS}.{'/'.join([*callers, request.step])}"
            column += f".{request.tool}" if request.tool else ""
            if not request.tool and f"{STEPS}.{request.site}" in case.answers:
                column = f"{STEPS}.{request.site}"  # The answer for this pass of a loop.
            if column not in case.answers:
                unanswered.append(column)
            return case.answers[column]

        meter = Meter(config.client, self.replies, [case.copy, number], case.id)
        config = config._replace(
            client=meter, observers=(*config.observers, meter), answerer=answer
        )
        outcome = await run_stored(workflow, config, self._store, inputs)
        if unanswered and needs_answers:
            raise EvalError(f"in the case of line {case.line}, {no_answer(unanswered[0])}")
        return outcome, meter


def _retries(outcome: Outcome) -> Counter[str]:
    """Counted after the run, because a listener would make it commit at every event."""
    ended = outcome.result or outcome.cause
    events = map(rt.parse_event, ended.trace if ended else ())
    return Counter(each.site.without_passes for each in events if isinstance(each, rt.Rejected))


def _check_passes(column: Column, sites: Iterable[str]) -> None:
    """A column that numbers other loops than its step is in would score 0 whatever a run gave."""
    named = rt.Site(column.step or "")
    for site in map(rt.Site, sites if named.passes else ()):
        if site.without_passes == named.without_passes:
            if site.loops != named.loops:
                raise EvalError(
                    f"the column {column.name} has not one [N] for each loop that its step is in: "
                    f"the step ran as {STEPS}.{site}"
                )
            return
