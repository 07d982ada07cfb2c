"""The line in which calls wait for a provider: one for each base URL, key and model in a process.

Calls go in the order in which they first came, from whatever thread or event loop. A refused call
keeps its place. `Allowance` says how fast the line may move, and this module says when to stop
hoping that it will.
"""

import asyncio
import heapq
import itertools
import math
import os
import threading
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from ..core.budget import Budget
from ..errors import BudgetError
from ..trace import Usage
from .allowance import LONGEST_BACKOFF, Allowance, Attempt
from .blocking import network, stalled_loop
from .failures import Failure
from .rate_headers import used_up

PATIENCE = 8.0
"""For how many seconds a provider that has served nothing may refuse every call."""
PATIENCE_ONCE_SERVED = 75.0
"""The same for one that was serving calls, or that names a limit which another process may have
used up: long enough for a limit by the minute to reopen."""
LONGEST_WAIT = 120.0
"""The most that a provider may ask for, unless the caller's timeout is longer."""
_LEAST_ROUNDS = 4
_LEAST_FAILURES = 2
_KEEPS_PLACE = 3
"""After this many refusals a call goes to the back, in case it is the call that is at fault."""
_PASSED_OVER, _PASSED_OVER_SECONDS = 10, 300.0
_LONGEST_UNASKED_PAUSE = 5.0
_BETWEEN_LOOKS = 5.0
_MAX_PACERS = 1024


class KnownLimits(NamedTuple):
    at_once: float = math.inf
    spacing: float = 0.0
    """Seconds from one call to the next."""


class TurnedAway(Exception):
    """The call ahead in the line met a failure that this one would meet too."""

    def __init__(self, failure: Failure, cause: str) -> None:
        super().__init__(cause)
        self.failure = failure


@dataclass(slots=True, eq=False)
class Place:
    """One call's place in the line, through all its attempts."""

    limits: KnownLimits
    timeout: float | None
    loop: asyncio.AbstractEventLoop
    budget: Budget | None = None
    """Once this is spent, the call leaves the line unsent."""
    number: int = 0
    came: float = 0.0
    attempt: Attempt | None = None
    """Set while it has the turn."""
    refusals: int = 0
    passed_over: int = 0
    """How often it was refused again though other calls had been served in between."""
    refused_at: float = math.inf
    not_before: float = 0.0
    """When the wait that its last refusal asked for is over."""


@dataclass(order=True, slots=True)
class _Waiter:
    number: int
    place: Place = field(compare=False)
    called: asyncio.Future[Exception | None] = field(compare=False)
    left: bool = field(default=False, compare=False)

    def call(self, news: Exception | None) -> bool:
        """Wake it, from any thread. False if its event loop is gone."""
        with suppress(RuntimeError):
            self.called.get_loop().call_soon_threadsafe(self._wake, news)
            return True
        return False

    def _wake(self, news: Exception | None) -> None:
        if not self.called.done():
            self.called.set_result(news)


