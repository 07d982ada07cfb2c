"""Hosts: all that a run does to the world, and the host of a blocking run.

The core is written once, as coroutines. The blocking host never suspends, so one `send` runs a
whole workflow, with no event loop.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import cached_property
from inspect import isawaitable
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from .calls import AgentTurn, ApprovalRequest, ModelRequest, ToolRequest
from .clients.base import ModelClient
from .errors import LLMError, SetupError, Suspended, ToolError, WorkflowError, describe
from .idempotency import CURRENT_CALL
from .limits import DEFAULT_CONCURRENCY, MAX_TEXT_CHARS
from .protocols import checked_turn, plain_call
from .steps import unanswerable
from .trace import EMIT
from .values import too_long

if TYPE_CHECKING:
    from threading import Semaphore

    from .events import TraceEvent
    from .journal import Journal
    from .observers import Observer, Subject
    from .toolbox import BoundTool

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]

WORKERS_PER_CALL = 16
"""Nested loops multiply workers, so a run has at most this many for each call it may make."""


class Host(ABC):
    """The settings of one run, and its way of calling and waiting.

    Settings are class attributes until a run sets them, which keeps a plain run cheap.
    """

    client: Any = None
    tools: Mapping[str, BoundTool] = MappingProxyType({})
    models: Mapping[str, str] | None = None
    approver: Callable[[ApprovalRequest], Any] | None = None
    on_event: Callable[[TraceEvent], object] | None = None
    observers: Sequence[Observer] = ()
    journal: Journal | None = None
    run_id: str | None = None
    fingerprint = ""
    max_concurrency = DEFAULT_CONCURRENCY
    watched = False
    """Whether events are wanted as they happen, by `journal` or `on_event`."""
    direct: Callable[..., Any] | None = None
    """The client's `complete`, where calling it is all that a plain `llm` step needs."""
    stopped: BaseException | None = None
    """The interruption that one branch met, which ends the others before their next call."""

    @abstractmethod
    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the application's code, sync or async, within the run's limit on calls."""

    @abstractmethod
    async def respond(self, request: ModelRequest) -> Any:
        """Call a `ModelClient`, within the run's limit on calls."""

    @abstractmethod
    async def matches(self, pattern: str, text: str) -> bool: ...

    @abstractmethod
    async def gather(self, work: Work, workers: int) -> None:
        """Run up to `workers` copies of `work` together. It never raises."""

    @abstractmethod
    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        """Call the runtime's own blocking code."""

    def branch_failed(self) -> None:  # noqa: B027
        """Called by the copy of `work` that met the failure, so that its siblings need not wait."""

    def count_pass(self) -> None:  # noqa: B027
        """Called as each pass of a loop or parallel branch starts. It may set `stopped`."""

    async def pause(self) -> None:  # noqa: B027
        """Let other work run. The interpreter awaits this at each pass of a loop."""

    def connect(self) -> None:  # noqa: B027
        """Set `direct`, if this host and its client allow it."""

    async def settle(self, value: Any) -> Any:
        """What a call of the application's code returned, awaited if it needs to be."""
        return await value if isawaitable(value) else value

    @property
    def dry(self) -> bool:
        return getattr(self.client, "dry_run", False) is True

    @property
    def overlaps(self) -> bool:
        return self.max_concurrency > 1 and getattr(self.client, "concurrent", False) is True

    def skips(self, tool: str) -> bool:
        """Whether this tool is left out, because it may have effects and the run is dry."""
        skipping = getattr(self.client, "skips_effects", False) is True
        return skipping and not self.tools[tool].effect_free

    @cached_property
    def identity(self) -> str:
        """What tells this run's idempotency keys from those of every other."""
        import os

        return f"{self.fingerprint}:{self.run_id or os.urandom(16).hex()}"

    def observed(self, subject: Subject, work: Awaitable[T]) -> Awaitable[T]:
        for observer in self.observers:
            work = observer.around(self, subject, work)
        return work

    async def model(self, request: ModelRequest) -> AgentTurn:
        work = self._model(request)
        return await (self.observed(request, work) if self.observers else work)

    async def _model(self, request: ModelRequest) -> AgentTurn:
        try:
            call = plain_call(self.client, request)
            if call is None:
                turn: AgentTurn = await self.respond(request)
            else:
                reply = await self.invoke(call[0], **call[1])
                method = "route" if "options" in call[1] else "complete"
                turn = AgentTurn(as_reply(reply, method)) if request.messages is None else reply
            if request.messages is not None:
                turn = checked_turn(turn)
        except Exception as error:
            raise_call_failure(error, request.step, request.site)
        if len(turn.text) > MAX_TEXT_CHARS:
            raise too_long("the reply")
        return turn

    async def tool(self, request: ToolRequest) -> Any:
        """A tool's result: text for a model, and else JSON of the declared type."""
        token = CURRENT_CALL.set((self.identity, request))
        try:
            return await self.observed(request, self._tool(request))
        except Exception as error:
            if request.for_model:
                return f"error: {describe(error)}"
            problem = f"tool '{request.tool}' failed in step '{request.step}': {describe(error)}"
            raise ToolError(problem) from error
        finally:
            CURRENT_CALL.reset(token)

    async def _tool(self, request: ToolRequest) -> Any:
        tool = self.tools[request.tool]
        if self.skips(request.tool):
            return tool.placeholder(request)
        return await self.invoke(tool.call, request)

    async def approve(self, request: ApprovalRequest) -> bool:
        answer: object = self.journal.answer(request) if self.journal else None
        if answer is None:
            if self.approver is None:
                waits = Suspended({request.site: request.question})
                raise waits if self.journal else unanswerable(request.step)
            try:
                answer = await self.invoke(self.approver, request)
            except Exception as error:
                problem = f"the approver failed at step '{request.step}': {describe(error)}"
                raise WorkflowError(problem) from error
        if not isinstance(answer, bool):
            raise SetupError(f"the approver returned {type(answer).__name__}, not True or False")
        return answer


