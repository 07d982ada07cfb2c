"""Running the module and the interpreter side by side, and counting what that has covered."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import runtime_support as rt
from runtime_support import EMIT, compact, drive

from ..engine import workflow_of
from ..execir import lower
from ..source import line_of
from ..syntax.nodes import Program
from ..syntax.walk import imported_workflows
from ..terminal import shortened
from .explorer import MAX_MOVES, Explorer, Walk
from .outcome import Difference, Outcome, between, first_difference, observe
from .probes import Decision, Way
from .scenario import Place, Scenario, StepTable, inputs_of
from .search import Search
from .stand_ins import Checkpoints, StandIns

KINDS = ("steps", "arms", "conditions", "loops", "retries", "failures", "resume points")


class Coverage(NamedTuple):
    total: int
    missed: list[str]


@dataclass
class Report:
    runs: int = 0
    """Each was made by the interpreter, and by the module under both `run` and `arun`."""
    coverage: dict[str, Coverage] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    difference: Difference | None = None
    circumstances: str = ""
    """Of the run that showed the difference."""


def verify(program: Program, module: Mapping[str, Any]) -> Report:
    """Compare a source with the globals of a generated module. It needs its own event loop."""
    with asyncio.Runner() as runner:
        return _Trials(program, module, runner).report()


class _Differs(Exception):
    def __init__(self, difference: Difference, circumstances: str = "") -> None:
        self.difference, self.circumstances = difference, circumstances


class _Trials:
    def __init__(self, program: Program, module: Mapping[str, Any], runner: asyncio.Runner) -> None:
        self._sources = {each.name: each.source for each in (program, *imported_workflows(program))}
        self._module, self._runner = module, runner
        self._reference = workflow_of(program)
        self._table = StepTable(lower(program), self._reference)
        self._explorer = Explorer(self._table)
        self._covered: set[tuple[str, Hashable]] = set()
        self._report = Report()

    def report(self) -> Report:
        report, search = self._report, Search(self._explorer)
        try:
            for walk in search.walks():
                self._play(walk)
            self._compare_declarations()
        except _Differs as found:
            report.difference, report.circumstances = found.difference, found.circumstances
        goals = [*self._goals()]
        for kind in KINDS:
            own = [(key, words) for of, key, words in goals if of == kind]
            missed = [words() for key, words in own if (kind, key) not in self._covered]
            report.coverage[kind] = Coverage(len(own), missed)
        if search.too_long:
            report.notes.append(f"runs of more than {MAX_MOVES:,} steps and passes were cut short")
        report.notes = [*dict.fromkeys(report.notes)]
        return report

    # Running

    def _play(self, walk: Walk) -> None:
        """A plain run and, for the steps that are new, one with retries and one with failures."""
        seen = {rt.parse_event(event).site for event in self._compare(walk.scenario).trace}
        sites = [site for site in walk.sites if site in seen or site.endswith(EMIT)]
        if len(sites) == len(walk.sites):
            self._covered |= {(each.kind, (each, way)) for each, way in walk.ways}
        if walk.stuck:
            name = self._name(self._table.place(walk.stuck))
            self._report.notes.append(f"no reply was found that satisfies the contract of {name}")
        visits: dict[Place, list[str]] = {}
        for site in sites:
            if ("steps", place := self._table.place(site)) not in self._covered:
                visits.setdefault(place, []).append(site)
        self._covered |= {("steps", place) for place in visits}
        # A second visit, where there is one, so that a run resumes in the middle of a loop.
        new = {each[:2][-1]: place for place, each in visits.items()}
        if any(self._retries(place) or self._is(place, rt.Agent) for place in new.values()):
            for event in self._compare(walk.scenario, wrong_first=True).trace:
                if isinstance(rejection := rt.parse_event(event), rt.Rejected):
                    self._covered.add(("retries", self._table.place(rejection.site)))
        if new:
            self._resume(walk.scenario, [site for site in sites if site in new])

    def _resume(self, scenario: Scenario, sites: list[str]) -> None:
        """One durable run that fails at each of these sites in turn, and is resumed each time."""
        journals = [Checkpoints() for _ in range(3)]
        stopped: list[Place] = []
        for site in (*sites, None):
            outcome = self._compare(scenario, failing=site, journals=journals)
            self._covered |= {("resume points", place) for place in stopped}
            # An error names no step when an emit block fails.
            blamed = outcome.failed_at == site or (site in outcome.requests and EMIT in str(site))
            if any(e.phase == "catch" and rt.parse_event(e).site == site for e in outcome.trace):
                # The run went on, and must do the same when resumed. The next site gets a new run.
                self._compare(scenario, journals=journals)
                journals, place = [Checkpoints() for _ in range(3)], self._table.place(str(site))
                self._covered |= {("failures", place), ("resume points", place)}
            failed = blamed and "error" in outcome.ending
            stopped = [self._table.place(site)] if site and failed else []
            self._covered |= {("failures", place) for place in stopped}

    def _compare(
        self,
        scenario: Scenario,
        *,
        wrong_first: bool = False,
        failing: str | None = None,
        journals: list[Checkpoints] | None = None,
    ) -> Outcome:
        """Make one run three ways, and give the interpreter's outcome if they agree."""
        self._report.runs += 1
        resumed = len(journals[0].history.outputs) if journals else 0
        outcomes = []
        for index, way in enumerate(("interpreter", "run", "arun")):
            stand_ins = StandIns(self._table, scenario, wrong_first=wrong_first, failing=failing)
            inputs = inputs_of(scenario, self._table.program)
            if journals or scenario.cut:
                journal = journals[index] if journals else Checkpoints()
                run = partial(self._attempt, way, inputs, stand_ins, journal)
            else:
                run = partial(self._run, way, inputs, stand_ins)
            outcomes.append(observe(run, stand_ins))
            if index and (difference := first_difference(outcomes[0], outcomes[-1])):
                words = [
                    f"under {way}",
                    f"with inputs {shortened(compact(inputs), 200)}",
                    "with wrong replies first" * wrong_first,
                    f"resumed from {resumed} checkpoint(s)" * bool(resumed),
                    f"with step {failing} failing" * bool(failing),
                ]
                raise _Differs(difference, ", ".join(filter(None, words)))
        return outcomes[0]

    def _run(self, way: str, inputs: object, stand_ins: StandIns) -> Any:
        """Through the module's own functions. Under `arun`, independent steps overlap."""
        options: Any = {"answerer": stand_ins.answerer, "run_id": "verify"}
        tools = stand_ins.tools()
        if way == "arun":
            stand_ins.concurrent = True
            work = self._module["arun"](inputs, llm_client=stand_ins, tools=tools, **options)
            return self._runner.run(work)
        options["max_concurrency"] = 1
        if way == "run":
            return self._module["run"](inputs, llm_client=stand_ins, tools=tools, **options)
        return self._reference.run(inputs, stand_ins, tools, options)

    def _attempt(self, way: str, inputs: object, stand_ins: StandIns, journal: Checkpoints) -> Any:
        """One call at a time, so that timing does not decide what a failure leaves behind."""
        workflow = self._reference if way == "interpreter" else self._module["WORKFLOW"]
        options: Any = {"answerer": stand_ins.answerer, "max_concurrency": 1}
        inputs, config = workflow.prepare(inputs, stand_ins, stand_ins.tools(), options)
        executor = (rt.AsyncioExecutor if way == "arun" else rt.BlockingExecutor)(config)
        executor.journal = journal
        work = workflow.start(executor, inputs)
        return self._runner.run(work) if way == "arun" else drive(work)

    def _compare_declarations(self) -> None:
        """What these runs may not show, and yet decides what another run does."""
        expected, found = (_declared(w) for w in (self._reference, self._module["WORKFLOW"]))
        for subject in expected | found:
            if expected.get(subject) != found.get(subject):
                raise _Differs(between(subject, expected.get(subject), found.get(subject)))

    # Counting

    def _goals(self) -> Iterator[tuple[str, Hashable, Callable[[], str]]]:
        for place in self._table.answers:
            if not self._is(place, rt.Call):
                kinds = ["steps", "failures", "resume points", *["retries"] * self._retries(place)]
                yield from ((kind, place, partial(self._name, place)) for kind in kinds)
        for decision in self._explorer.decisions:
            for way in decision.ways:
                yield decision.kind, (decision, way), partial(self._where, decision, way)

    def _is(self, place: Place, kind: type) -> bool:
        return isinstance(self._table.answers[place].step, kind)

    def _retries(self, place: Place) -> bool:
        answers = self._table.answers[place]
        return bool(answers.contract and answers.step.retries)

    def _name(self, place: Place) -> str:
        return f"step {place[1] if place[0] == self._reference.name else '.'.join(place)}"

    def _where(self, decision: Decision, way: Way) -> str:
        workflow = decision.workflow
        source, offset = self._sources[workflow], decision.subject.pos.start
        line = f"line {line_of(source.text, offset)}" if source and offset else ""
        where = " ".join(filter(None, [workflow * (workflow != self._reference.name), line]))
        return decision.describe(way) + (f" ({where})" if where else "")


def _declared(workflow: rt.AnyWorkflow) -> dict[str, object]:
    tools = {
        f"the declaration of tool {name}": tool
        and vars(tool.spec) | {"returns": tool.returns.schema}
        for name, tool in workflow.tools.items()
    }
    return tools | {
        "the required inputs": workflow.inputs.required,
        "the types of the inputs": {k: shape.schema for k, shape in workflow.inputs.shapes.items()},
        "the defaults of the inputs": workflow.inputs.defaults,
        "the questions on every path": [
            name
            for name, step in workflow.steps.items()
            if isinstance(step, rt.Ask) and step.always_asked
        ],
        "the name": workflow.name,
        "the fingerprint": workflow.fingerprint,
        "the digest": workflow.digest,
    }
