"""How stable a workflow is: run it many times on the same inputs, and fold the stored runs."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from .errors import SetupError, StoreError, WorkflowError
from .hosts import BlockingHost, drive
from .limits import DEFAULT_CONCURRENCY
from .metrics import RunMetrics, aggregate
from .model_steps import LLM, Agent, Route
from .steps import Approval, Call, Step, ToolStep
from .trace import EMIT
from .workflow import Options, Workflow

_KINDS = {
    LLM: "llm",
    Route: "route",
    Agent: "agent",
    ToolStep: "tool",
    Call: "call",
    Approval: "approve",
}


@dataclass(frozen=True)
class ProbeRunData:
    """One stored run. `step_outputs` is JSON by site."""

    status: str
    output: Any
    step_outputs: Mapping[str, Any]
    metrics: RunMetrics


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


def run_probe(
    workflow: Workflow[Any, Any, Any],
    inputs: Mapping[str, object],
    client: object,
    tools: object,
    options: Options,
    n: int,
    on_run: Callable[[int, str], object] | None = None,
) -> ProbeReport:
    """Make `n` durable runs, `max_concurrency` at a time. A run that fails is data.

    `on_run` gets each run's number and id as it starts.
    """
    from .store import new_run_id

    if (store := options.get("store")) is None:
        raise SetupError("a probe needs a store, since its report is a fold over stored runs")
    workflow.inputs.check(inputs)
    pool, turns = BlockingHost(), iter(range(1, n + 1))
    pool.max_concurrency = options.get("max_concurrency", DEFAULT_CONCURRENCY)
    runs: list[ProbeRunData] = []

    def run_once(number: int) -> None:
        run_id = new_run_id()
        if on_run:
            on_run(number, run_id)
        try:
            workflow.run(inputs, client, tools, {**options, "run_id": run_id})
        except (SetupError, StoreError):
            raise
        except WorkflowError:
            pass
        if record := store.get_run(run_id):
            outputs = store.load_step_outputs(run_id)
            runs.append(ProbeRunData(record.status, record.output, outputs, record.metrics))

    async def work() -> None:
        try:
            for number in turns:
                if pool.stopped:
                    return
                run_once(number)
        except BaseException as error:
            pool.stopped = pool.stopped or error

    drive(pool.gather(work, min(n, pool.max_concurrency)))
    if pool.stopped:
        raise pool.stopped
    return stability(workflow, runs)


def stability(workflow: Workflow[Any, Any, Any], runs: Sequence[ProbeRunData]) -> ProbeReport:
    """Each site is reported apart, since two passes of a loop are asked different things."""
    sites: dict[str, dict[str, list[object]]] = {name: {} for name in workflow.steps}
    sites.pop(EMIT, None)
    for run in runs:
        for site, output in run.step_outputs.items():
            with suppress(KeyError):
                sites[_path(site)[0]].setdefault(site, []).append(output)
    steps = [
        _of_step(site, _step_at(workflow, site), seen.get(site, []))
        for name, seen in sites.items()
        for site in sorted(seen or [name], key=_naturally)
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


def _path(site: str) -> list[str]:
    return re.sub(r"\[\d+\]", "", site).split("/")


def _naturally(site: str) -> str:
    return re.sub(r"(?<=\[)\d+", lambda number: number[0].zfill(9), site)


def _step_at(workflow: Workflow[Any, Any, Any], site: str) -> Step[Any]:
    first, *inner = _path(site)
    step = workflow.steps[first]
    for name in inner:
        assert isinstance(step, Call)
        step = step.workflow.steps[name]
    return step


def _of_step(site: str, step: Step[Any], outputs: Sequence[object]) -> StepProbe:
    common = site, _KINDS[type(step)], len(outputs), *_spread(outputs)
    if not isinstance(step, Route):
        return StepProbe(*common)
    labels = {label: count for label in step.arms if (count := outputs.count(label))}
    return StepProbe(*common, labels, len(outputs) - sum(labels.values()))


def _spread(outputs: Iterable[object]) -> tuple[int, float | None]:
    """How many outputs differ, and the share of the commonest."""
    counts = Counter(json.dumps(output, sort_keys=True) for output in outputs)
    return len(counts), max(counts.values()) / counts.total() if counts else None
