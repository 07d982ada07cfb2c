"""What a run's attempts have left, read from its log."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from sqlite3 import Connection
from typing import Any

from ..core import events as e
from ..core.calls import AgentTurn, ModelRequest
from ..core.event_parsing import parse_event
from ..core.metrics import RunMetrics, count
from ..core.site import Site
from ..tools.calls import ToolRequest, ToolResult
from ..trace import TraceEvent
from . import log
from .log import Item

TIMED = ("event", "begin", "end")
"""The kinds of item that have a time."""


class History:
    def __init__(self) -> None:
        self.commits = 0
        self.attempts: list[list[tuple[list[int], TraceEvent]]] = []
        """The events of each attempt, each after its place in program order."""
        self._times: list[list[int]] = []
        """When each attempt's events happened, and its calls began and ended."""
        self.events: list[e.Event] = []
        """The same events, in the order in which they were logged."""
        self._dropped: dict[tuple[int, ...], int] = {}
        """By the place of some parallel work, the first branch after the one that failed."""
        self.outputs: dict[str, Any] = {}
        self.step_outputs: dict[str, Any] = {}
        self.unfinished: dict[str, _Calls] = {}
        """By site, the calls of each step that has not ended."""
        self.fell_back: dict[str, list[tuple[int, e.FellBack]]] = {}
        """By site, each fallback since the run last failed, with the turn where it took over."""
        self._asked: dict[str, e.ApprovalRequested] = {}
        self.refused: list[e.ApprovalRequested] = []
        """The questions that got a no. A store has no other record of what an approver said."""
        self.tries = _Tries()

    @classmethod
    def load(cls, db: Connection, run: int) -> History:
        history = cls()
        for attempt, items in log.rows(db, run):
            history.commits += 1
            while len(history.attempts) < attempt:
                history.attempts.append([])
                history._times.append([])
            history._times[-1] += _times_of(items)
            for item in items:
                history._add(item)
        return history

    def _add(self, item: Item) -> None:
        match item:
            case "event", _, order, phase, message, data:
                self.attempts[-1].append((order, shown := TraceEvent(phase, message, data)))
                self.events.append(event := parse_event(shown))
                if isinstance(event, e.AgentStarted):
                    self._calls(event.site).is_agent = True
                elif isinstance(event, e.FellBack):
                    turn = calls.turns if (calls := self.unfinished.get(event.site)) else 0
                    self.fell_back.setdefault(event.site, []).append((turn, event))
                elif isinstance(event, e.Failed):
                    self.fell_back.clear()
                elif isinstance(event, e.ApprovalRequested):
                    self._asked[event.site] = event
                elif isinstance(event, e.Produced) and event.output is False:
                    self.refused += filter(None, [self._asked.get(event.site)])
                if calls := self.unfinished.get(event.site):
                    calls.see(event)
            case "begin", _, site, kind, _, *number:
                self._calls(site).in_flight = kind
                self._calls(site).may_have_written |= kind == "tool" and not number  # 1.0's
                if kind == "tool":
                    self.tries.begin(site, *number)
                    self._calls(site).last_number = number[0] if number else 0
            case "end", _, site, *number:
                self.tries.end(site, *number)
            case "step call", site, key, writes:
                self._calls(site).last_call = key
                self._calls(site).numbers[key] = self._calls(site).last_number
                self._calls(site).may_have_written |= writes
            case "kept", site, *_:
                self._calls(site).keep(item)
            case "forget", site:
                self._calls(site).give_up()
            case "output", site, *value:
                self.outputs[site] = value[0] if value else self._last_event.data["output"]
                self.unfinished.pop(site, None)
            case "dropped", [*place, first]:
                self._dropped[(*place,)] = first
            case "result", dict(step_outputs):
                self.step_outputs = step_outputs
            case "result", names:
                # The passes of a loop that was parallel before an upgrade are logged in any order.
                sites = sorted(map(Site, self.outputs), key=attrgetter("passes"))
                last = {site.without_passes: site for site in sites}
                self.step_outputs = {name: self.outputs[last[name]] for name in names}

    @property
    def _last_event(self) -> TraceEvent:
        return self.attempts[-1][-1][1]

    def _calls(self, site: str) -> _Calls:
        return self.unfinished.get(site) or self.unfinished.setdefault(site, _Calls())

    def trace(self) -> list[TraceEvent]:
        """The events of the attempts in turn, each attempt's in program order."""
        return [event for events in self.attempts for _, event in sorted(events, key=itemgetter(0))]

    def result_trace(self) -> list[TraceEvent]:
        """The trace that the last attempt returned, with only the cost of the dropped branches."""
        trace = []
        for order, shown in sorted(self.attempts[-1] if self.attempts else (), key=itemgetter(0)):
            if not (self._dropped and self._is_dropped(order)):
                trace.append(shown)
            elif isinstance(event := parse_event(shown), e.Billed) and event.usage:
                trace.append(e.Unused(event.site, event.usage).render())
        return trace

    def _is_dropped(self, order: list[int]) -> bool:
        return any(
            index >= self._dropped.get((*order[:depth],), math.inf)
            for depth, index in enumerate(order)
        )

    def metrics(
        self, status: str, items: Sequence[Item] = (), events: Sequence[e.Event] = ()
    ) -> RunMetrics:
        """Of all attempts, and of one more whose items and events are given."""
        times = [each for each in (*self._times, _times_of(items)) if each]
        duration = sum(max(each) - min(each) for each in times) / 1000 if times else None
        return count([*self.events, *events], status, duration)


