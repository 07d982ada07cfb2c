"""Real clients on a clock that jumps to the next timer, so that minutes of waiting take no time."""

import asyncio
import json
import selectors
from types import SimpleNamespace

from runtime_support import LLMError, ModelRequest, OpenAICompatClient
from runtime_support.clients import pacer, retries, time_limit
from runtime_support.clients.transport import Transport
from tests import account as accounts
from tests.support import NOWHERE

START = 1000.37
ROUND_TRIP = 0.01
REPLY = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 100}}


class _Jumping(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and nothing will wake one"
        self.now += timeout + 1e-7
        return []


class _Session:
    async def close(self):
        pass


class _Direct(Transport):
    def _open(self):
        return _Session()

    async def send(self, session, exchange):
        await self.serve(exchange)


class World:
    def __init__(self, monkeypatch):
        self._clock = clock = _Jumping()
        self.loop = asyncio.SelectorEventLoop(clock)
        self.loop.time = lambda: clock.now
        for module in pacer, retries, time_limit:
            monkeypatch.setattr(module, "monotonic", self.loop.time)
        monkeypatch.setattr(accounts, "time", SimpleNamespace(monotonic=self.loop.time))
        monkeypatch.setattr(pacer, "network", SimpleNamespace(start=self.loop.create_task))
        self.sent = []
        """The second and the prompt of each request."""

    @property
    def seconds(self):
        return self._clock.now - START

    def client(self, serve, **options):
        """A client whose requests go to a coroutine function of the exchange."""

        async def noted(exchange):
            self.sent.append((self.seconds, exchange.wire.request.prompt))
            await asyncio.sleep(ROUND_TRIP)
            await serve(exchange)

        client = OpenAICompatClient(**{"base_url": NOWHERE, "api_key": "k"} | options)
        client._transport = _Direct(client._endpoint)
        client._transport.serve = noted
        return client

    def ask(self, clients, count=1, **fields):
        """Start calls all at once, on each client in turn. Gives the texts and errors."""

        async def one(number):
            try:
                request = ModelRequest("m", str(number), **fields)
                return (await clients[number % len(clients)].arespond(request)).text
            except LLMError as error:
                return error

        async def all_of_them():
            return await asyncio.gather(*map(one, range(count)))

        self._clock.now = max(self._clock.now, START)
        return self.loop.run_until_complete(all_of_them())

    def close(self):
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()


def respond(exchange, status=200, body=REPLY, headers=None):
    exchange.start(status, headers or {})
    exchange.feed(json.dumps(body).encode())


def limited_by(account):
    async def serve(exchange):
        try:
            headers = account.admit("openai", 100)
        except accounts.Refusal as refusal:
            respond(exchange, refusal.status, refusal.body, refusal.headers)
            return
        await asyncio.sleep(account.latency)
        account.release()
        respond(exchange, headers=headers)

    return serve


def always(status, body=None, headers=None):
    async def serve(exchange):
        respond(exchange, status, body, headers)

    return serve
