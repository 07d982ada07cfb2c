"""What a durable run needs of its store."""

from typing import Any, Protocol

from .calls import AgentTurn, ApprovalRequest, ModelRequest, ToolRequest
from .events import TraceEvent

MISSING: Any = object()
"""No result, where null is one."""


class Journal(Protocol):
    """One attempt at one stored run. Parallel branches use it at the same time.

    Only `commit` waits or writes. The run commits before every call, so all that came before a
    call is stored when it starts.
    """

    def record(self, event: TraceEvent, order: tuple[int, ...]) -> None:
        """Add an event. Sorting an attempt's events by `order` gives program order."""

    def restore(self, site: str) -> Any:
        """The JSON output that an earlier attempt checkpointed here, or MISSING."""

    def checkpoint(self, site: str, output: object) -> None:
        """Keep a step's JSON output. Its calls need no longer be kept."""

    def recall(self, request: ModelRequest | ToolRequest) -> Any:
        """Use up one result that an earlier attempt got for this request, or give MISSING.

        A tool's is JSON. A model's is an `AgentTurn`, with usage only if no event has reported it.
        """

    def begin(self, request: ModelRequest | ToolRequest) -> None:
        """Note that a call starts now."""

    def keep(self, request: ModelRequest | ToolRequest, result: AgentTurn | object) -> None:
        """Keep the result of a call."""

    def forget(self, site: str) -> None:
        """Drop the results kept for a step, so that the next attempt asks afresh."""

    def answer(self, request: ApprovalRequest) -> bool | None:
        """The answer that was recorded for this site, if any."""

    async def commit(self) -> None:
        """Store all that was added, as one transaction."""
