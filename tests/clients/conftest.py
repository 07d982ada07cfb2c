import asyncio
import os
from contextlib import closing

import pytest

from runtime_support.clients import pacer, retries
from runtime_support.core.calls import ModelRequest
from tests.clients.simulated_time import World
from tests.provider import Provider, Sink


@pytest.fixture(autouse=True)
def clean_settings(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.002)
    pacer._pacers.clear()  # A port is used again, by another provider.
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)


@pytest.fixture
def world(monkeypatch):
    with closing(World(monkeypatch)) as simulated:
        yield simulated


@pytest.fixture
def provider():
    with Provider("ok") as running:
        yield running


@pytest.fixture(params=["openai", "anthropic"])
def shape(request):
    return request.param


@pytest.fixture(params=["blocking", "asyncio", "blocking stream", "asyncio stream"])
def ask(request):
    """Make one call in each of the four ways, which must all give the same turn."""

    def call(client, prompt="hi", **fields):
        if "stream" in request.param:
            fields.setdefault("stream", Sink())
        asked = ModelRequest("m", prompt, **fields)
        if "asyncio" in request.param:
            turn = asyncio.run(client.arespond(asked))
        else:
            turn = client.respond(asked)
        assert asked.stream is None or asked.stream.text == turn.text
        return turn

    return call