class Pacer:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # The garbage collector may end an abandoned call.
        self._allowance = Allowance()
        self._line: list[_Waiter] = []
        self._numbers = itertools.count(1)
        self._running: set[Place] = set()
        self._loops: Counter[asyncio.AbstractEventLoop] = Counter()
        """How many of the running calls each has."""
        self.waiting = 0
        self._last_sent = self._last_served = self._last_round = -math.inf
        self._alarm = self._refusing_since = math.inf
        self._rounds = 0
        """How often calls were sent and refused since one was last served."""
        self._failures = 0
        """How many calls have failed since then, as any call would."""

    @property
    def running(self) -> int:
        return len(self._running)

    async def enter(self, place: Place) -> None:
        """Wait for a turn, which `leave` must end whatever happens here.

        Raises `TurnedAway` or `BudgetError`.
        """
        if place.budget:
            place.budget.check()
        if place.refusals and place.not_before > self._allowance.paused_until:
            with self._holding():  # The others need not wait, so it stands aside.
                await asyncio.sleep(place.not_before - monotonic())
        with self._lock:
            now = monotonic()
            if not place.number:
                place.number, place.came = next(self._numbers), now
            if (not self._line and self._opens_at(place) <= now) or self._stalls_others():
                return self._admit(place, now, held=False)
            waiter = _Waiter(place.number, place, place.loop.create_future())
            heapq.heappush(self._line, waiter)
            self._advance()
        try:
            with self._holding():
                if news := await waiter.called:
                    raise news
        finally:
            with self._lock:
                waiter.left = True

    @contextmanager
    def _holding(self) -> Iterator[None]:
        with self._lock:
            self.waiting += 1
        try:
            yield
        finally:
            with self._lock:
                self.waiting -= 1

    def leave(self, place: Place) -> None:
        with self._lock:
            self._release(place)
            if self._line:
                self._advance()

    def served(self, headers: Mapping[str, str], usage: Usage, age: float) -> None:
        """Take note of a reply to a call that was sent `age` seconds ago."""
        with self._lock:
            now = self._last_served = monotonic()
            self._refusing_since, self._rounds, self._failures = math.inf, 0, 0
            self._allowance.served(now, len(self._running) - 1, bool(self._line), headers)
            if spent := used_up(headers, usage, age):
                # Most providers give an allowance back bit by bit: one call's worth is enough.
                seconds, calls = spent
                pause = seconds if seconds <= _LONGEST_UNASKED_PAUSE else seconds / calls
                self._allowance.used_up(now, now + pause, calls / seconds)

    def refused(self, place: Place, failure: Failure, headers: Mapping[str, str]) -> str | None:
        """Take note of a refusal. Gives the reason to give up, if there is one."""
        with self._lock:
            assert place.attempt
            now, wait = monotonic(), failure.wait or 0
            if place.attempt.sent >= self._last_round:
                self._last_round, self._rounds = now, self._rounds + 1
            self._refusing_since = min(self._refusing_since, now)
            place.refusals += 1
            place.passed_over += place.refused_at < self._last_served
            place.refused_at, place.not_before = now, now + wait
            if place.refusals % _KEEPS_PLACE == 0:
                place.number = next(self._numbers)
            if place.passed_over >= _PASSED_OVER and now - place.came > _PASSED_OVER_SECONDS:
                failure.shared = False
                return "other calls are served, so this one may be larger than the limit allows"
            if reason := self._hopeless(place, now, failure):
                return reason
            refill = spent.seconds if (spent := used_up(headers, {}, 0)) else None
            self._allowance.refused(place.attempt, now, self.running - 1, wait, refill)
            return None

    def failed(self, place: Place, failure: Failure, cause: str) -> None:
        """A call has failed as any would. If that is no accident, spare the line the wait."""
        with self._lock:
            self._failures += 1
            if not failure.rate_limited and self._failures < _LEAST_FAILURES + self.running:
                return
            for waiter in self._line:
                if (waiter.place.timeout or LONGEST_WAIT) <= (place.timeout or LONGEST_WAIT):
                    waiter.left = True
                    waiter.call(TurnedAway(failure, cause))
            if failure.rate_limited and all(waiter.left for waiter in self._line):
                self._allowance.forget()

    def _hopeless(self, place: Place, now: float, failure: Failure) -> str | None:
        wait = failure.wait or 0
        timeout, refusing = place.timeout, now - max(self._refusing_since, place.came)
        was_serving = self._refusing_since - self._last_served < LONGEST_WAIT
        longest = max(timeout or 0, LONGEST_WAIT)
        if self.running > 1 and wait <= longest:  # Those calls may yet be served.
            return None
        pause = wait or min(refusing, LONGEST_BACKOFF)
        if timeout and not was_serving and refusing + pause >= timeout:
            return f"waiting {pause:.1f} s to retry would pass the timeout of {timeout:g} s"
        if refusing + wait > longest:
            return f"waiting {wait:.1f} s would pass {longest:g} s; a longer timeout allows it"
        patience = PATIENCE_ONCE_SERVED if was_serving or failure.names_a_short_limit else PATIENCE
        if self._rounds >= _LEAST_ROUNDS and refusing >= patience:
            return f"every call has been refused for {refusing:.0f} s"
        return None

    def _opens_at(self, place: Place) -> float:
        if (running := len(self._running)) >= place.limits.at_once:
            return math.inf
        return max(self._allowance.opens_at(running), self._last_sent + place.limits.spacing)

    def _stalls_others(self) -> bool:
        """Whether calls ahead of this one cannot end before it has, so that it must not wait."""
        if (loop := stalled_loop.get()) is None:
            return False
        ahead = *self._running, *(waiter.place for waiter in self._line)
        return any(place.loop is loop for place in ahead)

    def _admit(self, place: Place, now: float, held: bool) -> None:
        place.attempt = self._allowance.send(now, len(self._running), held)
        self._last_sent = now
        self._running.add(place)
        self._loops[place.loop] += 1

    def _release(self, place: Place) -> None:
        if place.attempt:
            place.attempt = None
            self._running.remove(place)
            self._loops[place.loop] -= 1
            if not self._loops[place.loop]:
                del self._loops[place.loop]

    def _advance(self) -> None:
        """Give turns to as many as may go, and set an alarm for the next."""
        if any(loop.is_closed() for loop in [*self._loops]):
            for place in [*self._running]:
                if place.loop.is_closed():  # It will never leave by itself.
                    self._release(place)
        now = monotonic()
        while self._line:
            first = self._line[0]
            try:
                if first.place.budget and not first.left:
                    first.place.budget.check()
            except BudgetError as error:
                first.left = True
                first.call(error)
            if not first.left and (opens := self._opens_at(first.place)) > now:
                if self._loops.keys() - {first.place.loop}:  # Nothing tells us when one is closed.
                    opens = min(opens, now + _BETWEEN_LOOKS)
                if opens < self._alarm:
                    self._alarm = opens
                    network.start(self._ring(opens))  # A caller's own loop may be blocked.
                return
            heapq.heappop(self._line)
            if not first.left and first.call(None):
                self._admit(first.place, now, held=True)

    async def _ring(self, moment: float) -> None:
        await asyncio.sleep(moment - monotonic())
        with self._lock:
            if self._alarm == moment:
                self._alarm = math.inf
                self._advance()


_pacers: dict[Hashable, Pacer] = {}
if hasattr(os, "register_at_fork"):  # A child has none of the calls that its parent's pacers count.
    os.register_at_fork(after_in_child=_pacers.clear)


def pacer_for(*identity: Hashable) -> Pacer:
    if found := _pacers.get(identity):
        return found
    if len(_pacers) >= _MAX_PACERS:
        for key, pacer in _pacers.copy().items():
            if not (pacer.running or pacer.waiting):
                _pacers.pop(key, None)
    return _pacers.setdefault(identity, Pacer())


def calls_held_back() -> int:
    """How many model calls of this process are waiting for a rate limit."""
    return sum(pacer.waiting for pacer in _pacers.copy().values())
