"""The attempts of one call: each waits for its turn, has a time limit, and may be tried again.

A refusal by a rate limit is the pacer's business, and is not counted among the attempts.
"""

import asyncio
import random
from contextvars import ContextVar
from time import monotonic
from typing import Any

from ..core.budget import CURRENT_CHARGE
from ..core.calls import AgentTurn
from ..errors import LLMError
from .exchange import Exchange
from .failures import Failure
from .pacer import LONGEST_WAIT, KnownLimits, Pacer, Place, TurnedAway
from .time_limit import Expired
from .transport import Transport
from .wire import DEFAULT_MAX_TOKENS

ATTEMPTS = 4
FIRST_DELAY = 0.5
LONGEST_WAIT_WITH_FALLBACK = 5.0

LAST_CALL_SECONDS: ContextVar[float | None] = ContextVar("last call seconds", default=None)


class Attempts:
    def __init__(self, exchange: Exchange, pacer: Pacer, limits: KnownLimits) -> None:
        self._exchange = exchange
        self._pacer = pacer
        self._time = exchange.time_limit
        self._place = Place(limits, self._time.timeout, asyncio.get_running_loop())
        self._failures: tuple[Failure, ...] = ()
        if not self._time.timeout and (exchange.wire.max_tokens or 0) > DEFAULT_MAX_TOKENS:
            exchange.switch_to_stream()

    async def make(self, transport: Transport[Any]) -> AgentTurn:
        held = transport.session(self._place.loop)
        held.calls += 1
        charge = CURRENT_CHARGE.get()
        try:
            while True:
                delay = 0.0
                try:
                    # A call that has cost money may finish.
                    unpaid = not self._exchange.may_be_billed
                    self._place.budget = charge.budget if charge and unpaid else None
                    await self._pacer.enter(self._place)
                    with self._time.start(held.watchdog):
                        await transport.send(held.session, self._exchange)
                    if turn := self._reply():
                        if charge and turn.usage:
                            charge.advance(turn.usage)
                        return turn
                except TurnedAway as news:
                    cause = f"not sent, as the calls before it failed: {news}"
                    raise self._exchange.error(cause, news.failure) from None
                except Expired:
                    # Only a stream can tell a long reply from a dead connection.
                    if self._time.timeout or not self._exchange.switch_to_stream():
                        raise self._expired() from None
                    self._exchange.lost_attempts += 1
                except Failure as failure:
                    self._exchange.lost_attempts += failure.cut_off and self._exchange.status == 200
                    delay = self._delay_after(failure)
                    self._exchange.withdraw()
                finally:
                    self._pacer.leave(self._place)
                if delay:
                    await asyncio.sleep(delay)
        finally:
            held.calls -= 1
            if held.unwanted:
                await held.aclose()

    def _reply(self) -> AgentTurn | None:
        """What the response says, or None if there is another body to send at once."""
        seconds = monotonic() - self._time.started
        LAST_CALL_SECONDS.set(self._time.spent + seconds)
        turn = self._exchange.finish()
        self._time.spent += seconds
        if turn:
            self._pacer.served(self._exchange.headers, turn.usage or {}, seconds)
        return turn

    def _delay_after(self, failure: Failure) -> float:
        """How long to wait before joining the line again. Raises `LLMError` if it is no use."""
        asked = failure.wait or 0
        if self._exchange.wire.request.fallbacks and asked > LONGEST_WAIT_WITH_FALLBACK:
            cause = f"{failure}; it asks for a wait of {asked:.0f} s"
            raise self._exchange.error(cause, failure) from None
        if failure.rate_limited:
            if reason := self._pacer.refused(self._place, failure, self._exchange.headers):
                raise self._give_up(f"{failure}; {reason}", failure) from None
            return 0.0
        self._failures += (failure,)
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
            return self._give_up(cause, Failure(cause, transient=True))
        return self._give_up(f"{cause}; before that: {self._failures[-1]}", self._failures[-1])

    def _give_up(self, cause: str, failure: Failure) -> LLMError:
        if failure.shared:
            self._pacer.failed(self._place, failure, cause)
        return self._exchange.error(cause, failure)
