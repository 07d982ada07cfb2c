"""Moves the bytes of exchanges, over one pool of connections for threads and one per event loop."""

from __future__ import annotations

import contextvars
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Generic, TypeVar

from .endpoint import Endpoint
from .exchange import Exchange
from .failures import Expired
from .wire import Json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from .loop_session import LoopSession

MAX_IDLE_CONNECTIONS = 1024
_READ_AHEAD = 64  # chunks

Pool = TypeVar("Pool")
Session = TypeVar("Session")

Response = Generator[tuple[int, Mapping[str, str]] | bytes, None, None]
"""The status and headers, and then the chunks of the body."""


class Transport(ABC, Generic[Pool, Session]):
    """Subclasses raise `Failure` for whatever goes wrong with a connection."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.proxy = endpoint.proxy()
        self._lock = threading.Lock()
        # By process id: a forked child must not read replies from its parent's sockets.
        self._pools: dict[int, tuple[Pool, Callable[[], object]]] = {}
        self._sessions: dict[AbstractEventLoop, LoopSession[Session]] = {}
        weakref.finalize(self, _close_all, self._pools, self._sessions)

    @abstractmethod
    def _open_pool(self) -> tuple[Pool, Callable[[], object]]:
        """Connections for blocking calls, and the function that closes them."""

    @abstractmethod
    def _post(self, pool: Pool, body: Json, timeout: float) -> Response: ...

    @abstractmethod
    async def _open_session(self) -> LoopSession[Session]: ...

    @abstractmethod
    async def asend(self, session: Session, exchange: Exchange) -> None: ...

    def blocking(self) -> Pool:
        with self._lock:
            if (process := os.getpid()) not in self._pools:
                self._pools[process] = self._open_pool()
            return self._pools[process][0]

    def send(self, pool: Pool, exchange: Exchange) -> None:
        # The sockets wait a little longer than the call, only so that an abandoned one ends.
        response = self._post(pool, exchange.wire.body(), max(exchange.time_left(), 0) + 0.25)
        with closing(_by_deadline(response, exchange.time_left)) as parts:
            for part in parts:
                if isinstance(part, bytes):
                    exchange.feed(part)
                else:
                    exchange.start(*part)

    async def for_this_loop(self) -> Session:
        import asyncio

        loop = asyncio.get_running_loop()
        if (held := self._sessions.get(loop)) is None or held.closed:
            for other in list(self._sessions):
                if other.is_closed():
                    self._sessions.pop(other, None)
            opened = await self._open_session()
            if (held := self._sessions.get(loop)) is None or held.closed:
                held = self._sessions[loop] = opened
            else:  # another task got there first
                await opened.aclose()
        return held.session

    def close(self) -> None:
        _close_all(self._pools, self._sessions)

    async def aclose(self) -> None:
        import asyncio

        if held := self._sessions.pop(asyncio.get_running_loop(), None):
            await held.aclose()
        self.close()


def _close_all(
    pools: dict[int, tuple[Pool, Callable[[], object]]],
    sessions: dict[AbstractEventLoop, LoopSession[Session]],
) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool[1]()
    for loop in list(sessions):
        if held := sessions.pop(loop, None):
            held.close()


def _by_deadline(response: Response, time_left: Callable[[], float]) -> Response:
    """Read a response on another thread, so that nothing can keep the caller past its deadline.

    A socket's timeout bounds one read. It stops neither a name lookup nor a server that drips.
    """
    parts: SimpleQueue[tuple[int, Mapping[str, str]] | bytes | BaseException | None] = SimpleQueue()
    abandoned = threading.Event()

    def read() -> None:
        try:
            with closing(response):
                for part in response:
                    parts.put(part)
                    while parts.qsize() > _READ_AHEAD and not abandoned.wait(0.001):
                        pass
                    if abandoned.is_set():
                        break
            parts.put(None)
        except BaseException as error:
            parts.put(error)

    if time_left() <= 0:
        raise Expired
    threading.Thread(target=contextvars.copy_context().run, args=[read], daemon=True).start()
    try:
        while (seconds := time_left()) > 0:
            try:
                part = parts.get(timeout=seconds)
            except Empty:
                break
            if part is None:
                return
            if isinstance(part, BaseException):
                raise part
            yield part
        raise Expired
    finally:
        abandoned.set()
