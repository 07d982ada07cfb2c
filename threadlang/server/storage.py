"""Using the store from the event loop, which must never sleep on a lock or on the disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from runtime_support.store import RunStore, StoreLocked

from .settings import LOCK_SECONDS

T = TypeVar("T")


class Storage:
    def __init__(self, store: RunStore) -> None:
        self.store = store
        self._threads = ThreadPoolExecutor(32, thread_name_prefix="threadlang-store")
        self._syncing = asyncio.Lock()
        self._syncs_begun = 0
        self._syncs_done = 0

    async def on_thread(self, operation: Callable[[], T]) -> T:
        """For work that syncs, or that may read a great deal."""

        def work() -> T:
            with self.store.database.patience(LOCK_SECONDS):
                return operation()

        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def on_loop(self, operation: Callable[[], T]) -> T:
        """For one short transaction, which costs less than handing it to a thread."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + LOCK_SECONDS
        while True:
            try:
                with self.store.database.patience(0):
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
