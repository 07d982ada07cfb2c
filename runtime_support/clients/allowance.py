"""What a provider seems to allow, worked out from the calls that it takes and refuses.

A refusal does not say which limit was reached, so there are two guesses, tried in this order.

1. So many calls at once (`Places`). Each refusal takes one place away.
2. So many calls a second (`Pace`), once no place is left, or once it shows that time makes room.
   At two refusals the allowance was equally used up, so the calls taken between them give the
   rate. That holds for a limit on tokens too, and for a share of a limit that others use.

Both guesses keep creeping up, which is how a limit that has been raised is found.
Nothing here reads a clock or takes a lock. `running` is always how many other calls are in flight.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from .guesses import SHORTEST_WAIT, Growth, Pace, Places
from .rate_headers import has_room

LONGEST_BACKOFF = 8.0
"""The longest pause after a refusal that asked for none."""
_MARGIN = 1.1
"""How much faster than the measured rate calls are sent. The excess is refused."""
_SAMPLE_CALLS, _SAMPLE_SECONDS = 8, 2.0
"""The least that a rate is measured over, if there is that much to go by."""
_FIRST_RATE = 4.0
"""The fewest calls a second, until a rate has been measured."""
_MEMORY_SECONDS = 120.0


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
        """Go back to knowing of no limit."""
        self._growth = Growth()
        self._places, self._pace = Places(self._growth), Pace(self._growth)
        self.paused_until = -math.inf
        self._limited_at: float | None = None
        """When a limit was last reached. Until one is, nothing is held back."""
        self._refusals = 0
        self._attempts.clear()

    def opens_at(self, running: int) -> float:
        """When the next call may go. Infinity means not before another has ended."""
        if self._limited_at is None:
            return -math.inf
        return max(self.paused_until, self._places.opens_at(running), self._pace.opens_at())

    def send(self, now: float, running: int, held: bool) -> Attempt:
        """Count a call. `held` is whether it had to wait."""
        attempt = Attempt(now)
        self._attempts.append(attempt)
        if self._limited_at is not None:
            self._pace.send(now, held)
            attempt.probe = self._places.send(now, running)
        return attempt

    def served(self, now: float, running: int, waiting: bool, headers: Mapping[str, str]) -> None:
        """Take note of a reply. `waiting` is whether any calls are in the line."""
        if self._limited_at is None:
            return
        self._places.served(now, running, waiting)
        self._pace.has_room = self._pace.rate < math.inf and has_room(headers)
        was_a_stray = self._refusals in (1, 2) and not running
        if not waiting and (was_a_stray or now - self._limited_at > _MEMORY_SECONDS):
            self.forget()

    def used_up(self, now: float, until: float, rate: float) -> None:
        """A reply said that nothing is left, and at what rate it comes back."""
        self._reach_limit(now)
        self._pace.used_up(now, rate, pause=until - now)
        self._pause(until)

    def refused(
        self, attempt: Attempt, now: float, running: int, wait: float, refill: float | None
    ) -> None:
        """Take note of a refusal. `wait` is the seconds that it asked for, or 0.

        `refill` is the seconds until a rate is whole again, if its headers show one as used up.
        """
        attempt.refused = True
        self._refusals += 1
        self._reach_limit(now)
        self._pace.has_room = False
        places = self._places
        if places.probes_show_a_rate(attempt.probe):
            places.give_up()
        elif refill:
            pass  # The headers blame a rate, which says nothing of the places.
        elif self._pace.rate == math.inf or places.are_all_taken(running):
            places.take_one_away(now, running, wait)
        else:  # It had a place and was refused all the same.
            places.give_up()
        places.end_probes(now, attempt.probe, wait)
        if refill or places.count == math.inf:
            self._blame_the_rate(now, wait, refill)
        else:  # Only a long wait is meant for every call.
            self._pause(now + wait if wait > SHORTEST_WAIT else now)

    def _blame_the_rate(self, now: float, wait: float, refill: float | None) -> None:
        if refill and 0 < wait - refill < SHORTEST_WAIT:
            wait = refill  # The same wait, before it was rounded up to whole seconds.
        if measured := self._rate_between_refusals(now):
            self._pace.restart(now, _MARGIN * measured, owed=wait)
        else:
            self._pace.restart(now, self._busiest_rate(now + wait), owed=0.0)
        # If the provider names no wait, each pause is as long as the refusals have lasted.
        backoff = min(self._seconds_refused(now) + 1 / self._pace.rate, LONGEST_BACKOFF)
        self._pause(now + (wait or backoff))

    def _reach_limit(self, now: float) -> None:
        self._limited_at = now
        self._growth.reset()

    def _pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def _seconds_refused(self, now: float) -> float:
        """For how long every attempt has been refused."""
        refusals = takewhile(lambda each: each.refused, reversed(self._attempts))
        return now - min((each.sent for each in refusals), default=now)

    def _rate_between_refusals(self, now: float) -> float | None:
        """The rate at which calls were taken since an earlier refusal.

        It goes back from refusal to refusal, until it has a large enough sample.
        """
        taken, rate, furthest_back = 0, None, _MEMORY_SECONDS
        for attempt in reversed(self._attempts):
            seconds = now - attempt.sent
            if seconds > furthest_back:
                break
            if not attempt.refused:
                taken += 1
            elif taken and seconds > _SAMPLE_SECONDS / 4:
                rate = taken / seconds
                if taken >= _SAMPLE_CALLS and seconds >= _SAMPLE_SECONDS:
                    # A little further, so that the rest of a burst counts too.
                    furthest_back = min(furthest_back, seconds * 1.25)
        return rate

    def _busiest_rate(self, end: float) -> float:
        """The highest rate at which calls were taken, over any stretch up to `end`."""
        taken = (each.sent for each in reversed(self._attempts) if not each.refused)
        rates = (count / max(1.0, end - sent) for count, sent in enumerate(taken, 1))
        return max([_FIRST_RATE, *rates])
