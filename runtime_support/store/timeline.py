"""When each call of a run started and ended, and how far each step got, worked out from its log."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any, NamedTuple

from ..core import events as e
from ..core.event_parsing import parse_event
from ..core.site import Site
from ..trace import TraceEvent, Usage
from .history import TIMED
from .log import Item, iso, now
from .records import ApprovalRecord, RunRecord


@dataclass
class Bar:
    """One call, or something that stood for one.

    Times are milliseconds of running time: each attempt starts where the last one ended.
    """

    site: str
    kind: str
    """`model`, `tool`, `approval`, or `step` for a whole step that came from its checkpoint."""
    name: str
    """The model or the tool."""
    attempt: int
    start_ms: float
    end_ms: float
    state: str
    """`done`, `rejected`, `denied`, `failed`, `interrupted`, `running`, `waiting`, `replayed` or
    `resumed`."""
    detail: str = ""
    """Why it was rejected or failed, or the question of an approval."""
    usage: Usage | None = None
    event: int | None = None
    """The number of the entry that tells how it ended, or else how it began."""


class Entry(NamedTuple):
    """An event of the trace. Its number never changes, though later events may come before it."""

    number: int
    attempt: int
    site: Site
    event: TraceEvent


class Progress(NamedTuple):
    """How far a step has got at one site."""

    state: str
    """`running`, `interrupted`, `waiting`, `done`, `failed`, or `caught` for a caught failure."""
    event: int | None
    """The number of its latest entry."""
    label: str | None = None
    """What a route chose."""


@dataclass
class Timeline:
    bars: list[Bar] = field(default_factory=list)
    """In the order in which they started."""
    attempts: list[str] = field(default_factory=list)
    """When each attempt started, in ISO 8601."""
    duration_ms: float = 0
    entries: list[Entry] = field(default_factory=list, repr=False)
    """The events of every attempt in turn, each attempt's in program order."""
    steps: dict[Site, Progress] = field(default_factory=dict, repr=False)

    def to_dict(self) -> dict[str, Any]:
        bars = [*map(asdict, self.bars)]
        return {"bars": bars, "attempts": self.attempts, "duration_ms": self.duration_ms}

    def add_answers(self, run: RunRecord, answers: Mapping[str, ApprovalRecord]) -> None:
        """Give each question its true state: the log has an answer only once the run goes on."""

        def state_of(site: str) -> str:
            if site in answers:
                return "answered"
            return "waiting" if site in run.waiting or run.status == "running" else "unanswered"

        for site, step in self.steps.items():
            if step.state == "waiting":
                self.steps[site] = step._replace(state=state_of(site))
        for bar in {bar.site: bar for bar in self.bars if bar.kind == "approval"}.values():
            if (answer := answers.get(bar.site)) and answer.is_approval:
                bar.state = "approved" if answer.approved else "rejected"
            elif answer or bar.state == "done":
                bar.state = "answered"
            elif bar.state == "waiting":
                bar.state = state_of(bar.site)


def from_log(rows: Iterable[tuple[int, list[Item]]], *, live: bool) -> Timeline:
    """`live` says that the last attempt is still going."""
    builder, numbers = _Builder(), count(1)
    timed = [
        (attempt, item, next(numbers) if item[0] == "event" else 0)
        for attempt, items in rows
        for item in items
        if item[0] in TIMED
    ]
    for each in sorted(timed, key=lambda each: (each[0], each[1][1])):
        builder.add(*each)
    if live and builder.timeline.attempts:
        builder.advance(now())
    builder.end_attempt("running" if live else "interrupted")
    order = {number: (attempt, item[2], number) for attempt, item, number in timed if number}
    builder.timeline.entries.sort(key=lambda entry: order[entry.number])
    return builder.timeline


def _state_after(event: e.Event) -> str:
    match event:
        case e.Produced() | e.Resumed() | e.RouteChose() | e.AgentFinished() | e.Emitted():
            return "done"
        case e.Failed():
            return "failed"
        case e.FailureCaught():
            return "caught"
        case e.ApprovalRequested():
            return "waiting"
    return "running"


