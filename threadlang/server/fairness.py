"""Keeping a run that computes a great deal from holding up the server.

Most runs only wait for models, and stay on the event loop. One that has large inputs, has compiled
loops, or is seen to compute for long, is *heavy*: its own code then runs on a thread, and it comes
back to the loop for each call and each write. That works because a run is a coroutine that touches
the loop only through its executor and the store's supervisor, so any thread can advance it in
between.
"""

import asyncio
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from time import thread_time
from typing import Any, TypeVar

import runtime_support as rt

T = TypeVar("T")

_TURN_SECONDS = 0.02
"""How long a run computes before it gives way."""
_LANE_SECONDS = 0.5
"""A step that takes longer goes on, and no longer keeps other heavy runs waiting."""
_MANY_VALUES = 100
_AWAY, _BACK = object(), object()
"""What a run yields to go on on a thread, and on the loop."""
_LOOPS = {rt.Run.each.__name__, rt.Run.repeat.__name__, rt.Run.parallel_for.__name__}

_threads = ThreadPoolExecutor(1000, thread_name_prefix="threadlang-run")
"""Started as needed. A few endless runs would use up asyncio's own, which others wait for."""
_current: ContextVar["Turns"] = ContextVar("turns")


@types.coroutine
def _move(where: object) -> Generator[object, None, None]:
    yield where


class Turns:
    """Advances one run, or one of its parallel workers.

    Heavy runs share `lanes`, since each thread that computes makes the loop wait for the GIL.
    """

    def __init__(self, lanes: asyncio.Semaphore, *, heavy: bool = False) -> None:
        self.lanes, self.heavy = lanes, heavy
        self.cancelled: BaseException | None = None
        self._away = False
        self._held = False
        """Whether it is inside work that needs the loop."""
        self._began = 0.0

    async def run(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            await self.give_way()
            return await start()

        return await self._advance(work())

    @types.coroutine
    def _advance(self, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        context = copy_context()
        context.run(_current.set, self)
        error: BaseException | None = None
        while True:
            step = partial(context.run, self._step, work, error)
            ended, found = (yield from self._on_thread(step).__await__()) if self._away else step()
            if ended:
                if isinstance(found, BaseException):
                    raise found
                result: T = found
                return result
            error, self.cancelled = self.cancelled, None
            self._away = found is _AWAY
            if found is not _AWAY and found is not _BACK:
                try:
                    yield found
                except BaseException as thrown:
                    error = thrown

    def _step(
        self, work: Coroutine[Any, Any, Any], error: BaseException | None
    ) -> tuple[bool, Any]:
        """Whether the work has ended, and what it returned, raised or yielded."""
        self._began = thread_time()
        try:
            return False, work.throw(error) if error else work.send(None)
        except StopIteration as stop:
            return True, stop.value
        except BaseException as raised:
            return True, raised

    async def _on_thread(self, step: Callable[[], T]) -> T:
        """A step cannot be abandoned, so a cancellation is kept for the run to find."""

        async def in_lane() -> T:
            async with self.lanes:
                running = asyncio.get_running_loop().run_in_executor(_threads, step)
                await asyncio.wait([running], timeout=_LANE_SECONDS)
            return await running

        task = asyncio.create_task(in_lane())
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as cancellation:
                self.cancelled = cancellation
        return task.result()

    async def give_way(self) -> None:
        """Leave the loop, or let others have the lane, if this turn has been long."""
        is_long = thread_time() - self._began > _TURN_SECONDS
        self.heavy |= is_long
        if is_long or (self.heavy and not self._away):
            await _move(_AWAY)

    async def on_loop(self, work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        if self._held:
            return await work(*args)
        if self._away:
            await _move(_BACK)
        self._held = True
        try:
            result = await work(*args)
        finally:
            self._held = False
        await self.give_way()
        return result


async def on_loop(work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
    """Do work that needs the loop, wherever the current run is."""
    turns = _current.get(None)
    return await (turns.on_loop(work, *args) if turns else work(*args))


class _Executor(rt.AsyncioExecutor):
    async def pause(self) -> None:
        turns = _current.get()
        await (turns.give_way() if turns.heavy else turns.on_loop(super().pause))

    def count_pass(self) -> None:
        """A compiled loop may await nothing, so it learns of a cancellation here."""
        if (turns := _current.get()).cancelled:
            self.stopped, turns.cancelled = turns.cancelled, None

    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return await on_loop(partial(super().invoke, function, *args, **kwargs))

    async def matches(self, pattern: str, text: str) -> bool:
        return await on_loop(super().matches, pattern, text)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return await on_loop(super().offload, function, *args)

    async def gather(self, work: Callable[[], Coroutine[Any, Any, None]], workers: int) -> None:
        parent = _current.get()

        async def worker() -> None:
            await Turns(parent.lanes, heavy=parent.heavy).run(work)

        await on_loop(super().gather, worker, workers)


async def run_fairly(
    workflow: rt.AnyWorkflow,
    config: rt.Config,
    inputs: dict[str, Any],
    store: rt.RunStore,
    lanes: asyncio.Semaphore,
) -> rt.Result[Any, Any]:
    # It gives way before each call, so a client that answers at once cannot hold the loop.
    executor = _Executor(config, lambda: asyncio.sleep(0))

    def start() -> Coroutine[Any, Any, rt.Result[Any, Any]]:
        return workflow.start(executor, workflow.inputs.check(workflow.inputs.known(inputs)), store)

    is_compiled = workflow.definition is None
    heavy = (is_compiled and _has_loops(workflow)) or _is_large(inputs)
    return await Turns(lanes, heavy=heavy).run(start)


@lru_cache(256)
def _has_loops(module: rt.AnyWorkflow) -> bool:
    """A compiled loop may await nothing, so once it has begun it cannot be moved to a thread."""
    called = (step.workflow for step in module.all_steps if isinstance(step, rt.Call))
    return any(
        isinstance(value, types.FunctionType) and _LOOPS.intersection(value.__code__.co_names)
        for workflow in (module, *called)
        for value in workflow.flow.__globals__.values()
    )


def _is_large(inputs: dict[str, Any]) -> bool:
    values: list[object] = [inputs]
    for value in values:
        if isinstance(value, dict | list):
            if len(values) + len(value) > _MANY_VALUES:
                return True
            values += value.values() if isinstance(value, dict) else value
    return False
