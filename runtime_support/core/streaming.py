"""A run's events as they happen, with the text of each reply as it is generated.

For each call, the deltas that stand add up to the reply exactly, whatever the client streamed.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from threading import get_ident
from typing import Any, TypeAlias, TypeVar

from ..contracts.partial import NOTHING, PartialReader
from ..contracts.reasoning import ReasoningFilter, reply_or_nothing
from ..contracts.schemas import Schema
from ..contracts.values import plain
from ..trace import TraceEvent
from .asyncio_executor import AsyncioExecutor
from .calls import AgentTurn, ModelRequest
from .config import Config, Observer, StepRun, Subject
from .events import AgentFinished, Event, Produced, Rejected
from .executor import LocalExecutor
from .model_steps import ModelStep

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Delta:
    """More text of the reply that `site` is getting."""

    step: str
    site: str
    text: str


@dataclass(frozen=True, slots=True)
class Withdrawn:
    """The last `text` that `site` streamed is void: it was rejected, or its call failed.

    So is each `Partial` that was read from it.
    """

    step: str
    site: str
    text: str


@dataclass(frozen=True, slots=True)
class Partial:
    """The value so far of the typed reply that `site` is getting, as plain dicts and lists.

    It has no half-written number, label or key. Later values share its finished parts, so copy
    it before changing it.
    """

    step: str
    site: str
    value: Any


StreamEvent: TypeAlias = TraceEvent | Delta | Withdrawn | Partial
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
    """The `TokenSink` of one call, which keeps a model's reasoning from the listener.

    With the `schema` of the step's type, it gives partial values too.
    """

    def __init__(self, request: ModelRequest, listener: Listener, schema: Schema | None) -> None:
        self._place = request.step, request.site
        self._listener, self._schema = listener, schema
        self._reader = PartialReader(schema) if schema else None
        self._filter = ReasoningFilter()
        self._text = StreamedText(self._written, self._withdrawn)

    def _written(self, text: str) -> None:
        self._listener(Delta(*self._place, text))
        if self._reader and (value := self._reader.feed(text)) is not NOTHING:
            self._listener(Partial(*self._place, value))

    def _withdrawn(self, text: str) -> None:
        self._reader = PartialReader(self._schema) if self._schema else None
        self._listener(Withdrawn(*self._place, text))

    def write(self, text: str, /) -> None:
        self._text.write(self._filter.feed(text))

    def withdraw(self) -> None:
        self._filter = ReasoningFilter()
        self._text.withdraw()

    def finish(self, turn: AgentTurn) -> None:
        """Reasoning with no opening mark is known only now, so it is withdrawn here."""
        self._text.finish(reply_or_nothing(turn.text))
        if turn.tool_calls and self._reader and self._reader.latest is not NOTHING:
            self.withdraw()  # It looked like the answer, but the agent goes on.

    def accept(self, output: object) -> None:
        """The last partial value is the step's output, even if the reply had to be mended."""
        if self._reader and (value := plain(output)) != self._reader.latest:
            self._listener(Partial(*self._place, deepcopy(value)))


class _Tap(Observer):
    def __init__(self, listener: Listener, previewed: Iterable[ModelStep[Any]]) -> None:
        self._listener = listener
        self._schemas = {
            id(step.contract.schema): step.shape.schema
            for step in previewed
            if step.contract and step.contract.schema
        }
        """The schema of each type, by the one that is sent for it, which may wrap it."""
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
        reply = _Reply(subject, self._listener, self._schemas.get(id(subject.schema)))
        subject.stream = self._latest[subject.site] = reply
        try:
            turn = await work
        except Exception:
            reply.withdraw()
            raise
        finally:
            subject.stream = None
        assert isinstance(turn, AgentTurn)
        reply.finish(turn)
        return turn

    def hear(self, event: Event) -> None:
        reply = self._latest.get(event.site)
        if reply and isinstance(event, Produced | AgentFinished):
            reply.accept(event.output)
        self._listener(event.render())
        if reply and isinstance(event, Rejected):
            reply.withdraw()


def listening(
    config: Config, listener: Listener, previewed: Iterable[ModelStep[Any]] = ()
) -> Config:
    """The configuration, with every event and every piece of a reply sent to `listener` too.

    So are the partial values of those `previewed` steps that are typed.
    """
    tap = _Tap(listener, previewed)
    return config._replace(
        observers=(*config.observers, tap), listeners=(*config.listeners, tap.hear)
    )


async def stream(
    config: Config,
    start: Callable[[LocalExecutor], Coroutine[Any, Any, T]],
    previewed: Iterable[ModelStep[Any]],
) -> AsyncGenerator[StreamEvent | T, None]:
    """The events of a run and then its result. Closing this cancels the run."""
    loop, thread = asyncio.get_running_loop(), get_ident()
    queue: asyncio.Queue[StreamEvent | asyncio.Event | None] = asyncio.Queue()
    from_threads: deque[StreamEvent | asyncio.Event | None] = deque()

    def put(event: StreamEvent | asyncio.Event | None) -> None:
        if get_ident() == thread:
            take_from_threads()  # They came first, though the loop may not have heard of them.
            queue.put_nowait(event)
        else:
            from_threads.append(event)
            with suppress(RuntimeError):  # A call on a thread can outlive its loop.
                loop.call_soon_threadsafe(take_from_threads)

    def take_from_threads() -> None:
        while from_threads:
            queue.put_nowait(from_threads.popleft())

    async def reader_caught_up() -> None:
        """A call starts only when the reader has taken all before it and asks for more.

        So a reader that has left pays for no new call, even before this generator is closed.
        """
        put(reached := asyncio.Event())
        await reached.wait()

    executor = AsyncioExecutor(listening(config, put, previewed), reader_caught_up)
    run = loop.create_task(start(executor))
    ended = asyncio.gather(run, return_exceptions=True)  # An error that nobody reads is no warning.
    ended.add_done_callback(lambda _: put(None))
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
