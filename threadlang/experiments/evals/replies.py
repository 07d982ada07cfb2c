"""Paying for each model call once, and noting what a run's calls cost when they were made."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import runtime_support as rt
from runtime_support import KeptReply, request_key
from runtime_support.store import RunStore

T = TypeVar("T")

_REUSED = "reused"
"""In the usage of a reused call, the usage that it had when it was made."""


class Outage(Exception):
    """Carries a failure that every call would meet past any `catch` or fallback."""

    def __init__(self, error: rt.LLMError) -> None:
        super().__init__(str(error))
        self.error = error


@dataclass(frozen=True, slots=True)
class Paid:
    """A model call, with the cost and time that it had when it was really made."""

    step: str
    cost_usd: float | None
    reused: bool


class Replies:
    """The replies that the runs of one command share, and what those runs may spend."""

    def __init__(self, store: RunStore, fresh: bool, options: rt.Options) -> None:
        self._store, self.fresh = store, fresh
        self.prices, limit = options.get("prices"), options.get("max_cost")
        self._budget = None if limit is None else rt.Budget(limit, self.prices)
        self._written: set[str] = set()
        self._unstored: dict[str, KeptReply] = {}
        self._asking = WeakValueDictionary[str, asyncio.Lock]()
        self.made = self.reused = 0
        self._spent: float | None = 0.0
        store.database.open_for_writing()

    @property
    def spent_usd(self) -> float | None:
        """What the calls that were made cost, or None if a price is unknown."""
        return self._spent and round(self._spent, 9)

    async def get(
        self, client: rt.ModelClient, request: rt.ModelRequest, key: str, stored: bool
    ) -> tuple[KeptReply, bool]:
        """The reply, and whether it was kept from before."""
        async with self._asking.setdefault(key, asyncio.Lock()):
            kept = self._unstored.get(key)
            if stored and (key in self._written or not self.fresh):
                kept = self._store.database.read(KeptReply.load, key)
            if kept:
                self.reused += 1
                return kept, True
            reply = await self._call(client, request)
            if stored:
                reply = self._store.database.write(reply.save, key, self.fresh)
                self._written.add(key)
            else:
                self._unstored[key] = reply
            return reply, False

    async def _call(self, client: rt.ModelClient, request: rt.ModelRequest) -> KeptReply:
        caller = self._budget.limiting(client) if self._budget and not client.dry_run else client
        self.made += 1
        start, failure = time.monotonic(), None
        try:
            # A call with a fallback would give up on a rate limit, and here it should wait.
            turn = await caller.arespond(replace(request, fallbacks=0))
        except rt.BudgetError:
            self.made -= 1
            raise
        except rt.LLMError as error:
            if error.shared or not error.usage:
                raise
            # A billed failure, such as a reply that was cut off, is a sample like any other.
            turn, failure = rt.AgentTurn("", usage=error.usage), str(error)
        seconds = time.monotonic() - start
        if isinstance(client, rt.RemoteClient):
            seconds = client.last_call_seconds() or seconds
        usage = {"model": request.model, **(turn.usage or {})}
        cost = self.cost(usage)
        self._spent = None if cost is None or self._spent is None else self._spent + cost
        return KeptReply(turn, seconds, failure)

    def cost(self, usage: dict[str, Any]) -> float | None:
        stated: float | None = usage.get("cost_usd")
        return rt.cost_of(usage, self.prices) if stated is None else stated


def restore_usage(result: rt.Result[Any, Any]) -> None:
    """Make the trace that of a real run, so that no score depends on what was reused."""
    for event in result.trace:
        if _REUSED in (usage := event.data.get("usage") or {}):
            event.data["usage"] = usage[_REUSED]


class Meter(rt.ModelClient):
    """The client and the observer of one run. It calls only tools that have no effects.

    `sample` tells this run's replies from those of the other repeats of its case.
    """

    skips_effects = True

    def __init__(self, client: rt.ModelClient, replies: Replies, sample: object, case: str) -> None:
        self._client, self._replies, self._sample, self._case = client, replies, sample, case
        self.dry_run, self.concurrent = client.dry_run, client.concurrent
        self._asked: Counter[str] = Counter()
        self.calls: list[Paid] = []
        self.seconds: dict[rt.Site, float] = {}
        """How long the calls of each site took, to models and to tools."""

    def client_of(self, provider: str | None) -> rt.ModelClient:
        return self._client.client_of(provider)

    def respond(self, request: rt.ModelRequest) -> rt.AgentTurn:
        return asyncio.run(self.arespond(request))

    async def arespond(self, request: rt.ModelRequest) -> rt.AgentTurn:
        client, site = self.client_of(request.provider), rt.Site(request.site)
        # Nothing says what another kind of client answers by, so its replies are never stored.
        endpoint = client.identity if isinstance(client, rt.RemoteClient) else None
        asked = request_key(request, endpoint or [self._case, site, request.provider], self._sample)
        self._asked[asked] += 1  # A run that asks the same thing twice wants two samples.
        key = f"{asked}-{self._asked[asked]}"
        reply, reused = await self._replies.get(client, request, key, stored=bool(endpoint))
        turn = reply.turn
        usage = {"model": request.model, **(turn.usage or {})}
        cost = self._replies.cost(usage)
        self.calls.append(Paid(site.without_passes, cost, reused))
        self.seconds[site] = self.seconds.get(site, 0) + reply.seconds
        if reused and not self.dry_run:  # The store's totals are of money that was spent.
            as_made = turn.usage and usage | {"cost_usd": cost}
            turn = replace(turn, usage={"cost_usd": 0.0, _REUSED: as_made})
        if reply.failure is not None:
            error = rt.LLMError(reply.failure)
            error.usage = turn.usage
            raise error
        return turn

    async def around(self, config: rt.Config, subject: rt.Subject, work: Awaitable[T]) -> T:
        start = time.monotonic()
        try:
            return await work
        except rt.LLMError as error:
            if error.shared:
                raise Outage(error) from None
            raise
        finally:
            if isinstance(subject, rt.ToolRequest):
                site = rt.Site(subject.site)
                self.seconds[site] = self.seconds.get(site, 0) + time.monotonic() - start
