"""The executor of `arun`: it awaits what is async, and moves what blocks off the loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..regex.match import afullmatch
from .background import on_thread
from .calling import call_async
from .calls import ModelRequest
from .config import Config
from .executor import WORKERS_PER_CALL, LocalExecutor, Work

T = TypeVar("T")


class AsyncioExecutor(LocalExecutor):
    """`before_call` is awaited before each call of the application's code, and may hold it back."""

    _gate: asyncio.Semaphore | None = None
    _tasks = 0
    _passes = 0

    def __init__(
        self, config: Config, before_call: Callable[[], Awaitable[object]] | None = None
    ) -> None:
        super().__init__(config)
        self._before_call = before_call

    async def pause(self) -> None:
        self._passes += 1
        if self._passes % 100 == 0:
            await asyncio.sleep(0)

    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._before_call:
            await self._before_call()
        if self._gate is None:
            return await call_async(function, *args, **kwargs)
        async with self._gate:
            if self.stopped:
                raise self.stopped
            return await call_async(function, *args, **kwargs)

    def respond(self, request: ModelRequest) -> Awaitable[Any]:
        if self._gate or self._before_call:
            return self.invoke(self.client.arespond, request)
        return self.client.arespond(request)

    async def matches(self, pattern: str, text: str) -> bool:
        return await afullmatch(pattern, text)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return await on_thread(function, *args)

    async def gather(self, work: Work, workers: int) -> None:
        limit = self.config.max_concurrency
        self._gate = self._gate or asyncio.Semaphore(limit)
        workers = min(workers, limit * WORKERS_PER_CALL - self._tasks)
        if workers <= 1:
            await work()
            return
        self._tasks += workers
        try:
            await asyncio.gather(*[work() for _ in range(workers)], return_exceptions=True)
        finally:
            self._tasks -= workers
