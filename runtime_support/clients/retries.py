"""The attempts of one call: each waits for its turn, has a time limit, and may be tried again.

A refusal by a rate limit is the pacer's business, and is not counted among the attempts.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import monotonic

from ..core.calls import AgentTurn
from ..errors import LLMError
from .exchange import Exchange
from .failures import Failure
from .pacer import LONGEST_WAIT, KnownLimits, Pacer, Place, TurnedAway
from .wire import DEFAULT_MAX_TOKENS

ATTEMPTS = 4
FIRST_DELAY = 0.5
LONGEST_WAIT_WITH_FALLBACK = 5.0

LAST_CALL_SECONDS: ContextVar[float | None] = ContextVar("last call seconds", default=None)


class Attempts:
    def __init__(self, exchange: Exchange, pacer: Pacer, limits: KnownLimits) -> None:
        self.exchange = exchange
        self._pacer = pacer
        self._time = exchange.time_limit
        self._place = Place(limits, self._time.timeout)
        self._failures: list[Failure] = []
        if not self._time.timeout and (exchange.wire.max_tokens or 0) > DEFAULT_MAX_TOKENS:
            exchange.switch_to_stream()

    async def make(self, send: Callable[[], Awaitable[None]]) -> AgentTurn:
        while True:
            delay = 0.0
            try:
                await self._pacer.enter(self._place)
                if turn := await self._attempt(send):
                    return turn
            except TurnedAway as news:
                cause = f"not sent, as the calls before it failed: {news}"
                raise self.exchange.error(cause, news.failure) from None
            except Failure as failure:
                delay = self._delay_after(failure)
                self.exchange.withdraw()
            finally:
                self._pacer.leave(self._place)
            if delay:
                await asyncio.sleep(delay)

    async def _attempt(self, send: Callable[[], Awaitable[None]]) -> AgentTurn | None:
        exchange, deadline = self.exchange, self._time.start()
        try:
            async with deadline:
                await send()
        except TimeoutError:
            if not deadline.expired():
                raise
            # Only a stream can tell a long reply from a dead connection.
            if not self._time.timeout and exchange.switch_to_stream():
                return None
            raise self._expired() from None
        seconds = monotonic() - self._time.started
        LAST_CALL_SECONDS.set(self._time.spent + seconds)
        turn = exchange.finish()
        self._time.spent += seconds
        if turn:
            self._pacer.served(exchange.headers, turn.usage or {}, seconds)
        return turn

    def _delay_after(self, failure: Failure) -> float:
        """How long to wait before joining the line again. Raises `LLMError` if it is no use."""
        asked = failure.wait or 0
        if self.exchange.wire.request.fallbacks and asked > LONGEST_WAIT_WITH_FALLBACK:
            cause = f"{failure}; it asks for a wait of {asked:.0f} s"
            raise self.exchange.error(cause, failure) from None
        if failure.rate_limited:
            if reason := self._pacer.refused(self._place, failure, self.exchange.headers):
                raise self._give_up(f"{failure}; {reason}", failure) from None
            return 0.0
        self._failures.append(failure)
        attempts = len(self._failures)
        cause = str(failure) if attempts == 1 else f"{failure} (after {attempts} attempts)"
        if not failure.transient or attempts == ATTEMPTS:
            raise self._give_up(cause, failure) from None
        # Jitter keeps the calls of a fan-out from all coming back at the same moment.
        delay = FIRST_DELAY * 2.0 ** (attempts - 1) * random.uniform(0.5, 1)
        if failure.wait is not None:
            delay = failure.wait + delay / 4
        self._time.spent += monotonic() - self._time.started + delay
        timeout = self._time.timeout
        if self._time.spent >= timeout if timeout else delay > LONGEST_WAIT:
            limit = f"the timeout of {timeout:g} s" if timeout else f"{LONGEST_WAIT:g} s"
            late = f"waiting {delay:.1f} s to retry would pass {limit}"
            raise self._give_up(f"{cause}; {late}", failure) from None
        return delay

    def _expired(self) -> LLMError:
        cause = self._time.why_expired()
        if not self._failures:
            return self._give_up(cause, Failure(cause, shared=True))
        return self._give_up(f"{cause}; before that: {self._failures[-1]}", self._failures[-1])

    def _give_up(self, cause: str, failure: Failure) -> LLMError:
        if failure.shared:
            self._pacer.failed(self._place, failure, cause)
        return self.exchange.error(cause, failure)
