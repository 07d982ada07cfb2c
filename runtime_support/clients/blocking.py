"""A blocking model call: the async call, made on a background loop while the caller waits."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from ..core.background import BackgroundLoop, DaemonLoop, result_of
from ..core.calls import AgentTurn, ModelRequest, TokenSink

network = BackgroundLoop(DaemonLoop)
"""No code of the application's runs on it, so a slow tool or sink holds up no other call."""

stalled_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("stalled", default=None)
"""The event loop that stands still until this call returns, if async code made a blocking call."""


class _Relay:
    """A sink that queues its work, for the caller's thread to do."""

    def __init__(self, sink: TokenSink) -> None:
        self._sink = sink
        self.work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def write(self, text: str, /) -> None:
        self.work.put(partial(self._sink.write, text))

    def withdraw(self) -> None:
        self.work.put(self._sink.withdraw)


def respond(
    call: Callable[[ModelRequest], Awaitable[AgentTurn]], request: ModelRequest
) -> AgentTurn:
    loop = asyncio._get_running_loop()

    async def called(request: ModelRequest) -> AgentTurn:
        stalled_loop.set(loop)
        return await call(request)

    if request.stream is None:
        return result_of(network.start(called(request)))
    relay = _Relay(request.stream)
    started = network.start(called(replace(request, stream=relay)))
    try:
        started.add_done_callback(lambda _: relay.work.put(None))
        for work in iter(relay.work.get, None):
            work()
    finally:
        started.cancel()
    return result_of(started)
