"""The host of `arun`: it awaits what is async, and moves what blocks off the loop."""

import asyncio
import contextvars
import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from .calls import ModelRequest
from .hosts import WORKERS_PER_CALL, Host, Work, call_guarded
from .protocols import responds_natively

T = TypeVar("T")


@cache
def _threads(_process: int) -> ThreadPoolExecutor:
    """The loop's own pool is sized for computing, and would hold a run to a few calls at once."""
    return ThreadPoolExecutor(512, thread_name_prefix="threadlang")


class AsyncioHost(Host):
    _gate: AbstractAsyncContextManager[None] = nullcontext()
    _tasks: int | None = None
    _passes = 0

    async def pause(self) -> None:
        self._passes += 1
        if self._passes % 100 == 0:
            await asyncio.sleep(0)

    def connect(self) -> None:
        complete = getattr(self.client, "complete", None)
        if inspect.iscoroutinefunction(complete):
            self.direct = complete

    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        async with self._gate:
            if self.stopped:
                raise self.stopped
            if inspect.iscoroutinefunction(function):
                return await function(*args, **kwargs)
            return await self.settle(await self.offload(call_guarded, function, args, kwargs))

    async def respond(self, request: ModelRequest) -> Any:
        if not responds_natively(self.client):
            return await self.invoke(self.client.respond, request)
        if self._tasks is None:
            return await self.client.arespond(request)
        return await self.invoke(self.client.arespond, request)

    async def matches(self, pattern: str, text: str) -> bool:
        from .regex import afullmatch

        return await afullmatch(pattern, text)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        context = contextvars.copy_context()
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            _threads(os.getpid()), lambda: context.run(function, *args)
        )

    async def gather(self, work: Work, workers: int) -> None:
        if self._tasks is None:
            self.direct = None
            self._gate, self._tasks = asyncio.Semaphore(self.max_concurrency), 0
        workers = min(workers, self.max_concurrency * WORKERS_PER_CALL - self._tasks)
        if workers <= 1:
            await work()
            return
        self._tasks += workers
        try:
            await asyncio.gather(*[work() for _ in range(workers)], return_exceptions=True)
        finally:
            self._tasks -= workers
