"""Many durable runs of one workflow, several at a time."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import runtime_support as rt
from runtime_support.store import RunCancelled, RunMismatch, RunStore

T = TypeVar("T")
U = TypeVar("U")

_AHEAD = 64
"""How many results each worker may hold while an earlier item is still running."""


@dataclass(slots=True)
class Outcome:
    """How a run ended: `completed`, `failed` or `waiting`, or `invalid` if it could not start."""

    run_id: str | None
    status: str
    output: Any = None
    error: str | None = None
    waiting: Mapping[str, str] = field(default_factory=dict)
    reused: bool = False
    """Whether the run had completed already, so that no call was made for it."""
    cause: rt.WorkflowError | None = None
    """Set if the run failed in this process."""
    metrics: rt.RunMetrics | None = None
    result: rt.Result[Any, Any] | None = None
    """Set if the run completed in this process."""
    details: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Those of each question in `waiting`."""

    @property
    def shared_failure(self) -> rt.LLMError | None:
        """The error of a model call, if calls of other runs are likely to fail alike."""
        return self.cause if isinstance(self.cause, rt.LLMError) and self.cause.shared else None


async def run_stored(
    workflow: rt.AnyWorkflow, config: rt.Config, store: RunStore, inputs: Mapping[str, object]
) -> Outcome:
    """Start or resume the run that `config` names, or else start a new one.

    A fault that every other run would meet too, such as a full disk, is raised. So is `RunBusy`.
    """
    try:
        given = workflow.inputs.check(inputs)
        result = await workflow.start(rt.AsyncioExecutor(config), given, store)
        output = workflow.output.plain(result.output)
        return Outcome(result.run_id, "completed", output, result=result)
    except rt.Suspended as waits:
        return Outcome(waits.run_id, "waiting", waiting=waits.waiting, details=waits.details)
    except rt.WorkflowError as error:
        shared = isinstance(error, rt.SetupError | rt.StoreError | rt.BudgetError)
        if shared and not isinstance(error, RunCancelled | RunMismatch):
            raise
        return Outcome(error.run_id or config.run_id, "failed", error=str(error), cause=error)


def with_shared_budget(config: rt.Config) -> rt.Config:
    """One `max_cost` for all the runs that are made with the result."""
    if config.max_cost is None:
        return config
    return config._replace(budget=rt.Budget(config.max_cost, config.prices))


async def run_in_order(
    items: Iterable[T],
    run: Callable[[T], Awaitable[U]],
    deliver: Callable[[T, U], object],
    concurrency: int,
    stop_on: tuple[type[Exception], ...] = (),
) -> None:
    """Run `concurrency` items at a time, and deliver their results in the items' order.

    The first exception cancels the rest, and is raised. One of `stop_on` only keeps more items from
    starting, so that the calls in flight, which are paid for, end and are stored.
    """
    places = asyncio.Semaphore(concurrency)
    started: deque[tuple[T, asyncio.Task[list[U]]]] = deque()
    stops: list[Exception] = []

    async def run_one(item: T) -> list[U]:
        """Its result, unless it is stopped."""
        results = []
        try:
            results.append(await run(item))
        except stop_on as error:
            stops.append(error)
        places.release()
        return results

    async def deliver_first() -> None:
        item, task = started.popleft()
        for result in await task:
            deliver(item, result)

    try:
        async with asyncio.TaskGroup() as group:
            for item in items:
                await places.acquire()
                while started and (started[0][1].done() or len(started) >= concurrency * _AHEAD):
                    await deliver_first()
                if stops:
                    break
                started.append((item, group.create_task(run_one(item))))
            while started:
                await deliver_first()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if stops:
        raise stops[0]
