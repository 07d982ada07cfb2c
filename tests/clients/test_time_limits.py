"""How long a call may take. The seconds here are simulated."""

import asyncio
import json
from contextlib import suppress

import pytest

from runtime_support import LLMError, ModelRequest
from tests.clients.simulated_time import respond
from tests.provider import Sink


def writing(seconds, *, then=None):
    """A model that writes a letter every ten seconds, and finishes, or `then` goes on as told."""

    async def serve(exchange):
        if not exchange.wire.body().get("stream"):
            await asyncio.sleep(10**6 if then else seconds)
            respond(exchange)
            return
        exchange.start(200, {"content-type": "text/event-stream"})
        for _ in range(seconds // 10):
            await asyncio.sleep(10)
            exchange.feed(_event({"delta": {"content": "x"}}))
        while then:
            await asyncio.sleep(10)
            if then == "pings":
                exchange.feed(b": still here\n\n")
        exchange.feed(_event({"finish_reason": "stop"}))

    return serve


def _event(choice):
    return f"data: {json.dumps({'choices': [choice]})}\n\n".encode()


@pytest.mark.parametrize(
    ("seconds", "fields", "requests"),
    [
        (150, {"stream": Sink()}, 1),
        (5000, {"stream": Sink()}, 1),
        (150, {}, 1),
        (1000, {}, 2),
        (1000, {"max_tokens": 60_000}, 1),
        (1000, {"timeout": 1001}, 1),
    ],
)
def test_a_long_healthy_reply_finishes(world, seconds, fields, requests):
    [text] = world.ask([world.client(writing(seconds))], **fields)
    assert text in ("ok", "x" * (seconds // 10))
    assert len(world.sent) == requests


def test_the_usage_tells_of_a_call_that_was_asked_again_as_a_stream(world):
    async def serve(exchange):
        await asyncio.sleep(0 if exchange.wire.body().get("stream") else 1000)
        respond(exchange)

    turn = world.loop.run_until_complete(world.client(serve).arespond(ModelRequest("m")))
    assert turn.usage == {"model": "m", "input_tokens": 100, "lost_attempts": 1}


@pytest.mark.parametrize(
    ("serve", "fields", "seconds"),
    [
        (writing(10, then="silence"), {"stream": Sink()}, 130),
        (writing(0, then="silence"), {"stream": Sink()}, 300),
        (writing(0, then="silence"), {}, 600),
        (writing(10, then="pings"), {"stream": Sink()}, 1810),
    ],
)
def test_a_reply_that_has_stopped_fails(world, serve, fields, seconds):
    [error] = world.ask([world.client(serve)], **fields)
    assert "nothing of the reply came" in str(error)
    assert round(world.seconds) == seconds


@pytest.mark.parametrize(
    ("fields", "seconds", "whose"), [({}, 45, "client's"), ({"timeout": 75}, 75, "step's")]
)
def test_a_timeout_ends_even_a_healthy_reply(world, fields, seconds, whose):
    [error] = world.ask([world.client(writing(150), timeout=45)], stream=Sink(), **fields)
    assert f"after {seconds} s (the {whose} timeout)" in str(error)
    assert round(world.seconds) == seconds


def test_a_timeout_covers_all_the_attempts(world):
    async def serve(exchange):
        await asyncio.sleep(4)
        respond(exchange, 503)

    [error] = world.ask([world.client(serve, timeout=10)])
    assert "(the client's timeout); before that: HTTP 503" in str(error)
    assert round(world.seconds) == 10


def test_calls_of_one_client_each_end_at_their_own_time(world):
    client = world.client(writing(100))

    async def seconds_taken(timeout):
        started = world.seconds
        with suppress(LLMError):
            await client.arespond(ModelRequest("m", "hi", timeout=timeout))
        assert asyncio.current_task().cancelling() == 0
        return round(world.seconds - started)

    calls = [world.loop.create_task(seconds_taken(each)) for each in (50, None, 5, 200, 20)]
    assert world.loop.run_until_complete(asyncio.gather(*calls)) == [50, 100, 5, 100, 20]
    assert world.loop.run_until_complete(seconds_taken(7)) == 7


def test_a_call_that_is_cancelled_as_it_times_out_stays_cancelled(world):
    async def serve(exchange):
        try:
            await asyncio.sleep(10)
        finally:
            asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        world.loop.run_until_complete(world.client(serve, timeout=1).arespond(ModelRequest("m")))
