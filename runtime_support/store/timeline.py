"""When each call of a run started and ended, as a fold over its log."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ..events import Usage
from ..metrics import site_of
from .log import Item, iso, now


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
    for attempt, items in rows:
        for item in items:
            if item[0] in ("event", "begin", "end"):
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
        self._open: dict[str, Bar] = {}
        self._asked: dict[str, Bar] = {}
        """By site, the last model call or approval."""

    def advance(self, time: int) -> None:
        self.timeline.duration_ms = max(self.timeline.duration_ms, (time - self._origin) / 1000)

    def end_attempt(self, state: str) -> None:
        while self._open:
            self._close(next(iter(self._open)), state)
        self._asked.clear()

    def add(self, attempt: int, item: Item) -> None:
        kind, time = item[0], item[1]
        if attempt != self._attempt:
            self.end_attempt("interrupted")
            self._attempt = attempt
            self._origin = time - round(self.timeline.duration_ms * 1000)
            self.timeline.attempts.append(iso(time))
        self.advance(time)
        if kind == "begin":
            self._open[item[2]] = self._bar(item[2], item[3], item[4], "running")
        elif kind == "end":
            self._close(item[2], "done")
        else:
            self._event(*item[3:])

    def _event(self, phase: str, message: str, data: dict[str, Any]) -> None:
        site = site_of(data)
        if phase == "error":
            self._close(site, "failed", message)
        elif phase == "approval":
            self._bar(site, "approval", "", "waiting").detail = data["question"]
        elif phase == "denial":
            self._bar(site, "tool", data["tool"], "denied")
        elif data.get("replayed"):
            kind = "tool" if "tool" in data else "model"
            self._bar(site, kind, data.get(kind, ""), "replayed")
        elif "output" in data and data.get("resumed"):
            self._bar(site, "step", "", "resumed")
        if not (asked := self._asked.get(site)):
            return
        asked.usage = data.get("usage", asked.usage)
        if "response" in data:
            asked.state = "rejected" if asked.state == "done" else asked.state
            asked.detail = "; ".join(data.get("violations", ["reply is not one of the labels"]))
        elif asked.kind == "approval" and "output" in data:
            asked.state = "done" if data["output"] else "rejected"
            asked.end_ms = self.timeline.duration_ms

    def _bar(self, site: str, kind: str, name: str, state: str) -> Bar:
        at = self.timeline.duration_ms
        bar = Bar(site, kind, name, self._attempt, at, at, state)
        self.timeline.bars.append(bar)
        if kind != "tool":
            self._asked[site] = bar
        return bar

    def _close(self, site: str, state: str, detail: str = "") -> None:
        if bar := self._open.pop(site, None):
            bar.end_ms, bar.state, bar.detail = self.timeline.duration_ms, state, detail
