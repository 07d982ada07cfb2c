"""What one attempt adds to a run's log, and what it takes from the earlier ones."""

from collections.abc import Callable, Collection
from dataclasses import replace
from time import time_ns
from typing import Any

from ..core import events as e
from ..core.calls import AgentTurn, ModelRequest, Question
from ..core.journal import MISSING
from ..core.metrics import RunMetrics
from ..tools.calls import ToolRequest, ToolResult
from . import approvals, log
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
        self.writing_tools: Collection[str] = ()
        self.link: Callable[[Any], Any] | None = None
        """Gives stored JSON its files back. It is set only for a workflow that may have files."""
        self.answers: dict[str, Any] = {}
        """By the identity of their questions."""
        self.items: list[Item] = []
        self.writes: list[ToolRequest] = []
        """Each call of a writing tool: once when it has begun, and again when it has ended."""
        self._events: list[e.Event] = []
        """Those of `items`, so that metrics need not parse what was just rendered."""
        self._held: list[tuple[e.Event, tuple[int, ...], int]] = []
        self._dropped: list[Item] = []
        self._logged: set[tuple[object, ...]] = set()
        self._working: set[str] = set()
        """The sites that have made a call in this attempt."""

    def continue_from(self, history: History) -> None:
        self.history = history
        self._logged = {_sameness(event) for event in history.events}

    def log_all(self) -> None:
        """Hold nothing back, since under a new definition an event may say something new."""
        self._logged.clear()

    def linked(self, stored: Any) -> Any:
        return self.link(stored) if self.link else stored

    def record(self, event: e.Event, order: tuple[int, ...]) -> None:
        if self._logged and self._is_repeat(event):
            self._held.append((event, order, time_ns()))
        else:
            self._add(event, order, time_ns())

    def _add(self, event: e.Event, order: tuple[int, ...], time: int) -> None:
        shown = event.render()
        self.items.append(("event", time // 1000, order, shown.phase, shown.message, shown.data))
        self._events.append(event)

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

    def drop(self, order: tuple[int, ...]) -> None:
        self._dropped.append(("dropped", order))

    def finish(self, steps: Collection[str]) -> None:
        """Note that the run has completed, with the outputs of these steps."""
        for held in self._held:
            self._add(*held)
        self.items += *self._dropped, ("result", [*steps])

    def metrics(self, status: str) -> RunMetrics:
        return self.history.metrics(status, self.items, self._events)

    def restore(self, site: str) -> Any:
        saved = self.history.outputs.get(site, MISSING)
        return self.link(saved) if self.link else saved

    def checkpoint(self, site: str, output: object) -> None:
        self.items.append(("output", str(site), output))

    def recall(self, request: ModelRequest | ToolRequest) -> Any:
        calls = self.history.unfinished.get(request.site)
        kept = calls and calls.recall(request)
        if self.link and isinstance(kept, ToolResult):
            return kept._replace(value=self.link(kept.value))
        return kept

    def begin(self, request: ModelRequest | ToolRequest) -> None:
        time, site = time_ns() // 1000, str(request.site)
        self._working.add(site)
        if isinstance(request, ModelRequest):
            self.items.append(("begin", time, site, "model", request.model))
            return
        writes = request.tool in self.writing_tools
        self.history.tries.begin(site, request.number)
        self.items.append(("begin", time, site, "tool", request.tool, request.number))
        if not request.for_model:
            self.items.append(("step call", site, log.key(request), writes))
        if writes:
            self.writes.append(request)

    def keep(self, request: ModelRequest | ToolRequest, result: AgentTurn | ToolResult) -> None:
        """The end and the result are added at once, so that no commit has only one of them."""
        time, site = time_ns() // 1000, str(request.site)
        if isinstance(request, ModelRequest):
            self.items += ("end", time, site), ("kept", site, request, result)
            return
        self.history.tries.end(site, request.number)
        self.items += ("end", time, site, request.number), ("kept", site, request, result)
        if request.tool in self.writing_tools:
            self.writes.append(request)

    def as_begun(self, request: ToolRequest) -> ToolRequest:
        calls = self.history.unfinished.get(request.site)
        if calls and calls.numbers and not request.for_model:
            number = calls.numbers.get(log.key(request))
            if number is not None and self.history.tries.lost(request.site, number):
                return replace(request, number=number)
        return request

    def lost_tries(self, request: ToolRequest) -> int:
        return self.history.tries.lost(request.site, request.number)

    def answer(self, request: Question) -> Any:
        return self.answers.get(approvals.identity(request), MISSING)

    def give_up(self, site: str) -> None:
        self.items.append(("forget", str(site)))

    def spent_turns(self, site: str) -> int:
        calls = self.history.unfinished.get(site)
        return calls.spent_turns if calls else 0

    def fell_back(self, request: ModelRequest, turn: int) -> e.FellBack | None:
        for first_turn, event in self.history.fell_back.get(request.site, ()):
            if first_turn <= turn and event.left < request.fallbacks:
                return event
        return None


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
