"""The executor of `run`. It never suspends, so a whole workflow runs with no event loop."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from ..regex.match import fullmatch
from .calling import call_blocking, drive, settled
from .calls import AgentTurn, ModelRequest
from .executor import WORKERS_PER_CALL, LocalExecutor, Work

if TYPE_CHECKING:
    import threading
    from queue import SimpleQueue

T = TypeVar("T")


class BlockingExecutor(LocalExecutor):
    """Calls on the caller's thread, and fans out on more."""

    _gate: SimpleQueue[None] | None = None
    """An item for each call that may start. Threads would queue for the lock of a semaphore."""
    _unused: Iterator[int]
    """What is left of the limit on calls. It may be huge, so the gate gets it as workers come."""
    _spare_threads: threading.Semaphore

    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._gate is None:
            return call_blocking(function, *args, **kwargs)
        self._gate.get()
        try:
            if self.stopped:
                raise self.stopped
            return call_blocking(function, *args, **kwargs)
        finally:
            self._gate.put(None)

    def respond(self, request: ModelRequest) -> Any:
        if self._gate:
            return self.invoke(self.client.respond, request)
        turn = self.client.respond(request)
        return turn if type(turn) is AgentTurn else self.invoke(settled, turn)

    async def matches(self, pattern: str, text: str) -> bool:
        return fullmatch(pattern, text)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return function(*args)

    async def gather(self, work: Work, workers: int) -> None:
        if workers <= 1:
            await work()
            return
        import threading  # Most runs have no parallel work, and would wait for it at import.
        from queue import SimpleQueue

        if self._gate is None:
            limit = self.config.max_concurrency
            self._gate, self._unused = SimpleQueue(), iter(range(limit))
            self._spare_threads = threading.Semaphore(limit * WORKERS_PER_CALL)
        for _ in islice(self._unused, workers):
            self._gate.put(None)

        def work_on_thread() -> None:
            try:
                drive(work())
            finally:
                self._spare_threads.release()

        threads: list[threading.Thread] = []
        try:
            while len(threads) < workers - 1 and self._spare_threads.acquire(blocking=False):
                run = contextvars.copy_context().run
                threads.append(threading.Thread(target=run, args=[work_on_thread], daemon=True))
                threads[-1].start()
            await work()
            # After Ctrl-C, calls in flight get a second in which to finish and be kept.
            deadline = time.monotonic() + 1
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()) if self.stopped else None)
        except BaseException as interruption:
            self.stopped = interruption
            raise
