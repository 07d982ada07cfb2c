"""An HTTP session that belongs to one event loop, and closes with it."""

import asyncio
import atexit
import os
import time
from collections.abc import AsyncGenerator, Coroutine
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

from .time_limit import Watchdog


class _Closable(Protocol):
    async def close(self) -> None: ...


Session = TypeVar("Session", bound=_Closable)

_unclosed: set["LoopSession[Any]"] = set()
"""Keeps each session from the garbage collector, which would warn of it, until it is closed."""


class LoopSession(Generic[Session]):
    def __init__(self, session: Session) -> None:
        self.session = session
        self.closed = False
        self.calls = 0
        self.unwanted = False
        """Whether its client has closed it. The calls in flight finish first."""
        self._loop = asyncio.get_running_loop()
        self.watchdog = Watchdog(self._loop)
        self.process = os.getpid()
        # A loop has no shutdown hook, but `asyncio.run` closes the async generators it has seen.
        self._sentinel = self._until_shutdown()
        _run_at_once(self._sentinel.asend(None))
        for other in list(_unclosed):
            if other._loop.is_closed():
                other.close()
        _unclosed.add(self)

    async def _until_shutdown(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            await self._close_once()

    async def _close_once(self) -> None:
        if not self.closed:
            self.closed = True
            try:
                await self.session.close()
            finally:
                _unclosed.discard(self)

    async def aclose(self) -> None:
        self.unwanted = True
        if not (self.closed or self.calls):
            try:
                await self._close_once()
            finally:
                _run_at_once(self._sentinel.aclose())

    def close(self) -> None:
        """Close from any thread, whatever state the loop is in."""
        if self.closed or self.process != os.getpid():
            return
        with suppress(RuntimeError):  # the library may want a loop that is gone
            if self._loop.is_closed():
                _run_at_once(self.aclose())
            else:
                self._loop.call_soon_threadsafe(self._start_closing)

    def close_at_exit(self) -> None:
        """Close, turning the loop if its owner left it open and idle."""
        idle = not (self._loop.is_closed() or self._loop.is_running())
        if idle and self.process == os.getpid():
            self._loop.run_until_complete(self.aclose())
        self.close()

    def is_closing_elsewhere(self) -> bool:
        return self.process == os.getpid() and self._loop.is_running() and not self.calls

    def _start_closing(self) -> None:
        if not self.closed:
            self._task = self._loop.create_task(self.aclose())


@atexit.register
def _close_the_rest() -> None:
    for session in list(_unclosed):
        session.close_at_exit()
    # A loop on another thread needs a moment, or its sessions are reported as left open.
    deadline = time.monotonic() + 1
    while (
        any(each.is_closing_elsewhere() for each in list(_unclosed)) and time.monotonic() < deadline
    ):
        time.sleep(0.001)


def _run_at_once(work: Coroutine[Any, Any, None]) -> None:
    """Run up to the first wait, if there is one."""
    with suppress(StopIteration):
        work.send(None)