def as_reply(reply: object, method: str = "complete") -> str:
    """A reply that should be a `str`."""
    if not isinstance(reply, str):
        raise TypeError(f"the client's {method}() returned {type(reply).__name__}, not str")
    return str.__str__(reply)


def raise_call_failure(error: Exception, step: str, site: str) -> NoReturn:
    cause = str(error) if isinstance(error, LLMError) else describe(error)
    where = "emit" if step == EMIT else f"step '{step}'"
    failure = LLMError(f"the model call of {where} failed: {cause}")
    failure.usage = error.usage if isinstance(error, LLMError) else None
    raise (failure if step == EMIT else failure.at(step, site)) from error


def call_guarded(function: Callable[..., T], args: Any, kwargs: Any) -> T:
    """Call a function whose `StopIteration`, as from a spent mock, would break a coroutine."""
    try:
        return function(*args, **kwargs)
    except StopIteration as error:
        raise RuntimeError("it raised StopIteration, as a mock does when it runs out") from error


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a blocking run was suspended")


class BlockingHost(Host):
    """Calls on the caller's thread, and fans out on more."""

    _gate: Semaphore | None = None
    _spare_threads: Semaphore

    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._gate is None:
            return await self.settle(call_guarded(function, args, kwargs))
        with self._gate:
            if self.stopped:
                raise self.stopped
            return await self.settle(call_guarded(function, args, kwargs))

    def respond(self, request: ModelRequest) -> Coroutine[Any, Any, Any]:
        return self.invoke(self.client.respond, request)

    def connect(self) -> None:
        if ModelClient not in type(self.client).__mro__:
            self.direct = getattr(self.client, "complete", None)

    async def settle(self, value: Any) -> Any:
        if type(value) in (str, AgentTurn) or not isawaitable(value):
            return value
        from .background import wait_for

        return wait_for(value)

    async def matches(self, pattern: str, text: str) -> bool:
        from .regex import fullmatch

        return fullmatch(pattern, text)

    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        return function(*args)

    async def gather(self, work: Work, workers: int) -> None:
        if workers <= 1:
            await work()
            return
        import contextvars
        import threading
        import time

        if self._gate is None:
            self.direct = None
            self._gate = threading.Semaphore(self.max_concurrency)
            self._spare_threads = threading.Semaphore(self.max_concurrency * WORKERS_PER_CALL)

        def help_out() -> None:
            try:
                drive(work())
            finally:
                self._spare_threads.release()

        threads: list[threading.Thread] = []
        try:
            while len(threads) < workers - 1 and self._spare_threads.acquire(blocking=False):
                in_context = contextvars.copy_context().run
                threads.append(threading.Thread(target=in_context, args=[help_out], daemon=True))
                threads[-1].start()
            await work()
            # After Ctrl-C, calls in flight get a second in which to finish and be kept.
            deadline = time.monotonic() + 1
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()) if self.stopped else None)
        except BaseException as interruption:
            self.stopped = interruption
            raise
