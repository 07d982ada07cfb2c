"""Metrics: the counts of what runs did, worked out from their events."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ..trace import TraceEvent
from . import events as e


@dataclass
class RunMetrics:
    """What one run did. Up to `status`, the same replies give the same values."""

    context_vars: int = 0
    steps_completed: int = 0
    agent_steps: int = 0
    agent_turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    denials: int = 0
    resumed_steps: int = 0
    route_steps: int = 0
    route_violations: int = 0
    contract_violations: int = 0
    status: str | None = None
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def ok(self) -> bool:
        return self.status == "completed"

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        observed = ("duration_ms", "input_tokens", "output_tokens", "total_tokens")
        return {
            "deterministic": {name: getattr(self, name) for name in (*COUNTS, "status")},
            "observational": {name: getattr(self, name) for name in observed},
        }


COUNTS = tuple(each.name for each in fields(RunMetrics) if each.default == 0)


def compute_metrics(
    trace: Iterable[TraceEvent], *, status: str | None = None, duration_ms: float | None = None
) -> RunMetrics:
    """Count what a trace shows. It may span several attempts: what was replayed counts once."""
    return count(map(e.parse_event, trace), status, duration_ms)


def count(events: Iterable[e.Event], status: str | None, duration_ms: float | None) -> RunMetrics:
    metrics = RunMetrics(status=status, duration_ms=duration_ms)
    completed: set[str] = set()
    resumed: set[str] = set()
    replaying: set[str] = set()
    agents: set[str] = set()
    rejections: set[tuple[str, int]] = set()
    for event in events:
        if isinstance(event, e.Billed) and event.usage:
            _add_usage(metrics, event.usage)
        match event:
            case e.ModelCalled() | e.AgentReplied():
                if event.replayed:
                    replaying.add(event.site)
                else:
                    replaying.discard(event.site)
                    metrics.model_calls += 1
                    metrics.agent_turns += isinstance(event, e.AgentReplied)
            case e.Produced() | e.AgentFinished():
                completed.add(event.site)
            case e.Resumed():
                completed.add(event.site)
                resumed.add(event.site)
            case e.RouteChose():
                metrics.route_steps += 1
                completed.add(event.site)
            case e.ContextSet():
                metrics.context_vars += 1
            case e.AgentStarted():
                metrics.agent_steps += 1
                agents.add(event.site)
            case e.FellBack():  # An agent's call is counted at its reply, and any other before.
                if event.site in agents:
                    metrics.model_calls += event.cause == "error"
                else:
                    metrics.model_calls -= event.cause == "down"
            case e.ToolCalled(replayed=False):
                metrics.tool_calls += 1
                metrics.tool_errors += bool(event.result.failed)
            case e.ToolDenied():
                metrics.denials += 1
            case e.Failed(error="ToolError"):  # A tool that fails the run has no other event.
                metrics.tool_calls += 1
                metrics.tool_errors += 1
            case e.Rejected(site=site, attempt=attempt):
                if site not in replaying or (site, attempt) not in rejections:
                    rejections.add((site, attempt))
                    metrics.route_violations += event.labels is not None
                    metrics.contract_violations += event.labels is None
    metrics.steps_completed, metrics.resumed_steps = len(completed), len(resumed)
    return metrics


def _add_usage(metrics: RunMetrics, usage: Mapping[str, int | None]) -> None:
    if (tokens := usage.get("input_tokens")) is not None:
        metrics.input_tokens = (metrics.input_tokens or 0) + tokens
    if (tokens := usage.get("output_tokens")) is not None:
        metrics.output_tokens = (metrics.output_tokens or 0) + tokens


@dataclass(frozen=True)
class ProbeRunData:
    """What a stability report needs of a stored run. `step_outputs` is JSON by site."""

    status: str
    output: Any
    step_outputs: Mapping[str, Any]
    metrics: RunMetrics


@dataclass
class AggregateMetrics:
    """What many runs did."""

    total_runs: int = 0
    by_status: dict[str, int] = field(default_factory=dict)
    success_rate: float | None = None
    avg_duration_ms: float | None = None
    total_model_calls: int = 0
    total_tool_calls: int = 0
    total_tool_errors: int = 0
    total_denials: int = 0
    by_program: dict[str, dict[str, Any]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


SUMMED = ("model_calls", "tool_calls", "tool_errors", "denials")

Tally = tuple[str, str, Mapping[str, int]]
"""A program, a status, and sums over such runs: `runs`, `timed`, `duration_us` and SUMMED.

They are whole numbers, so the order of adding them makes no difference.
"""


def microseconds(duration_ms: float | None) -> int | None:
    return None if duration_ms is None else round(duration_ms * 1000)


def tally(program: str, metrics: RunMetrics) -> Tally:
    duration = microseconds(metrics.duration_ms)
    sums = {"runs": 1, "timed": int(duration is not None), "duration_us": duration or 0}
    sums |= {name: getattr(metrics, name) for name in SUMMED}
    return program, metrics.status or "unknown", sums


def aggregate(items: Iterable[tuple[str, RunMetrics]]) -> AggregateMetrics:
    """Sum up runs, each given with the name of its program."""
    return combine(tally(program, metrics) for program, metrics in items)


def combine(tallies: Iterable[Tally]) -> AggregateMetrics:
    whole: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    programs: dict[str, Counter[str]] = {}
    for program, status, sums in tallies:
        statuses[status] += sums["runs"]
        for group in whole, programs.setdefault(program, Counter()):
            group.update(sums)
            if status in ("completed", "failed"):
                group[status] += sums["runs"]
    overall = _outcomes(whole)
    return AggregateMetrics(
        total_runs=whole["runs"],
        by_status=dict(sorted(statuses.items())),
        success_rate=overall["success_rate"],
        avg_duration_ms=overall["avg_duration_ms"],
        total_model_calls=whole["model_calls"],
        total_tool_calls=whole["tool_calls"],
        total_tool_errors=whole["tool_errors"],
        total_denials=whole["denials"],
        by_program={name: _outcomes(programs[name]) for name in sorted(programs)},
    )


def _outcomes(sums: Counter[str]) -> dict[str, Any]:
    ended = sums["completed"] + sums["failed"]
    return {
        "runs": sums["runs"],
        "completed": sums["completed"],
        "failed": sums["failed"],
        "success_rate": sums["completed"] / ended if ended else None,
        "avg_duration_ms": sums["duration_us"] / sums["timed"] / 1000 if sums["timed"] else None,
    }
