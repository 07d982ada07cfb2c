"""Running branches together, with the outcome that running them in order would have.

After a branch fails, those before it still finish and those after it no longer start. So the
error, and the trace up to it, do not depend on timing. Inside a `try` the run may go on from the
error, so there it also waits for the people whom earlier branches have asked.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import Any, Generic, Self, TypeVar, TypeVarTuple

from ..errors import BudgetError, LLMError, StoreError, Suspended
from .context import Context
from .events import Billed, Log, Unused, events_in
from .sharing import Level
from .site import EMIT, Site

T = TypeVar("T")
ContextT = TypeVar("ContextT", bound=Context)
Ts = TypeVarTuple("Ts")


class Branch(Generic[T]):
    """One piece of parallel work. It has its `result` once its group has ended."""

    result: T
    error: BaseException | None = None
    log: Log | None = None
    outputs: dict[str, Any]
    wave = 0
    """It starts when the waves before its own have ended."""

    def __init__(
        self,
        body: Callable[..., Awaitable[T]],
        arguments: tuple[Any, ...],
        passes: str = "",
        level: Level | None = None,
    ) -> None:
        self.body = body
        self.arguments = arguments
        self.passes = passes
        self.level = level


class Group(Generic[ContextT]):
    """Collects branches, runs them when its `async with` ends, and publishes their steps."""

    def __init__(self, ctx: ContextT, *, together: bool) -> None:
        self._ctx = ctx
        self._together = together
        self._branches: list[Branch[Any]] = []

    def start(
        self,
        body: Callable[[ContextT, *Ts], Awaitable[T]],
        *arguments: *Ts,
        after: Sequence[Branch[Any]] = (),
    ) -> Branch[T]:
        branch = Branch(body, arguments)
        if after:
            branch.wave = 1 + max(earlier.wave for earlier in after)
        self._branches.append(branch)
        return branch

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        if error is not None:
            return
        ctx = self._ctx
        if not self._together:
            for branch in self._branches:
                branch.result = await branch.body(ctx, *branch.arguments)
            return
        try:
            await fan_out(ctx, self._branches)
        finally:  # A `catch` can read the steps of the branches before the one that failed.
            for branch in takewhile(lambda each: hasattr(each, "result"), self._branches):
                ctx.outputs.update(branch.outputs)


async def fan_out(ctx: Context, branches: Sequence[Branch[Any]]) -> None:
    executor = ctx.executor
    failures = [len(branches)]
    waves: dict[int, list[int]] = {}
    for index, branch in enumerate(branches):
        waves.setdefault(branch.wave, []).append(index)

    async def work() -> None:
        for index in queue:
            if index > min(failures) or executor.stopped:
                break
            branch = branches[index]
            inner = ctx.branch(index, branch.passes)
            if branch.level and inner.scope:
                inner.enter(branch.level)
            branch.log, branch.outputs = inner.log, inner.outputs
            if ctx.within_try:
                executor.branch_started(index)
            try:
                branch.result = await branch.body(inner, *branch.arguments)
            except BaseException as error:
                branch.error = error
                if not isinstance(error, Exception):
                    executor.stopped = executor.stopped or error
                elif not isinstance(error, Suspended):
                    failures.append(index)
                    executor.branch_failed(index if ctx.within_try else -1)
        if executor.journal and not executor.stopped:
            try:  # No call of this worker will store its last step, and the others may be slow.
                await executor.journal.commit()
            except StoreError:
                pass  # The run's next commit meets the same fault, and reports it.
            except BaseException as interruption:
                executor.stopped = executor.stopped or interruption

    for wave in sorted(waves):
        queue = iter(waves[wave])
        await executor.gather(work, min(len(waves[wave]), executor.config.max_concurrency))
    if executor.stopped:
        raise executor.stopped

    counted = branches[: min(failures) + 1]
    # Where a budget runs out depends on timing anyway, so the trace shows all that it paid for.
    traced = branches if counted and isinstance(counted[-1].error, BudgetError) else counted
    # Of the others it shows only the cost, which a store and listeners have been told already.
    dropped = [branch.log for branch in branches[len(traced) :] if branch.log]
    if dropped and executor.journal:
        executor.journal.drop((*ctx.order, len(ctx.log), len(traced)))
    paid = [
        Unused(event.site, event.usage)
        for event in events_in([*dropped])
        if isinstance(event, Billed) and event.usage
    ]
    ctx.log.append([*(branch.log for branch in traced if branch.log), *paid])
    for branch in branches[len(counted) :]:
        if isinstance(branch.error, LLMError) and branch.error.usage:
            ctx.record(Unused, Site(branch.error.site or EMIT), branch.error.usage)
    waiting: dict[str, str] = {}
    details: dict[str, dict[str, Any]] = {}
    for branch in counted:
        if isinstance(branch.error, Suspended):
            waiting |= branch.error.waiting
            details |= branch.error.details
        elif branch.error and not (waiting and ctx.within_try):
            raise branch.error
    if waiting:
        raise Suspended(waiting, details)
