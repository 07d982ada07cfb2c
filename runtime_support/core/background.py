"""Event loops on threads of their own, where blocking code awaits, and threads for the reverse."""

import asyncio
import contextvars
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Executor, Future
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar, TypeVarTuple

P = ParamSpec("P")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")


_IDLE_SECONDS = 30


class DaemonThreads(Executor):
    """A thread for each job at once. So one that never returns holds up no other, nor the exit.

    It also takes work after the main thread has ended, which the standard pool refuses.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="threadlang", daemon=True).start()
        self._jobs.put(job)
        return future

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                if self._idle.acquire(blocking=False):  # Else a job is on its way to this thread.
                    return
            else:
                self._idle.release()


class DaemonLoop(asyncio.SelectorEventLoop):
    """Uses daemon threads for blocking work, such as `asyncio.to_thread` and looking up a host."""

    def run_in_executor(
        self, executor: Any, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        return super().run_in_executor(executor or _threads(os.getpid()), func, *args)


def run_async(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, which does not wait at its end for blocking code that never returns."""
    # On Windows, only the default loop can start a tool's subprocess.
    with asyncio.Runner(loop_factory=None if sys.platform == "win32" else DaemonLoop) as runner:
        return runner.run(main)


class BackgroundLoop:
    """One loop for the whole process, because async clients tie their connections to a loop."""

    def __init__(self, new_loop: Callable[[], asyncio.AbstractEventLoop]) -> None:
        self._new_loop = new_loop
        self._loops: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}
        """By process, since a forked child inherits the loop but not its thread."""

    def start(self, awaitable: Awaitable[T]) -> Future[tuple[T] | BaseException]:
        """Begin to await. `result_of` gives the result."""

        async def outcome() -> tuple[T] | BaseException:
            try:
                return (await awaitable,)
            except (KeyboardInterrupt, SystemExit) as interruption:  # These would end the loop.
                return interruption

        loop, thread = self._loops.get(os.getpid()) or self._open()
        if threading.current_thread() is thread:  # An async tool has started a blocking run.
            return _threads(os.getpid()).submit(asyncio.run, outcome())
        return asyncio.run_coroutine_threadsafe(outcome(), loop)

    def _open(self) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
        """It takes no lock, which a forked child could inherit from a thread that it lacks."""
        loop = self._new_loop()
        thread = threading.Thread(target=loop.run_forever, name="threadlang", daemon=True)
        first = self._loops.setdefault(os.getpid(), (loop, thread))
        if first[0] is loop:
            thread.start()
        else:
            loop.close()
        return first


def result_of(started: Future[tuple[T] | BaseException]) -> T:
    """Wait. If the wait is interrupted, as by Ctrl-C, the work is cancelled."""
    try:
        found = started.result()
    finally:
        started.cancel()
    if isinstance(found, BaseException):
        raise found
    return found[0]


_application = BackgroundLoop(asyncio.new_event_loop)


def wait_for(awaitable: Awaitable[T]) -> T:
    """Await the application's async code, such as a tool or a client of its own."""
    return result_of(_application.start(awaitable))


async def on_thread(function: Callable[..., T], /, *args: Any) -> T:
    context, loop = contextvars.copy_context(), asyncio.get_running_loop()
    return await loop.run_in_executor(_threads(os.getpid()), lambda: context.run(function, *args))


@cache
def _threads(_process: int) -> Executor:
    """The loop's own pool is sized for computing, and would hold a run to a few calls at once."""
    return DaemonThreads()
