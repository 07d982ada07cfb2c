"""A run's events as they happen, with the text of each reply as it is generated.

For each call, the deltas that stand add up to the reply exactly, whatever the client streamed.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from .calls import AgentTurn, ModelRequest
from .errors import LLMError
from .events import TraceEvent
from .observers import Observer, StepRun, Subject
from .reasoning import ReasoningFilter, without_reasoning

if TYPE_CHECKING:
    from .hosts import Host
    from .result import Result
    from .steps import InputsT
    from .workflow import Options, OutputT, StepsT, Workflow

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Delta:
    """More text of the reply that `site` is getting."""

    step: str
    site: str
    text: str


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """The last `text` that `site` streamed is void: it was rejected, or its call failed."""

    step: str
    site: str
    text: str


StreamEvent: TypeAlias = TraceEvent | Delta | Withdrawn
Listener = Callable[[StreamEvent], object]


class _Reply:
    """The `TokenSink` of one call."""

    def __init__(self, request: ModelRequest, listener: Listener) -> None:
        self._place = request.step, request.site
        self._listener = listener
        self._pieces: list[str] = []
        self._filter = ReasoningFilter()

    def write(self, text: str, /) -> None:
        self._add(self._filter.feed(text))

    def _add(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            self._listener(Delta(*self._place, text))

    def withdraw(self) -> None:
        self._filter = ReasoningFilter()
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            self._listener(Withdrawn(*self._place, text))

    def finish(self, text: str) -> None:
        """Reasoning with no opening mark is known only now, so it is withdrawn here."""
        reply = ""
        with suppress(LLMError):  # The text is all reasoning, which the step will report.
            reply = without_reasoning(text)
        if not reply.startswith("".join(self._pieces)):
            self.withdraw()
        self._add(reply[sum(map(len, self._pieces)) :])


class _Tap(Observer):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._latest: dict[str, _Reply] = {}
        """By site, the reply that the step may yet reject."""

    async def around(self, host: Host, subject: Subject, work: Awaitable[T]) -> T:
        if isinstance(subject, StepRun):
            try:
                return await work
            finally:
                self._latest.pop(subject.site, None)
        if not isinstance(subject, ModelRequest):
            return await work
        subject.stream = reply = self._latest[subject.site] = _Reply(subject, self._listener)
        try:
            turn = await work
        except Exception:
            reply.withdraw()
            raise
        finally:
            subject.stream = None
        assert isinstance(turn, AgentTurn)
        reply.finish(turn.text)
        return turn

    def hear(self, event: TraceEvent) -> None:
        self._listener(event)
        rejected = event.phase in ("contract", "route") and "response" in event.data
        if rejected and (reply := self._latest.get(event.data.get("site", event.data["step"]))):
            reply.withdraw()


def listen(host: Host, listener: Listener) -> None:
    """Send every event of a run that has not begun to `listener`, and still to its `on_event`."""
    tap, on_event = _Tap(listener), host.on_event

    def hear(event: TraceEvent) -> None:
        if on_event:
            on_event(event)
        tap.hear(event)

    host.observers = (*host.observers, tap)
    host.on_event, host.watched = hear, True


async def stream(
    workflow: Workflow[InputsT, OutputT, StepsT],
    inputs: InputsT,
    client: object,
    tools: object,
    options: Options,
) -> AsyncGenerator[StreamEvent | Result[OutputT, StepsT], None]:
    """The events of a run and then its result. Closing this cancels the run."""
    import asyncio
    from threading import get_ident

    from .asyncio_host import AsyncioHost

    loop, thread = asyncio.get_running_loop(), get_ident()
    queue: asyncio.Queue[StreamEvent | asyncio.Event | None] = asyncio.Queue()

    def put(event: StreamEvent) -> None:
        if get_ident() == thread:
            queue.put_nowait(event)
        else:
            with suppress(RuntimeError):  # A call on a thread can outlive its loop.
                loop.call_soon_threadsafe(queue.put_nowait, event)

    class PacedHost(AsyncioHost):
        """Starts a call only when the reader has taken all before it and asks for more.

        So a reader that has left pays for no new call, even before this generator is closed.
        """

        async def caught_up(self) -> None:
            queue.put_nowait(reached := asyncio.Event())
            await reached.wait()

        async def model(self, request: ModelRequest) -> AgentTurn:
            await self.caught_up()
            return await super().model(request)

        async def tool(self, request: Any) -> Any:
            await self.caught_up()
            return await super().tool(request)

    host = PacedHost()
    work = workflow.start(host, inputs, client, tools, options)
    listen(host, put)
    run = loop.create_task(work)
    ended = asyncio.gather(run, return_exceptions=True)  # An error that nobody reads is no warning.
    ended.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (item := await queue.get()) is not None:
            if isinstance(item, asyncio.Event):
                item.set()
            else:
                yield item
        yield run.result()
    finally:
        if run.cancel():
            await asyncio.shield(ended)  # A second cancellation must not cut its clean-up short.
