"""When each call of a run started and ended, worked out from its log."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ..core import events as e
from ..trace import TraceEvent, Usage
from .log import Item, iso, now

_TIMED = ("event", "begin", "end")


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


@dataclass
class Timeline:
    bars: list[Bar] = field(default_factory=list)
    """In the order in which they started."""
    attempts: list[str] = field(default_factory=list)
    """When each attempt started, in ISO 8601."""
    duration_ms: float = 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def fold(rows: Iterable[tuple[int, list[Item]]], *, live: bool) -> Timeline:
    """`live` says that the last attempt is still going."""
    builder = _Builder()
    timed = [(n, item) for n, items in rows for item in items if item[0] in _TIMED]
    for attempt, item in sorted(timed, key=lambda pair: (pair[0], pair[1][1])):
        builder.add(attempt, item)
    if live and builder.timeline.attempts:
        builder.advance(now())
    builder.end_attempt("running" if live else "interrupted")
    return builder.timeline


class _Builder:
    def __init__(self) -> None:
        self.timeline = Timeline()
        self._attempt = 0
        self._origin = 0
        self._open: dict[tuple[Any, ...], Bar] = {}
        """By site, and for a tool by the number of the call too."""
        self._asked: dict[str, Bar] = {}
        """By site, the last model call or approval."""

    def advance(self, time: int) -> None:
        self.timeline.duration_ms = max(self.timeline.duration_ms, (time - self._origin) / 1000)

    def end_attempt(self, state: str) -> None:
        while self._open:
            self._close(next(iter(self._open)), state)
        self._asked = {site: bar for site, bar in self._asked.items() if bar.kind == "approval"}

    def add(self, attempt: int, item: Item) -> None:
        kind, time = item[0], item[1]
        if attempt != self._attempt:
            self.end_attempt("interrupted")
            self._attempt = attempt
            self._origin = time - round(self.timeline.duration_ms * 1000)
            self.timeline.attempts.append(iso(time))
        self.advance(time)
        if kind == "begin":
            self._open[item[2], *item[5:]] = self._bar(item[2], item[3], item[4], "running")
        elif kind == "end":
            self._close((*item[2:],), "done")
        else:
            self._event(e.parse_event(TraceEvent(*item[3:])))

    def _event(self, event: e.Event) -> None:
        site = event.site
        match event:
            case e.Failed() | e.FailureCaught():
                for call in [call for call in self._open if call[0] == site]:
                    self._close(call, "failed", event.message)
            case e.FellBack():
                self._close((site,), "failed", event.reason)
            case e.ApprovalRequested():
                self._bar(site, "approval", "", "waiting").detail = event.question
            case e.ToolDenied():
                self._bar(site, "tool", event.tool, "denied")
            case e.ToolCalled(replayed=True):
                self._bar(site, "tool", event.tool, "replayed")
            case e.ModelCalled(replayed=True):
                self._bar(site, "model", event.model, "replayed")
            case e.AgentReplied(replayed=True):
                self._bar(site, "model", "", "replayed")
            case e.Resumed():
                self._bar(site, "step", "", "resumed")
        if not (isinstance(event, e.Billed) and (asked := self._asked.get(site))):
            return
        asked.usage = event.usage or asked.usage
        if isinstance(event, e.Rejected):
            asked.state = "rejected" if asked.state == "done" else asked.state
            asked.detail = "; ".join(event.violations) or "reply is not one of the labels"
        elif isinstance(event, e.Produced) and asked.kind == "approval":
            asked.state = "done" if event.output else "rejected"
            asked.end_ms = self.timeline.duration_ms

    def _bar(self, site: str, kind: str, name: str, state: str) -> Bar:
        at = self.timeline.duration_ms
        bar = Bar(str(site), kind, name, self._attempt, at, at, state)
        self.timeline.bars.append(bar)
        if kind != "tool":
            self._asked[site] = bar
        return bar

    def _close(self, call: tuple[Any, ...], state: str, detail: str = "") -> None:
        if bar := self._open.pop(call, None):
            bar.end_ms, bar.state, bar.detail = self.timeline.duration_ms, state, detail
