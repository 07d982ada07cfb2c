"""Keeping a run inside the server's limits, where passing one means termination or a retry loop.

`ServerLimits` counts for itself, and asks the server nothing, so a replay decides as the run did.
"""

import asyncio
import threading
import time

from temporalio import workflow

from ..errors import LimitError
from ..limits import (
    MAX_TEMPORAL_COMPUTE_SECONDS,
    MAX_TEMPORAL_HISTORY_BYTES,
    MAX_TEMPORAL_HISTORY_EVENTS,
    MAX_TEMPORAL_TASK_BYTES,
)

_EVENTS_PER_EXCHANGE = 6
"""At most three of its own, and three for the workflow task that takes its result."""
_BYTES_PER_EXCHANGE = 1_000


class Overrun(LimitError):
    """The run computed for so long that the SDK would take it for a deadlock, and retry it."""


class Stopwatch:
    """Times the loops of one workflow task, by its thread's processor time.

    A pass can cost a microsecond or a second, so no count of passes would do. A replay cannot
    repeat a measurement: it is not timed, and an overrun must end the run within its own task.
    """

    def __init__(self) -> None:
        self._task: object = None
        self._started = 0.0

    def reset(self) -> None:
        self._task = None

    def overrun(self) -> Overrun | None:
        task = workflow.info().get_current_history_length(), threading.get_ident()
        if task != self._task:
            self._task, self._started = task, time.thread_time()
        spent = time.thread_time() - self._started
        if spent <= MAX_TEMPORAL_COMPUTE_SECONDS or workflow.unsafe.is_replaying():
            return None
        return Overrun(
            f"the run's loops went over the limit of {MAX_TEMPORAL_COMPUTE_SECONDS:g} s of "
            "computing between calls on Temporal; move that work into a tool"
        )


class ServerLimits:
    """Counts the events and bytes of a run's history, and of the workflow task in hand."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._events = 0
        self._bytes = 0
        self._sent = 0
        self._delivered = 0
        """How much of `_sent` is known to have left with an earlier workflow task."""

    async def send(self, size: int) -> int:
        """Make room for a command, and give the mark to pass to `received`."""
        size += _BYTES_PER_EXCHANGE
        async with self._turn:
            # The commands of a workflow task travel as one message. A timer ends the task.
            if self._sent - self._delivered + size > MAX_TEMPORAL_TASK_BYTES:
                self._spend(_BYTES_PER_EXCHANGE)
                await workflow.sleep(0.001)
                self._delivered = self._sent
            self._spend(size)
            self._sent += size
            return self._sent

    def received(self, mark: int, size: int) -> None:
        """Count an answer from the server, which shows that it has all up to `mark`."""
        self._delivered = max(self._delivered, mark)
        self._bytes += size

    def _spend(self, size: int) -> None:
        self._events += _EVENTS_PER_EXCHANGE
        self._bytes += size
        if self._events > MAX_TEMPORAL_HISTORY_EVENTS:
            limit = f"{MAX_TEMPORAL_HISTORY_EVENTS // _EVENTS_PER_EXCHANGE:,} calls"
        elif self._bytes > MAX_TEMPORAL_HISTORY_BYTES:
            limit = f"{MAX_TEMPORAL_HISTORY_BYTES:,} bytes of requests and results"
        else:
            return
        raise LimitError(
            f"the run is over the limit of {limit} for a history on Temporal; "
            "split the work among several runs"
        )
