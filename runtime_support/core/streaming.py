"""A run's events as they happen, with the text of each reply as it is generated.

For each call, the deltas that stand add up to the reply exactly, whatever the client streamed.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from threading import get_ident
from typing import Any, TypeAlias, TypeVar

from ..contracts.reasoning import ReasoningFilter, reply_or_nothing
from ..trace import TraceEvent
from .asyncio_executor import AsyncioExecutor
from .calls import AgentTurn, ModelRequest
from .config import Config, Observer, StepRun, Subject
from .events import Event, Rejected
from .executor import LocalExecutor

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


class StreamedText:
    """A `TokenSink` that passes on each piece, and on a withdrawal all the text that is void."""

    def __init__(
        self, on_write: Callable[[str], object], on_withdraw: Callable[[str], object]
    ) -> None:
        self._on_write, self._on_withdraw = on_write, on_withdraw
        self._pieces: list[str] = []

    def write(self, text: str, /) -> None:
        if text:
            self._pieces.append(text)
            self._on_write(text)

    def withdraw(self) -> None:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            self._on_withdraw(text)

    def finish(self, reply: str) -> None:
        """Write what the reply has beyond the streamed text, or start over if the two differ."""
        if not reply.startswith("".join(self._pieces)):
            self.withdraw()
        self.write(reply[sum(map(len, self._pieces)) :])


class _Reply:
    """The `TokenSink` of one call, which keeps a model's reasoning from the listener."""

    def __init__(self, request: ModelRequest, listener: Listener) -> None:
        place = request.step, request.site
        self._filter = ReasoningFilter()
        self._text = StreamedText(
            lambda text: listener(Delta(*place, text)),
            lambda text: listener(Withdrawn(*place, text)),
        )

    def write(self, text: str, /) -> None:
        self._text.write(self._filter.feed(text))

    def withdraw(self) -> None:
        self._filter = ReasoningFilter()
        self._text.withdraw()

    def finish(self, text: str) -> None:
        """Reasoning with no opening mark is known only now, so it is withdrawn here."""
        self._text.finish(reply_or_nothing(text))


class _Tap(Observer):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._latest: dict[str, _Reply] = {}
        """By site, the reply that the step may yet reject."""

    async def around(self, config: Config, subject: Subject, work: Awaitable[T]) -> T:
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

    def hear(self, event: Event) -> None:
        self._listener(event.render())
        if isinstance(event, Rejected) and (reply := self._latest.get(event.site)):
            reply.withdraw()


def listening(config: Config, listener: Listener) -> Config:
    """The configuration, with every event and every piece of a reply sent to `listener` too."""
    tap = _Tap(listener)
    return config._replace(
        observers=(*config.observers, tap), listeners=(*config.listeners, tap.hear)
    )


async def stream(
    config: Config, start: Callable[[LocalExecutor], Coroutine[Any, Any, T]]
) -> AsyncGenerator[StreamEvent | T, None]:
    """The events of a run and then its result. Closing this cancels the run."""
    loop, thread = asyncio.get_running_loop(), get_ident()
    queue: asyncio.Queue[StreamEvent | asyncio.Event | None] = asyncio.Queue()

    def put(event: StreamEvent) -> None:
        if get_ident() == thread:
            queue.put_nowait(event)
        else:
            with suppress(RuntimeError):  # A call on a thread can outlive its loop.
                loop.call_soon_threadsafe(queue.put_nowait, event)

    async def reader_caught_up() -> None:
        """A call starts only when the reader has taken all before it and asks for more.

        So a reader that has left pays for no new call, even before this generator is closed.
        """
        queue.put_nowait(reached := asyncio.Event())
        await reached.wait()

    run = loop.create_task(start(AsyncioExecutor(listening(config, put), reader_caught_up)))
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
