"""Taking runs from the store's queue, and running each as a task."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from runtime_support import StoreError, Suspended, WorkflowError, describe_error
from runtime_support.store import RunCancelled

from ..source import DiagnosticError
from ..terminal import printable
from .catalog import Catalog
from .settings import DRAIN_SECONDS, SMALL_BODY_BYTES
from .storage import Storage, logger, public_reason

_POLL_SECONDS = 0.25
"""How soon a run is seen that another process queued, approved, cancelled or left behind."""
_CLAIMS_IN_A_ROW = 64
_INDEX_SECONDS = 5


class Workers:
    def __init__(
        self, storage: Storage, catalog: Catalog, limit: int, max_retained: int | None
    ) -> None:
        self.limit = limit
        self._storage = storage
        self._store = storage.store
        self._catalog = catalog
        self._max_retained = max_retained
        self._running: dict[asyncio.Task[None], str] = {}
        self._chores: list[asyncio.Task[None]] = []
        self._wanted = asyncio.Event()
        self._draining = False
        self._hurried = False
        self._failing: dict[object, Exception] = {}
        """The chores whose last turn failed."""

    @property
    def healthy(self) -> bool:
        return not (self._draining or any(chore.done() for chore in self._chores))

    @property
    def problem(self) -> str | None:
        """Why queued runs do not advance, in words that anybody may see."""
        if not self.healthy:
            return "the workers stopped"
        if cause := self._storage.pause.cause or self._failing.get(self._dispatch):
            return f"runs are paused: {public_reason(cause)}"
        return None

    def start(self) -> None:
        chores = [self._dispatch, self._stop_cancelled, self._index]
        if self._max_retained is not None:
            chores.append(self._prune)
        self._chores = [asyncio.create_task(self._repeat(chore)) for chore in chores]

    def wake(self) -> None:
        self._wanted.set()

    def wind_down(self) -> None:
        """Take no more runs and, if asked again, wait for none. Safe in a signal handler."""
        self._hurried, self._draining = self._draining, True

    async def interrupt(self, run_id: str) -> None:
        """Stop a run if it is in flight here, and wait until the store says how it ended."""
        if tasks := [task for task, running in self._running.items() if running == run_id]:
            await _interrupt(tasks)

    async def drain(self) -> None:
        """Let runs finish. Those that outlast the wait become pending, with their progress kept."""
        self._draining = True
        await _interrupt(self._chores)
        if self._running:
            logger.warning("waiting up to %d s for %d runs", DRAIN_SECONDS, len(self._running))
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while self._running and not self._hurried:
                    await asyncio.sleep(0.02)
        if self._running:
            logger.warning("%d runs go back to the queue", len(self._running))
            await _interrupt([*self._running])

    async def _dispatch(self) -> None:
        self._wanted.clear()
        for _ in range(_CLAIMS_IN_A_ROW):
            if not (run_id := await self._storage.transact(self._claim)):
                break
            task = asyncio.create_task(self._execute(run_id))
            self._running[task] = run_id
            task.add_done_callback(self._finished)
        else:
            await asyncio.sleep(0)
            return
        self._failing.pop(self._dispatch, None)
        poll = asyncio.get_running_loop().call_later(_POLL_SECONDS, self.wake)
        await self._wanted.wait()
        poll.cancel()

    def _claim(self) -> str | None:
        if self._draining or self._storage.pause.cause or len(self._running) >= self.limit:
            return None
        return self._store.claim_next(dry=self._catalog.dry, modules=self._catalog.modules)

    def _finished(self, task: asyncio.Task[None]) -> None:
        if len(self._running) >= self.limit:
            self.wake()
        del self._running[task]

    async def _execute(self, run_id: str) -> None:
        """A run that starts stores its own ending. This sees to one that does not start."""
        problem = None
        try:
            large = self._store.claimed[run_id].input_bytes > SMALL_BODY_BYTES
            if record := await self._storage.transact(
                lambda: self._store.get_run(run_id), large=large
            ):
                await self._catalog.run(record, self._store)
        except (Suspended, RunCancelled):
            pass
        except Exception as error:
            expected = isinstance(error, WorkflowError | DiagnosticError)
            problem = str(error) if expected else describe_error(error)
            line = printable(problem[:300], one_line=True)
            logger.warning("run %s failed: %s", run_id, line, exc_info=not expected)
        except BaseException as error:
            if not ((task := asyncio.current_task()) and task.cancelling()):
                # A tool that calls sys.exit() must not end the server, nor be retried for ever.
                logger.warning("run %s is cancelled: it raised %r", run_id, error)
                await self._tidy(lambda: self._store.cancel(run_id))
        if problem or run_id in self._store.claimed:
            await self._tidy(lambda: self._store.release(run_id, error=problem))

    async def _tidy(self, operation: Callable[[], object]) -> None:
        try:
            await self._storage.on_thread(operation)
        except StoreError as error:
            logger.warning("%s", error)

    async def _stop_cancelled(self) -> None:
        """A run that another process cancels may be in a long call, or may never make one."""
        await asyncio.sleep(_POLL_SECONDS)
        if self._running:
            for run_id in await self._storage.on_thread(self._store.cancelling):
                await self.interrupt(run_id)

    async def _index(self) -> None:
        self._store.database.indexer.wake()
        await asyncio.sleep(_INDEX_SECONDS)

    async def _prune(self) -> None:
        keep = self._max_retained
        assert keep is not None
        if deleted := await self._storage.on_thread(self._store.prune, keep):
            logger.warning("deleted %d completed runs, to keep the newest %d", deleted, keep)
        await asyncio.sleep(1)

    async def _repeat(self, chore: Callable[[], Awaitable[None]]) -> None:
        """Outlast a store that is locked or full, and say so once."""
        while True:
            try:
                await chore()
                self._failing.pop(chore, None)
            except Exception as error:
                if str(error) != str(self._failing.get(chore)):
                    logger.warning("%s", error, exc_info=not isinstance(error, StoreError))
                self._failing[chore] = error
                await asyncio.sleep(_POLL_SECONDS)


async def _interrupt(tasks: list[asyncio.Task[None]]) -> None:
    await asyncio.sleep(0)  # A task that is cancelled before it starts cannot clean up.
    for task in tasks:
        if not task.cancelling():
            task.cancel()
    await asyncio.wait(tasks)
