import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime_support.core.background import wait_for
from runtime_support.core.calls import ModelRequest
from tests.provider import Sink

IN_FLIGHT = 210
PROMPTS = [str(number) for number in range(IN_FLIGHT)]


async def gather(client, prompts):
    turns = await asyncio.gather(*(client.arespond(ModelRequest("m", p)) for p in prompts))
    return [turn.text for turn in turns]


@pytest.mark.parametrize("threaded", [True, False])
def test_many_calls_are_in_flight_and_connections_are_reused(provider, shape, threaded):
    together = threading.Barrier(IN_FLIGHT, timeout=30)
    provider.script = [lambda request: [together.wait(), request.prompt][1]]

    async def twice(client):
        async with client:
            return [await gather(client, PROMPTS) for _ in range(2)]

    if threaded:
        with provider.client(shape) as client, ThreadPoolExecutor(IN_FLIGHT) as threads:
            rounds = [list(threads.map(client.complete, PROMPTS, PROMPTS)) for _ in range(2)]
    else:
        rounds = asyncio.run(twice(provider.client(shape)))
    assert rounds == [PROMPTS, PROMPTS]
    assert len({request.port for request in provider.requests}) == IN_FLIGHT


def test_loops_on_several_threads_share_a_client(provider, shape):
    provider.script = [lambda request: request.prompt]
    client = provider.client(shape)
    with ThreadPoolExecutor(4) as threads:
        answers = threads.map(lambda p: asyncio.run(gather(client, [p] * 3)), PROMPTS[:12])
        assert list(answers) == [[prompt] * 3 for prompt in PROMPTS[:12]]


def test_a_cancelled_call_stops_and_leaves_the_client_usable(provider, shape):
    arrived, release = threading.Event(), threading.Event()
    provider.script = [lambda _: [arrived.set(), release.wait(10), "late"][2], "next"]

    async def main(client):
        call = asyncio.create_task(gather(client, ["slow"]))
        await asyncio.to_thread(arrived.wait, 20)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        release.set()
        return await gather(client, ["quick"])

    assert asyncio.run(main(provider.client(shape))) == ["next"]


LIVES = """
import asyncio, gc, os, sys
from runtime_support import ModelRequest
from runtime_support.clients.anthropic import AnthropicClient
from runtime_support.clients.openai_compat import OpenAICompatClient

def new():
    kind = AnthropicClient if sys.argv[1] == "anthropic" else OpenAICompatClient
    return kind(base_url=sys.argv[2], api_key="key")

async def call(client):
    await asyncio.gather(*(client.arespond(ModelRequest("m", "hi")) for _ in range(3)))

async def closed_by_with():
    with new() as client:
        await call(client)

async def dropped():
    await call(new())
    gc.collect()
    await call(new())

shared = new()
assert not {"anthropic", "aiohttp", "httpx2"} & set(sys.modules)
for life in (lambda: call(shared), lambda: call(shared), closed_by_with, dropped):
    asyncio.run(life())
shared.complete("m", "hi")
shared.close()
shared.complete("m", "hi")
"""
BARE_LOOPS = """
for close in (True, False):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(call(shared))
    if close:
        loop.close()
"""


@pytest.mark.parametrize(("code", "flags"), [(LIVES, ["-Wd"]), (LIVES + BARE_LOOPS, [])], ids="ab")
def test_a_client_that_is_never_closed_makes_no_noise(provider, shape, code, flags):
    command = [sys.executable, *flags, "-c", code, shape, getattr(provider, f"{shape}_url")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_forked_child_opens_its_own_connection(provider, shape, monkeypatch):
    client = provider.client(shape)
    client.complete("m", "parent")
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        client.complete("m", "child")
        client.close()
    client.complete("m", "parent")
    first, child, again = (request.port for request in provider.requests)
    assert first == again != child


def test_a_sink_runs_on_its_callers_thread_and_holds_up_no_other_call(provider, shape):
    client, seen = provider.client(shape, timeout=20), []

    class Slow(Sink):
        def write(self, text):
            seen.append((threading.current_thread(), client.complete("m", "meanwhile")))

    client.respond(ModelRequest("m", "hi", stream=Slow()))
    assert seen == [(threading.current_thread(), "ok")]


def test_a_sink_that_raises_ends_the_call(provider, shape, ask):
    class Broken(Sink):
        def write(self, text):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        ask(provider.client(shape), stream=Broken())
    assert len(provider.requests) == 1


def test_an_async_tool_that_blocks_holds_up_no_call(provider, shape):
    client = provider.client(shape)

    async def tool():
        return ThreadPoolExecutor(1).submit(client.complete, "m", "hi").result(20)

    assert wait_for(tool()) == "ok"


def test_closing_lets_a_call_in_flight_finish(provider, shape, ask):
    client = provider.client(shape)
    provider.script = [lambda _: [client.close(), time.sleep(0.02), "first"][2], "second"]
    assert [ask(client).text, ask(client).text] == ["first", "second"]
    first, second = provider.requests
    assert first.port != second.port


@pytest.mark.skipif(os.name != "posix", reason="uses signals")
@pytest.mark.parametrize("stream", [None, Sink()])
def test_ctrl_c_ends_a_blocking_call(provider, shape, stream):
    client, release = provider.client(shape), threading.Event()

    def interrupt(_):
        time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return release.wait(20) and "late"

    provider.script = [interrupt, "next"]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            client.respond(ModelRequest("m", "hi", stream=stream))
    finally:
        signal.signal(signal.SIGINT, previous)
        release.set()
    assert client.complete("m", "hi") == "next"


def test_a_thread_can_call_after_the_main_one_has_ended(provider):
    code = """
import sys, threading, runtime_support as rt
client = rt.OpenAICompatClient(sys.argv[1])
def later():
    threading.main_thread().join()
    print(client.complete("m", ""))
threading.Thread(target=later).start()
"""
    url = provider.openai_url.replace("127.0.0.1", "localhost")
    done = subprocess.run([sys.executable, "-c", code, url], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("ok\n", "")
