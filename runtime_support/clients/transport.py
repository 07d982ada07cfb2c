"""Carries exchanges to a provider, with a session for each event loop."""

import asyncio
import os
import weakref
from abc import ABC, abstractmethod
from typing import Any, Generic

from .endpoint import Endpoint
from .exchange import Exchange
from .loop_session import LoopSession, Session


class Transport(ABC, Generic[Session]):
    """A subclass moves the bytes of one attempt with one HTTP library."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.proxy = endpoint.proxy()
        self._sessions: dict[asyncio.AbstractEventLoop, LoopSession[Session]] = {}
        weakref.finalize(self, _close_all, self._sessions)

    @abstractmethod
    def _open(self) -> Session:
        """A session for the running loop."""

    @abstractmethod
    async def send(self, session: Session, exchange: Exchange) -> None:
        """Make one attempt. Raises `Failure` for whatever goes wrong with the connection."""

    def session(self, loop: asyncio.AbstractEventLoop) -> LoopSession[Session]:
        """That of the running loop."""
        if (held := self._sessions.get(loop)) is None or held.closed:
            for other in list(self._sessions):
                if other.is_closed():
                    self._sessions.pop(other, None)
            held = self._sessions[loop] = LoopSession(self._open())
        return held

    def close(self) -> None:
        _close_all(self._sessions)

    async def aclose(self) -> None:
        if held := self._sessions.pop(asyncio.get_running_loop(), None):
            await held.aclose()
        self.close()


def _close_all(sessions: dict[asyncio.AbstractEventLoop, LoopSession[Any]]) -> None:
    for loop, held in list(sessions.items()):
        if held.process == os.getpid():  # A forked child leaves its parent's sockets alone.
            sessions.pop(loop, None)
            held.close()
