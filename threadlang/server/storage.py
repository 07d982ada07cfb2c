"""Using the store from the event loop, which must never sleep on a lock or on the disk."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from runtime_support import StoreError
from runtime_support.store import RunStore, StoreLocked, StoreUnusable

from .fairness import on_loop
from .settings import LOCK_SECONDS

P = ParamSpec("P")
T = TypeVar("T")

logger = logging.getLogger("threadlang.server")

_RETRY_SECONDS = 0.25


def public_reason(error: BaseException) -> str:
    """What is wrong with the store, in words that do not name its path."""
    if isinstance(error, StoreUnusable):
        return f"the store cannot be used: {error.reason}"
    if isinstance(error, StoreLocked):
        return "the store is locked by another connection"
    return f"the {'store' if isinstance(error, StoreError) else 'server'} failed; see the log"


class Pause:
    """Holds every run while one of them cannot write to the store.

    The run that cannot write keeps its reply in memory and tries again, so nothing is paid for
    twice. The others stop at their next write, which comes before their next call.
    """

    def __init__(self) -> None:
        self._stuck: dict[object, StoreError] = {}
        self._over = asyncio.Event()

    @property
    def cause(self) -> StoreError | None:
        return next(iter(self._stuck.values()), None)

    async def write(self, attempt: Callable[[], Awaitable[T]]) -> T:
        return await on_loop(self._write, attempt)

    async def _write(self, attempt: Callable[[], Awaitable[T]]) -> T:
        task = asyncio.current_task()
        if task and task.cancelling():  # It is being stopped, and must not hold that up.
            return await attempt()
        try:
            result = await attempt()
        except (StoreUnusable, StoreLocked) as error:
            result = await self._keep_trying(attempt, error)
        while self._stuck:
            await self._over.wait()
        return result

    async def _keep_trying(self, attempt: Callable[[], Awaitable[T]], error: StoreError) -> T:
        if not self._stuck:
            logger.warning("runs are paused: %s", error)
            self._over.clear()
        self._stuck[attempt] = error
        try:
            while True:
                await asyncio.sleep(_RETRY_SECONDS)
                try:
                    return await attempt()
                except (StoreUnusable, StoreLocked) as again:
                    self._stuck[attempt] = again
        finally:
            del self._stuck[attempt]
            if not self._stuck:
                logger.warning("runs are no longer paused")
                self._over.set()


class Storage:
    def __init__(self, store: RunStore) -> None:
        store.database.open_for_writing()
        self.store = store
        self.pause = store.database.supervisor = Pause()
        self._threads = ThreadPoolExecutor(32, thread_name_prefix="threadlang-store")
        self._syncing = asyncio.Lock()
        self._syncs_begun = 0
        self._syncs_done = 0

    async def on_thread(self, operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For work that syncs, or that may read a great deal."""

        def work() -> T:
            with self.store.database.timeout_of(LOCK_SECONDS):
                return operation(*args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def transact(self, operation: Callable[[], T], *, large: bool = False) -> T:
        """For one transaction. Unless its values are `large`, a thread would cost more than it."""
        if large:
            return await self.on_thread(operation)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LOCK_SECONDS
        while True:
            try:
                with self.store.database.timeout_of(0):
                    return operation()
            except StoreLocked:
                if loop.time() > deadline:
                    raise
            await asyncio.sleep(0.005)

    async def sync(self) -> None:
        """Wait for a sync that begins after this call. All who wait for it share it."""
        needed = self._syncs_begun + 1
        async with self._syncing:
            if self._syncs_done < needed:
                self._syncs_begun += 1
                await self.on_thread(self.store.sync)
                self._syncs_done = self._syncs_begun

    def close(self) -> None:
        self._threads.shutdown()
