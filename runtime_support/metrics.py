"""Metrics, as a pure fold over the phases and data of a trace."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from .events import TraceEvent
from .trace import EMIT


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


def site_of(data: Mapping[str, Any]) -> str:
    """The site that an event's data speaks of."""
    site: str = data.get("site") or data.get("step") or EMIT
    return site


def compute_metrics(
    trace: Iterable[TraceEvent], *, status: str | None = None, duration_ms: float | None = None
) -> RunMetrics:
    """Fold a trace, which may span several attempts. What was replayed does not count again."""
    metrics = RunMetrics(status=status, duration_ms=duration_ms)
    completed: set[str] = set()
    replaying: set[str] = set()
    rejections: set[tuple[str, int]] = set()
    for event in trace:
        phase, data = event.phase, event.data
        if "usage" in data:
            _add_usage(metrics, data["usage"])
        if phase == "context":
            metrics.context_vars += 1
        elif phase == "denial":
            metrics.denials += 1
        elif phase == "error":
            if data.get("error") == "ToolError":  # A tool that fails the run has no other event.
                metrics.tool_calls += 1
                metrics.tool_errors += 1
        elif "max_iters" in data:
            metrics.agent_steps += 1
        elif "prompt" in data or "turn" in data:
            if data.get("replayed"):
                replaying.add(site_of(data))
            else:
                if replaying:
                    replaying.discard(site_of(data))
                metrics.model_calls += 1
                metrics.agent_turns += phase == "agent"
        elif "tool" in data:
            if not data.get("replayed"):
                metrics.tool_calls += 1
                observed = data.get("result") if phase == "agent" else None
                metrics.tool_errors += isinstance(observed, str) and observed.startswith("error:")
        elif "response" in data:
            rejection = site_of(data), data.get("attempt", 0)
            if rejection[0] not in replaying or rejection not in rejections:
                rejections.add(rejection)
                metrics.route_violations += phase == "route"
                metrics.contract_violations += phase == "contract"
        elif "target" in data:
            metrics.route_steps += 1
            completed.add(site_of(data))
        elif "output" in data and phase != "emit":
            metrics.resumed_steps += "resumed" in data
            completed.add(site_of(data))
    metrics.steps_completed = len(completed)
    return metrics


def _add_usage(metrics: RunMetrics, usage: Mapping[str, int | None]) -> None:
    if (tokens := usage.get("input_tokens")) is not None:
        metrics.input_tokens = (metrics.input_tokens or 0) + tokens
    if (tokens := usage.get("output_tokens")) is not None:
        metrics.output_tokens = (metrics.output_tokens or 0) + tokens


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