class _Builder:
    def __init__(self) -> None:
        self.timeline = Timeline()
        self._attempt = 0
        self._origin = 0
        self._open: dict[tuple[Any, ...], Bar] = {}
        """By site, and for a tool by the number of the call too."""
        self._asked: dict[str, Bar] = {}
        """By site, the last model call or approval."""
        self._untraced: dict[tuple[str, str], list[Bar]] = {}
        """By site and tool, the calls whose event has not come yet."""
        self._event: int | None = None
        """The number of the event that is being added."""

    def advance(self, time: int) -> None:
        self.timeline.duration_ms = max(self.timeline.duration_ms, (time - self._origin) / 1000)

    def end_attempt(self, state: str) -> None:
        self._event = None
        while self._open:
            self._close(next(iter(self._open)), state)
        self._asked = {site: bar for site, bar in self._asked.items() if bar.kind == "approval"}
        self._untraced.clear()
        for site, step in self.timeline.steps.items():
            if step.state == "running":
                self.timeline.steps[site] = step._replace(state=state)

    def add(self, attempt: int, item: Item, number: int) -> None:
        kind, time = item[0], item[1]
        if attempt != self._attempt:
            self.end_attempt("interrupted")
            self._attempt = attempt
            self._origin = time - round(self.timeline.duration_ms * 1000)
            self.timeline.attempts.append(iso(time))
        self.advance(time)
        self._event = number or None
        if kind == "begin":
            self._begin(Site(item[2]), *item[3:])
        elif kind == "end":
            self._close((*item[2:],), "done")
        else:
            event = parse_event(shown := TraceEvent(*item[3:]))
            self.timeline.entries.append(Entry(number, attempt, event.site, shown))
            self._follow(event)
            self._draw(event)

    def _begin(self, site: Site, kind: str, name: str, *call: int) -> None:
        bar = self._open[site, *call] = self._bar(site, kind, name, "running")
        if step := self.timeline.steps.get(site):
            bar.event = step.event
        self.timeline.steps[site] = Progress("running", bar.event)
        if kind == "tool":
            self._untraced.setdefault((site, name), []).append(bar)

    def _follow(self, event: e.Event) -> None:
        if isinstance(event, e.ContextSet | e.Unused | e.LoopStopped):
            return
        steps, state = self.timeline.steps, _state_after(event)
        label = steps[event.site].label if event.site in steps else None
        label = event.label if isinstance(event, e.RouteChose) else label
        steps[event.site] = Progress(state, self._event, label)

    def _draw(self, event: e.Event) -> None:
        site = event.site
        asked = self._asked.get(site)
        match event:
            case e.Failed() | e.FailureCaught():
                for call in [call for call in self._open if call[0] == site]:
                    self._close(call, "failed", event.message)
            case e.FellBack():
                self._close((site,), "failed", event.reason)
            case e.ApprovalRequested():
                # Each attempt asks again, and it is still the one question.
                if not (asked and asked.kind == "approval" and asked.detail == event.question):
                    self._bar(site, "approval", "", "waiting").detail = event.question
            case e.ToolDenied():
                self._bar(site, "tool", event.tool, "denied")
            case e.ToolCalled(replayed=True):
                self._bar(site, "tool", event.tool, "replayed")
            case e.ToolCalled() if calls := self._untraced.get((site, event.tool)):
                bar = calls.pop(0)
                bar.event = self._event
                if event.result.failed:
                    bar.state, bar.detail = "failed", str(event.result.value)
            case e.ModelCalled(replayed=True):
                self._bar(site, "model", event.model, "replayed")
            case e.AgentReplied(replayed=True):
                self._bar(site, "model", "", "replayed")
            case e.Resumed():
                self._bar(site, "step", "", "resumed")
        if isinstance(event, e.Billed) and (asked := self._asked.get(site)):
            self._answer(asked, event)

    def _answer(self, asked: Bar, event: e.Billed) -> None:
        asked.usage = event.usage or asked.usage
        if isinstance(event, e.Rejected):
            asked.state = "rejected" if asked.state == "done" else asked.state
            asked.detail = "; ".join(event.violations) or "reply is not one of the labels"
        elif isinstance(event, e.Produced) and asked.state == "waiting":
            asked.state = "rejected" if event.output is False else "done"
            asked.end_ms = self.timeline.duration_ms
        elif asked.state != "done" or isinstance(event, e.Failed | e.FailureCaught | e.FellBack):
            return
        asked.event = self._event

    def _bar(self, site: str, kind: str, name: str, state: str) -> Bar:
        at = self.timeline.duration_ms
        bar = Bar(str(site), kind, name, self._attempt, at, at, state, event=self._event)
        self.timeline.bars.append(bar)
        if kind != "tool":
            self._asked[site] = bar
        return bar

    def _close(self, call: tuple[Any, ...], state: str, detail: str = "") -> None:
        if bar := self._open.pop(call, None):
            bar.end_ms, bar.state, bar.detail = self.timeline.duration_ms, state, detail
            bar.event = self._event or bar.event
