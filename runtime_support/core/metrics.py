"""Metrics: the counts of what runs did, worked out from their events."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ..prices import rounded
from ..trace import TraceEvent, Usage
from . import events as e
from .event_parsing import parse_event
from .site import EMIT, Site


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
    caught_failures: int = 0
    status: str | None = None
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    reasoning_tokens: int | None = None
    known_cost_usd: float | None = None
    """The cost of the calls that have a price."""
    unpriced_calls: int = field(default=0, compare=False)
    """Those with no known price or no usage. A store leaves out the calls of a dry run."""
    cost_usd_by_step: dict[str, float | None] = field(default_factory=dict)
    """A step of a called workflow is `caller/step`. The passes of a loop count together."""

    @property
    def cost_usd(self) -> float | None:
        return None if self.unpriced_calls else self.known_cost_usd

    @property
    def ok(self) -> bool:
        return self.status == "completed"

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None and self.output_tokens is None:
            return None
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        observed = ("duration_ms", *TOKENS, "total_tokens", "cost_usd", "cost_usd_by_step")
        counts = {name: getattr(self, name) for name in (*COUNTS, "status")}
        if not self.caught_failures:  # The other keys are those of every release.
            del counts["caught_failures"]
        return {
            "deterministic": counts,
            "observational": {name: getattr(self, name) for name in observed},
        }


COUNTS = tuple(each.name for each in fields(RunMetrics) if each.default == 0 and each.compare)
TOKENS = tuple(each.name for each in fields(RunMetrics) if each.name.endswith("_tokens"))


def compute_metrics(
    trace: Iterable[TraceEvent], *, status: str | None = None, duration_ms: float | None = None
) -> RunMetrics:
    """Count what a trace shows. It may span several attempts: what was replayed counts once."""
    return count(map(parse_event, trace), status, duration_ms)


def count(events: Iterable[e.Event], status: str | None, duration_ms: float | None) -> RunMetrics:
    metrics = RunMetrics(status=status, duration_ms=duration_ms)
    completed: set[Site] = set()
    resumed: set[Site] = set()
    replaying: set[str] = set()
    agents: set[str] = set()
    routes: set[str] = set()
    context: set[str] = set()
    rejections: set[tuple[str, int]] = set()
    asked: dict[str, Site] = {}
    """By the site whose event will report a reply, the site that has asked for it."""
    for event in events:
        if isinstance(event, e.Billed):
            _count_reply(metrics, event, asked)
        match event:  # The commonest come first.
            case e.ModelCalled():
                site = event.site
                reporter = (site.caller or EMIT) if site.endswith(EMIT) else site
                if event.replayed:
                    asked.pop(reporter, None)
                    replaying.add(site)
                else:
                    asked[reporter] = site
                    replaying.discard(site)
                    metrics.model_calls += 1
            case e.Produced() | e.AgentFinished():
                completed.add(event.site)
            case e.TermEvaluated() | e.Emitted():
                pass
            case e.AgentReplied(replayed=True):
                replaying.add(event.site)
            case e.AgentReplied():
                replaying.discard(event.site)
                metrics.model_calls += 1
                metrics.agent_turns += 1
            case e.Resumed():
                completed.add(event.site)
                resumed.add(event.site)
            case e.RouteChose():
                routes.add(event.site)
                completed.add(event.site)
            case e.ContextSet():
                context.add(event.name)
            case e.AgentStarted():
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
            case e.Failed(error="LLMError"):  # Nor has an agent's call that fails.
                metrics.model_calls += event.site in agents
            case e.Failed(error="BudgetError"):  # What was asked and not answered was not sent.
                metrics.model_calls -= len(asked)
                asked.clear()
            case e.FailureCaught(replayed=False):
                metrics.caught_failures += 1
                metrics.model_calls += event.kind == "model" and event.site in agents
                metrics.tool_calls += event.kind == "tool"
                metrics.tool_errors += event.kind == "tool"
            case e.Rejected(site=site, attempt=attempt):
                if site not in replaying or (site, attempt) not in rejections:
                    rejections.add((site, attempt))
                    metrics.route_violations += event.labels is not None
                    metrics.contract_violations += event.labels is None
    metrics.context_vars = len(context)
    metrics.agent_steps, metrics.route_steps = len(agents), len(routes)
    of_calls = {site for site in completed if site.is_of_call}
    metrics.steps_completed, metrics.resumed_steps = (
        len(completed - of_calls),
        len(resumed - of_calls),
    )
    return metrics


def usages(events: Iterable[e.Event]) -> list[Usage]:
    """The usage record of each call that was billed."""
    return [event.usage for event in events if isinstance(event, e.Billed) and event.usage]


_AFTER_A_REPLY = e.Produced, e.Rejected, e.RouteChose, e.Emitted


def _count_reply(metrics: RunMetrics, event: e.Billed, asked: dict[str, Site]) -> None:
    """A reply with no usage has an unknown cost. A failure with none was not billed."""
    if isinstance(event, e.Failed) and event.error == "BudgetError":
        return
    asker = asked.pop(event.site, None)
    if event.usage:
        _add_usage(metrics, asker or event.site, event.usage)
    elif isinstance(event, e.AgentReplied):
        metrics.unpriced_calls += not event.replayed
    elif asker and isinstance(event, _AFTER_A_REPLY):
        metrics.unpriced_calls += 1


def _add_usage(metrics: RunMetrics, site: Site, usage: Usage) -> None:
    for name in TOKENS:
        if (tokens := usage.get(name)) is not None:
            setattr(metrics, name, (getattr(metrics, name) or 0) + tokens)
    cost, step = usage.get("cost_usd"), site.without_passes
    if cost is None:
        metrics.unpriced_calls += 1
    else:
        metrics.known_cost_usd = rounded((metrics.known_cost_usd or 0.0) + cost)
    so_far = metrics.cost_usd_by_step.get(step, 0.0)
    metrics.cost_usd_by_step[step] = (
        None if cost is None or so_far is None else rounded(so_far + cost)
    )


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
    cost_usd: float | None = None
    known_cost_usd: float | None = None
    unpriced_calls: int = 0
    by_program: dict[str, dict[str, Any]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


SUMMED = ("model_calls", "tool_calls", "tool_errors", "denials")
COST_SUMS = ("priced_runs", "nanodollars", "unpriced_calls")

Tally = tuple[str, str, Mapping[str, int]]
"""A program, a status, and sums over such runs: `runs`, `timed`, `duration_us`, SUMMED, COST_SUMS.

They are whole numbers, so the order of adding them makes no difference.
"""


def microseconds(duration_ms: float | None) -> int | None:
    return None if duration_ms is None else round(duration_ms * 1000)


def nanodollars(dollars: float | None) -> int | None:
    return None if dollars is None else round(dollars * 1e9)


def tally(program: str, metrics: RunMetrics) -> Tally:
    duration = microseconds(metrics.duration_ms)
    sums = {"runs": 1, "timed": int(duration is not None), "duration_us": duration or 0}
    sums |= {name: getattr(metrics, name) for name in SUMMED}
    cost = nanodollars(metrics.known_cost_usd)
    sums |= zip(COST_SUMS, (int(cost is not None), cost or 0, metrics.unpriced_calls), strict=True)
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
        cost_usd=overall["cost_usd"],
        known_cost_usd=_known_cost(whole),
        unpriced_calls=whole["unpriced_calls"],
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
        "cost_usd": None if sums["unpriced_calls"] else _known_cost(sums),
    }


def _known_cost(sums: Counter[str]) -> float | None:
    return sums["nanodollars"] / 1e9 if sums["priced_runs"] else None