def _times_of(items: Sequence[Item]) -> list[int]:
    return [item[1] for item in items if item[0] in TIMED]


class _Tries:
    """How often each tool call has begun. A call is known by its site and its number."""

    def __init__(self) -> None:
        self._begun: dict[tuple[str, int], int] = {}
        self._lost: dict[tuple[str, int | None], int] = {}
        """The same, for the calls whose last try has not ended."""
        self.cut_off: set[str] = set()
        """The sites where 1.0, which logged no numbers, was in a call. It is the next one there."""

    def lost(self, site: str, number: int) -> int:
        return self._lost.get((site, number), int(site in self.cut_off))

    def begin(self, site: str, number: int | None = None) -> None:
        if number is None:
            self.cut_off.add(site)
            return
        call = site, number
        self._lost[call] = self._begun[call] = self._begun.get(call, int(site in self.cut_off)) + 1
        self.cut_off.discard(site)

    def end(self, site: str, number: int | None = None) -> None:
        self._lost.pop((site, number), None)
        self.cut_off.discard(site)


class _Calls:
    """The results that one step has kept."""

    def __init__(self) -> None:
        self.is_agent = False
        self.in_flight: str | None = None
        self.spent_turns = 0
        self.may_have_written = False
        self.last_call: str | None = None
        """The key of the last call that a `tool` step began."""
        self.last_number = 0
        self.numbers: dict[str | int, int] = {}
        """By key, the number that each of the step's own tool calls last began with."""
        self._turns: list[Item] = []
        self._others: list[Item] = []
        self._turns_seen = 0
        self._unbilled: list[Any] | None = None

    @property
    def turns(self) -> int:
        """How many an agent has taken. Any other step has none."""
        return len(self._turns)

    @property
    def must_go_on(self) -> bool:
        """Whether starting the step anew could repeat a write."""
        return self.may_have_written or bool(self._turns)

    def see(self, event: e.Event) -> None:
        self.in_flight = None
        if isinstance(event, e.AgentStarted):
            self._turns_seen = 0
        elif isinstance(event, e.AgentReplied):
            self._turns_seen = event.turn + 1
        # Tokens count once: with a replay only if no event has reported them.
        if self._unbilled and isinstance(event, e.Billed) and event.usage:
            self._unbilled[2], self._unbilled = None, None

    def keep(self, item: Item) -> None:
        key, result = item[2], item[3]
        # Only a model's replies came over from 0.14, and they follow the whole trace.
        is_reply = (self.in_flight != "tool" and not item[4:]) or isinstance(key, int)
        if not (is_reply and self.is_agent):
            self._others.append(item)
        else:
            if not isinstance(key, int):  # Version 1.0 kept a digest, so the trace tells the turn.
                key = self._turns_seen if self.in_flight else len(self._turns)
            if key == 0 and self.spent_turns:  # It also started a failed conversation again.
                self.spent_turns, self._others = 0, []
            self._turns[key:] = [item]
        if self.in_flight == "model":
            self._unbilled = result
        self.in_flight = None

    def give_up(self) -> None:
        if self.is_agent:
            self.spent_turns = len(self._turns)
        else:
            self._others.clear()

    def recall(self, request: ModelRequest | ToolRequest) -> AgentTurn | ToolResult | None:
        key = log.key(request)
        if isinstance(key, int):
            found = self._turns[key] if key < len(self._turns) else None
        elif found := next((item for item in self._others if item[2] == key), None):
            self._others.remove(found)
        if not found:
            return None
        if isinstance(request, ToolRequest):
            return ToolResult(found[3], found[4] if found[4:] else None)
        return log.turn_from_list(found[3])
