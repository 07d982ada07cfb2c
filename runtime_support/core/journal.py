"""What a durable run needs of its store."""

from typing import Any, Protocol

from ..tools.calls import ToolRequest, ToolResult
from .calls import AgentTurn, ModelRequest, Question
from .events import Event, FellBack

MISSING: Any = object()
"""No result, where null is one."""


class FellBackEarlier(Exception):
    """A model has no more kept replies, and an earlier attempt went on to its fallback.

    Its replies are replayed first so that the step's `check` calls keep their numbers and
    their results.
    """

    def __init__(self, event: FellBack) -> None:
        self.event = event


class Journal(Protocol):
    """One attempt at one stored run. Parallel branches use it at the same time.

    Only `commit` waits or writes. The run commits before every call, so all that came before a
    call is stored when it starts.
    """

    def record(self, event: Event, order: tuple[int, ...]) -> None:
        """Add an event. Sorting an attempt's events by `order` gives program order."""

    def drop(self, order: tuple[int, ...]) -> None:
        """Note that the trace leaves out the branch with this `order`, and its later siblings."""

    def restore(self, site: str) -> Any:
        """The JSON output that an earlier attempt checkpointed here, or MISSING."""

    def checkpoint(self, site: str, output: object) -> None:
        """Keep a step's JSON output. Its calls need no longer be kept."""

    def recall(self, request: ModelRequest | ToolRequest) -> Any:
        """The `AgentTurn` or `ToolResult` that an earlier attempt got for this call, or None.

        A turn has its usage only if no event has reported it.
        """

    def begin(self, request: ModelRequest | ToolRequest) -> None:
        """Note that a call starts now."""

    def keep(self, request: ModelRequest | ToolRequest, result: AgentTurn | ToolResult) -> None:
        """Keep the result of a call."""

    def as_begun(self, request: ToolRequest) -> ToolRequest:
        """A step's own call, under its old number if the same call was cut off.

        The numbers differ where a replaced model needed another count of checks to get here.
        """

    def lost_tries(self, request: ToolRequest) -> int:
        """How often this call has begun, in any attempt, if the last time left no result."""

    def give_up(self, site: str) -> None:
        """Note that a step's replies failed the run, so that the next attempt asks for more.

        An agent's conversation is kept, with its turns spent. Any other step starts afresh.
        """

    def spent_turns(self, site: str) -> int:
        """How many turns an agent had taken when it last gave up."""

    def fell_back(self, request: ModelRequest, turn: int) -> FellBack | None:
        """How an interrupted step had left this request's model by this turn, if it had.

        Only an agent has turns after 0.
        """

    def answer(self, request: Question) -> Any:
        """The answer that was recorded for this question, or MISSING."""

    async def commit(self) -> None:
        """Store all that was added, as one transaction."""
