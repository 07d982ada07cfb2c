"""An eval from start to end: `evaluate`, and the part of it that the command shares."""

import asyncio
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from types import ModuleType
from typing import Any

import runtime_support as rt
from runtime_support.limits import DEFAULT_CONCURRENCY
from runtime_support.store import RunStore

from ...engine import workflow_of
from ...frontend import analyze_file
from ...source import ParseError
from ...syntax.nodes import Program
from .cases import CaseFile, Cases, EvalError
from .comparison import Baseline, compare, require_enough, shared_checks
from .report import Report, report_of
from .scorers import Scorer
from .trials import Bench, Candidate

Source = str | os.PathLike[str] | Program | ModuleType | rt.AnyWorkflow
Named = tuple[str, rt.AnyWorkflow]


class Evaluation:
    """Making one checks all that can be checked before a call."""

    def __init__(
        self, bench: Bench, source: Named, file: CaseFile, against: Named | Baseline | None
    ) -> None:
        self._bench, (self._name, workflow) = bench, source
        self._candidate = bench.candidate(workflow, Cases(file, workflow))
        cases = self._candidate.cases.all
        self.runs = len(cases) * bench.repeat
        self._against: tuple[str, Candidate] | Baseline | None = None
        if isinstance(against, Baseline):
            self._check_saved(against)
            self._against = against
        elif against:
            name, other = against
            try:
                earlier = bench.candidate(other, Cases(file, other, earlier=True), other=True)
            except rt.SetupError as error:
                raise EvalError(f"{name} cannot run on these cases: {error}") from None
            for old, new in zip(earlier.cases.all, cases, strict=True):
                old.id = new.id  # The two may not have the same inputs.
            self._against, self.runs = (name, earlier), self.runs * 2

    def _check_saved(self, saved: Baseline) -> None:
        if saved.dry != self._candidate.config.client.dry_run:
            kinds = ("made-up", "real") if saved.dry else ("real", "made-up")
            raise EvalError("{} is of {} replies, and these are {}".format(saved.source, *kinds))
        earlier = {each.id: each for each in saved.results}
        others = [*self._bench.scorers, *self._bench.judges]
        paired, unpaired = 0, []
        for case in self._candidate.cases.all:
            old = earlier.get(case.id)
            if shared_checks([*case.wanted, *others], case.wanted, case.answers, old):
                paired += 1
            elif case.wanted or (others and not old):  # Else no scorer may apply to it.
                unpaired.append(case.line)
        require_enough(paired, unpaired, saved.source)

    async def run(self) -> Report:
        bench, against = self._bench, self._against
        if isinstance(against, tuple):
            name, other = against
            trials = await bench.run(other, other.cases.all)
            against = Baseline.of(report_of(name, other, trials, bench.replies), name)
        trials = await bench.run(self._candidate, self._candidate.cases.all)
        report = report_of(self._name, self._candidate, trials, bench.replies)
        report.against = compare(report.results, against) if against else None
        return report


def is_saved_report(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".json")


def evaluate(
    source: Source,
    cases: str | os.PathLike[str] | Iterable[Mapping[str, object]],
    *,
    llm_client: object = None,
    tools: object = None,
    store: RunStore | str | os.PathLike[str] | None = None,
    against: Source | Report | Mapping[str, Any] | None = None,
    scorers: Iterable[Scorer | ModuleType] = (),
    judges: Iterable[Source] = (),
    repeat: int = 1,
    fresh: bool = False,
    concurrency: int = DEFAULT_CONCURRENCY,
    max_concurrency: int = DEFAULT_CONCURRENCY,
    models: Mapping[str, str] | None = None,
    prices: rt.Prices | None = None,
    max_cost: float | None = None,
) -> Report:
    """Score a workflow on cases, as `threadlang eval` does.

    `source` is the path of a source, a parsed program or a generated module. Without a `store`,
    no reply or run is kept afterwards. An outage raises `LLMError`, and bad cases `SetupError`.
    """
    options: rt.Options = {"models": models, "prices": prices, "max_cost": max_cost}
    options["max_concurrency"] = max_concurrency
    other: Named | Baseline | None
    if isinstance(against, Report | Mapping):
        other = Baseline.of(against, "against")
    elif isinstance(against, str | os.PathLike) and is_saved_report(against):
        other = Baseline.read(against)
    else:
        other = None if against is None else _named(against)
    named, file = _named(source), CaseFile.of(cases)
    with nullcontext(store) if isinstance(store, RunStore) else RunStore(store or ":memory:") as db:
        bench = Bench(
            db,
            llm_client,
            tools,
            options,
            scorers=scorers,
            judges=[_named(judge)[1] for judge in judges],
            repeat=repeat,
            fresh=fresh,
            concurrency=concurrency,
        )
        return asyncio.run(Evaluation(bench, named, file, other).run())


def _named(source: Source) -> Named:
    if isinstance(source, str | os.PathLike):
        analysis = analyze_file(source)
        if analysis.program is None:
            raise ParseError(analysis.errors)
        return os.fspath(source), workflow_of(analysis.program)
    if isinstance(source, Program):
        return source.name, workflow_of(source)
    workflow = source.WORKFLOW if isinstance(source, ModuleType) else source
    return workflow.name, workflow
