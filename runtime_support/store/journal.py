"""What one attempt adds to a run's log, and what it takes from the earlier ones."""

from time import time_ns
from typing import Any

from ..core import events as e
from ..core.calls import AgentTurn, ModelRequest, Question
from ..core.journal import MISSING
from ..core.metrics import RunMetrics
from ..tools.calls import ToolRequest, ToolResult
from . import log
from .history import History
from .log import Item


class LogJournal:
    """All of `Journal` that does no I/O. Branches add items from any thread.

    A resumed run goes through its finished steps again, with an event for each. Those that the
    log has already are held back, so that many resumes do not make it grow. They are written if
    the attempt completes, since its trace is then the run's result.
    """

    def __init__(self) -> None:
        self.history = History()
        self.items: list[Item] = []
        self._events: dict[int, e.Event] = {}
        """By the id of its item, so that metrics need not parse what was just rendered."""
        self._held: list[Item] = []
        self._logged: set[tuple[object, ...]] = set()
        self._working: set[str] = set()
        """The sites that have made a call in this attempt."""

    def continue_from(self, history: History) -> None:
        self.history = history
        self._logged = {_sameness(event) for event in history.events}

    def log_all(self) -> None:
        """Hold nothing back, since under a new definition an event may say something new."""
        self._logged.clear()

    def record(self, event: e.Event, order: tuple[int, ...]) -> None:
        shown = event.render()
        item = "event", time_ns() // 1000, order, shown.phase, shown.message, shown.data
        self._events[id(item)] = event
        (self._held if self._logged and self._is_repeat(event) else self.items).append(item)

    def _is_repeat(self, event: e.Event) -> bool:
        match event:
            case e.AgentReplied():  # With usage, it was kept and never traced.
                return event.replayed and not event.usage
            case e.ModelCalled() | e.ToolCalled():
                return event.replayed
            case e.FellBack(cause="resumed"):
                return True
            case e.Failed():
                return False
        return event.site not in self._working and _sameness(event) in self._logged

    def finish(self, step_outputs: object) -> None:
        self.items += *self._held, ("result", step_outputs)

    def metrics(self, status: str) -> RunMetrics:
        events = [self._events[id(item)] for item in self.items if item[0] == "event"]
        return self.history.metrics(status, self.items, events)

    def restore(self, site: str) -> Any:
        return self.history.outputs.get(site, MISSING)

    def checkpoint(self, site: str, output: object) -> None:
        self.items.append(("output", str(site), output))

    def recall(self, request: ModelRequest | ToolRequest) -> Any:
        calls = self.history.unfinished.get(request.site)
        return calls and calls.recall(request)

    def begin(self, request: ModelRequest | ToolRequest) -> None:
        self._working.add(site := str(request.site))
        if isinstance(request, ToolRequest):
            self.items.append(
                ("begin", time_ns() // 1000, site, "tool", request.tool, request.number)
            )
            self.history.tries.begin(site, request.number)
        else:
            self.items.append(("begin", time_ns() // 1000, site, "model", request.model))

    def keep(self, request: ModelRequest | ToolRequest, result: AgentTurn | ToolResult) -> None:
        site = str(request.site)
        number = (request.number,) if isinstance(request, ToolRequest) else ()
        if number:
            self.history.tries.end(site, *number)
        self.items += ("end", time_ns() // 1000, site, *number), ("kept", site, request, result)

    def lost_tries(self, request: ToolRequest) -> int:
        return self.history.tries.lost.get((request.site, request.number), 0)

    def answer(self, request: Question) -> Any:
        """A log has no answers. A store keeps them in a table."""
        return MISSING

    def give_up(self, site: str) -> None:
        self.items.append(("forget", str(site)))

    def spent_turns(self, site: str) -> int:
        calls = self.history.unfinished.get(site)
        return calls.spent_turns if calls else 0

    def fallbacks_left(self, site: str) -> int | None:
        return self.history.fallbacks_left.get(site)


def as_stored(items: list[Item]) -> list[Item]:
    """Items as they are written. A result is left out if its step has ended already."""
    ended = {item[1] for item in items if item[0] == "output"}
    return [
        log.kept(item[2], item[3]) if item[0] == "kept" else item
        for item in items
        if item[0] != "kept" or item[1] not in ended
    ]


def _sameness(event: e.Event) -> tuple[object, ...]:
    """What two attempts' events have in common if they tell of the same thing."""
    match event:
        case e.Rejected():
            return e.Rejected, event.site, event.attempt
        case e.RouteChose():
            return e.RouteChose, event.site, event.resumed
        case e.ApprovalRequested():
            return e.ApprovalRequested, event.site, event.question, log.canonical(event.details)
        case e.ToolDenied():
            return e.ToolDenied, event.site, event.tool, log.canonical(event.arguments)
    return type(event), event.site
