"""What a provider seems to allow, worked out from the calls that it takes and refuses.

A refusal does not say which limit was reached, so there are two guesses, tried in this order.

1. So many calls at once. Each refusal takes one place away, and successes slowly add places.
   While no call ends, a probe is now and then sent beyond them.
2. So many calls a second, once no place is left, or once probes show that it is time that makes
   room. At two refusals the allowance was equally used up, so the calls taken between them give
   the rate. That holds for a limit on tokens too, and for a share of a limit that others use.

Both guesses keep creeping up, faster the longer nothing is refused, which is how a limit that has
been raised is found. Nothing here reads a clock or takes a lock.
"""

import math
from collections import deque
from dataclasses import dataclass
from itertools import takewhile

_MARGIN = 1.1
"""How much faster than the measured rate calls are sent. The excess is refused."""
_SAMPLE_CALLS, _SAMPLE_SECONDS = 8, 2.0
"""The least that a rate is measured over, if there is that much to go by."""
_FIRST_RATE = 4.0
"""The fewest calls a second, until a rate has been measured."""
LONGEST_BACKOFF = 8.0
_SHORTEST_WAIT = 1.0
"""`Retry-After` cannot ask for less, so this wait says little about the other calls."""
_MEMORY_SECONDS = 120.0
_CATCH_UP = 10
"""How many times faster than the rate the calls go that a pause has held."""
_TELLING_PROBES = 3


@dataclass(slots=True)
class Attempt:
    sent: float
    refused: bool = False
    probe: int = 0
    """Its number in a series of calls sent beyond the places, if it is one."""


class Allowance:
    def __init__(self) -> None:
        self._attempts: deque[Attempt] = deque(maxlen=2048)
        self.forget()

    def forget(self) -> None:
        self.at_once = self.rate = math.inf
        self.paused_until = self._next = self._steady_until = self._limited_at = -math.inf
        self._saved_up = 0.0
        """Seconds of a pause that may be made up for, by sending faster."""
        self._streak = self._refusals = self._probes = 0
        self._probe_at, self._probe_delay = math.inf, _SHORTEST_WAIT
        self._gap_until = -math.inf
        self.has_room = False
        """Whether the last reply said that much of the allowance is unused."""
        self._attempts.clear()

    def opens_at(self, running: int) -> float:
        """When the next call may go. Infinity means not before another has ended."""
        place = self._probe_at if running + 1 > self.at_once else -math.inf
        return max(place, self.paused_until, self._next, self._gap_until)

    def send(self, now: float, running: int, held: bool) -> Attempt:
        """Count a call. `held` is whether it had to wait: only then would more be of use."""
        if self.rate < math.inf:
            self._next = max(self._next, now - self._saved_up - 0.05) + 1 / self.rate
            self._gap_until = max(self._gap_until, now - 0.005) + 1 / self.rate / _CATCH_UP
            if held and self._next > now:
                # A refusal comes at once and a reply may take minutes, so no news is good news.
                # The rate at most doubles in a second, which gives bad news the time to come.
                self._saved_up = 0.0
                most = min(0.25, 0.7 / self.rate)
                self.rate *= 1 + (most if self.has_room else self._growth(0.002, most))
        self._attempts.append(attempt := Attempt(now))
        if running + 1 > self.at_once:
            self.at_once += 1
            attempt.probe = self._probes = self._probes + 1
            self._probe_at = now + self._probe_delay / (4 + 3 * self._probes)
        return attempt

    def served(self, now: float, waiting: bool, running: int) -> None:
        if self.at_once < math.inf and not self._probes:
            self._probe_at = now + self._probe_delay
        if waiting:
            if self.at_once <= running + 2 and now >= self._steady_until:
                self.at_once += self._growth(0.02, 1.0)
        elif self._limited_at > -math.inf:
            passing = self._refusals in (1, 2) and not running
            if passing or now - self._limited_at > _MEMORY_SECONDS:
                self.forget()

    def refused(
        self, attempt: Attempt, now: float, running: int, wait: float | None, refill: float | None
    ) -> None:
        """`running` counts the other calls in flight, and `wait` is what the provider asked for.

        `refill` is the seconds until a rate is whole again, if headers show one as used up.
        """
        attempt.refused, self.has_room = True, False
        self._streak, self._limited_at = 0, now
        self._refusals += 1
        by_time = self._probes >= attempt.probe > _TELLING_PROBES
        if attempt.probe and self._probes:
            self._probe_delay *= 2
        self._probes, self._probe_at = 0, now + max(self._probe_delay, wait or 0)
        if not (by_time or refill) and (self.rate == math.inf or running + 2 > self.at_once):
            self.at_once = running if self.at_once == math.inf else math.floor(self.at_once) - 1
            if self.at_once >= 1:
                everyone = wait is not None and wait > _SHORTEST_WAIT
                self._steady_until = now + (wait or 0) * (10 if everyone else 3)
                self._pause(now + (wait or 0) * everyone)
                return
        if wait and refill and 0 < wait - refill < _SHORTEST_WAIT:
            wait = refill  # The same wait, before it was rounded up to whole seconds.
        if by_time or not refill:
            self.at_once = math.inf
        measured = self._between_refusals(now)
        self.rate = _MARGIN * measured if measured else self._busiest(now + (wait or 0))
        self._next = now + 1 / self.rate
        self._saved_up = wait if wait and measured else 0.0
        refusals = takewhile(lambda each: each.refused, reversed(self._attempts))
        dry_spell = now - min((each.sent for each in refusals), default=now)
        self._pause(now + (wait or min(dry_spell + 1 / self.rate, LONGEST_BACKOFF)))

    def used_up(self, now: float, until: float, rate: float) -> None:
        """A reply said that nothing is left, and at what rate it comes back."""
        self._streak, self._limited_at = 0, now
        if rate < self.rate:
            self.rate, self._next = rate, now
        self._saved_up = max(self._saved_up, until - now)
        self._pause(until)

    def _pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def _growth(self, least: float, most: float) -> float:
        self._streak = min(self._streak + 1, 100)
        return min(most, least * 2 ** (self._streak / 8))

    def _between_refusals(self, now: float) -> float | None:
        """The rate at which calls were taken since an earlier refusal."""
        taken, rate, horizon = 0, None, _MEMORY_SECONDS
        for attempt in reversed(self._attempts):
            seconds = now - attempt.sent
            if seconds > horizon:
                break
            if not attempt.refused:
                taken += 1
            elif taken and seconds > _SAMPLE_SECONDS / 4:
                rate = taken / seconds
                if taken >= _SAMPLE_CALLS and seconds >= _SAMPLE_SECONDS:
                    horizon = min(horizon, seconds * 1.25)  # The rest of a burst counts too.
        return rate

    def _busiest(self, now: float) -> float:
        """The highest rate at which calls were taken, over any stretch that ends now."""
        taken = (each.sent for each in reversed(self._attempts) if not each.refused)
        rates = (count / max(1.0, now - sent) for count, sent in enumerate(taken, 1))
        return max([_FIRST_RATE, *rates])
