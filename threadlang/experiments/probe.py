"""How stable a workflow is: run it many times on the same inputs, and compare the stored runs."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from runtime_support import (
    EMIT,
    AnyStep,
    AnyWorkflow,
    Call,
    Config,
    ProbeRunData,
    Route,
    Site,
    aggregate,
)
from runtime_support.store import RunStore, new_run_id

from ..engine import workflow_of
from ..syntax.nodes import Program
from ..terminal import note
from .many import run_in_order, run_stored, with_shared_budget


@dataclass(frozen=True)
class StepProbe:
    step: str
    kind: str
    runs: int
    distinct_outputs: int
    mode_frequency: float | None
    label_counts: dict[str, int] | None = None
    misses: int = 0
    """How often a route took its `else`."""

    def to_dict(self) -> dict[str, Any]:
        report = asdict(self)
        if self.label_counts is None:
            del report["label_counts"]
        if not self.misses:
            del report["misses"]
        return report


@dataclass(frozen=True)
class ProbeReport:
    program: str
    runs: int
    completed: int
    failed: int
    failure_rate: float | None
    route_violations: int
    contract_violations: int
    steps: list[StepProbe]
    output_distinct: int
    output_mode_frequency: float | None
    avg_duration_ms: float | None

    def to_dict(self) -> dict[str, Any]:
        report = asdict(self) | {"steps": [step.to_dict() for step in self.steps]}
        distinct, frequency = report.pop("output_distinct"), report.pop("output_mode_frequency")
        return report | {"output": {"distinct": distinct, "mode_frequency": frequency}}


async def run_probe(
    workflow: AnyWorkflow, config: Config, store: RunStore, inputs: Mapping[str, object], n: int
) -> ProbeReport:
    """Make `n` durable runs, `max_concurrency` at a time. A run that fails is data."""
    runs: list[ProbeRunData] = []
    config = with_shared_budget(config)
    if n > 1:
        config = config._replace(same_inputs=workflow.inputs.shapes.keys() | inputs.keys())

    async def run(number: int) -> str:
        run_id = new_run_id()
        note(f"probe run {number}/{n}: {run_id}")
        await run_stored(workflow, config._replace(run_id=run_id), store, inputs)
        return run_id

    def collect(_number: int, run_id: str) -> None:
        if record := store.get_run(run_id):
            outputs = store.load_step_outputs(run_id)
            runs.append(ProbeRunData(record.status, record.output, outputs, record.metrics))

    await run_in_order(range(1, n + 1), run, collect, config.max_concurrency)
    return stability(workflow, runs)


def probe_report(program: Program, runs: Sequence[ProbeRunData]) -> ProbeReport:
    """The stability report of runs that the caller already has."""
    return stability(workflow_of(program), runs)


def stability(workflow: AnyWorkflow, runs: Sequence[ProbeRunData]) -> ProbeReport:
    """Each site is reported apart, since two passes of a loop are asked different things."""
    sites: dict[str, dict[str, list[object]]] = {name: {} for name in workflow.steps}
    sites.pop(EMIT, None)
    for run in runs:
        for site, output in run.step_outputs.items():
            with suppress(KeyError):
                sites[Site(site).path[0]].setdefault(site, []).append(output)
    steps = [
        _of_step(site, _step_at(workflow, site), seen.get(site, []))
        for name, seen in sites.items()
        for site in sorted(seen or [name], key=lambda site: (Site(site).passes, site))
    ]
    statuses = Counter(run.status for run in runs)
    return ProbeReport(
        workflow.name,
        len(runs),
        statuses["completed"],
        statuses["failed"],
        statuses["failed"] / len(runs) if runs else None,
        sum(run.metrics.route_violations for run in runs),
        sum(run.metrics.contract_violations for run in runs),
        steps,
        *_spread(run.output for run in runs if run.status == "completed"),
        aggregate((workflow.name, run.metrics) for run in runs).avg_duration_ms,
    )


def _step_at(workflow: AnyWorkflow, site: str) -> AnyStep:
    first, *inner = Site(site).path
    step = workflow.steps[first]
    for name in inner:
        assert isinstance(step, Call)
        step = step.workflow.steps[name]
    return step


def _of_step(site: str, step: AnyStep, outputs: Sequence[object]) -> StepProbe:
    common = site, step.kind, len(outputs), *_spread(outputs)
    if not isinstance(step, Route):
        return StepProbe(*common)
    labels = {label: count for label in step.arms if (count := outputs.count(label))}
    return StepProbe(*common, labels, len(outputs) - sum(labels.values()))


def _spread(outputs: Iterable[object]) -> tuple[int, float | None]:
    """How many outputs differ, and the share of the commonest."""
    counts = Counter(json.dumps(output, sort_keys=True) for output in outputs)
    return len(counts), max(counts.values()) / counts.total() if counts else None
