"""Using a provider's prompt cache: naming a shared start, and letting one call write it first."""

import asyncio
import hashlib
import json
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from ..core.calls import ModelRequest
from ..core.sharing import files_span

_KEPT_SECONDS = 270.0
"""Providers keep an entry for five minutes after its last use."""
_MOST_WAIT_SECONDS = 20.0
"""An entry can be read once the reply has begun, so a long reply is not waited out."""
_MOST_ENTRIES = 4096


def start_key(request: ModelRequest, end: int) -> str:
    """What all requests have in common that a provider sees as equal up to `end`."""
    system = request.system or ""
    files = [file.sha256 for file in request.files if end > len(system)]
    start = system[:end], files, request.prompt[: max(0, end - len(system) - files_span(request))]
    parts = request.model, [tool.name for tool in request.tools], *start
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class CacheWriters:
    """Calls that start together would each pay to write the cache, so the others wait for one."""

    def __init__(self) -> None:
        self._writing: dict[str, Future[None]] = {}
        self._written: dict[str, float] = {}
        """When each start was last used, oldest first."""
        self._lock = threading.Lock()

    @asynccontextmanager
    async def turn(self, request: ModelRequest) -> AsyncIterator[None]:
        """Wait for any call that is writing a start of this one. If that fails, all go on."""
        keys = [start_key(request, end) for end in request.shared]
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()  # A waiter that is cancelled must not cancel it.
        try:
            for key in keys:
                if writer := self._claim(key, done):
                    waiting = asyncio.wrap_future(writer)
                    try:
                        await asyncio.wait([waiting], timeout=_MOST_WAIT_SECONDS)
                    finally:
                        waiting.cancel()
            started = time.monotonic()
            yield
            self._remember(keys, started)
        finally:
            with self._lock:
                for key in keys:
                    if self._writing.get(key) is done:
                        del self._writing[key]
            done.set_result(None)

    def _claim(self, key: str, done: Future[None]) -> Future[None] | None:
        """The call to wait for. With none, the start is cached or this call writes it."""
        with self._lock:
            if key in self._written and time.monotonic() - self._written[key] < _KEPT_SECONDS:
                return None
            writer = self._writing.setdefault(key, done)
            return None if writer is done else writer

    def _remember(self, keys: list[str], when: float) -> None:
        with self._lock:
            for key in keys:
                self._written.pop(key, None)
                self._written[key] = when
            while len(self._written) > _MOST_ENTRIES:
                del self._written[next(iter(self._written))]
