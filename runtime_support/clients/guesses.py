"""The two guesses at a provider's limit, between which `allowance.py` chooses."""

import math

SHORTEST_WAIT = 1.0
"""`Retry-After` cannot ask for less, so this wait says little about the other calls."""
_TELLING_PROBES = 3
_CATCH_UP = 10
"""How many times faster than the rate the calls go that a pause has held."""
_LATE_TURN, _LATE_GAP = 0.05, 0.005
"""Seconds by which a timer may ring late, without putting back the calls that follow."""


class Growth:
    """The steps by which a guess rises. They get larger the longer nothing is refused."""

    def __init__(self) -> None:
        self._steps = 0.0

    def reset(self) -> None:
        self._steps = 0

    def step(self, least: float, most: float, counts_as: float = 1) -> float:
        """From `least` up to `most`, doubling every eight steps."""
        self._steps = min(self._steps + counts_as, 100)
        return min(most, least * 2 ** (self._steps / 8))


class Places:
    """The guess that the provider takes `count` calls at once.

    If all the places are taken and no call ends for a while, one more call is sent as a *probe*,
    and then more, until one is refused. That finds a limit on the rate that was mistaken for this.
    """

    def __init__(self, growth: Growth) -> None:
        self.count = math.inf
        """It rises by fractions. Infinity means that this guess is not in use."""
        self._growth = growth
        self._steady_until = -math.inf
        """Until when `count` does not rise."""
        self._probes = 0
        """How many have been sent since the last refusal."""
        self._probe_at = math.inf
        self._probe_delay = SHORTEST_WAIT

    def opens_at(self, running: int) -> float:
        return -math.inf if running + 1 <= self.count else self._probe_at

    def send(self, now: float, running: int) -> int:
        """Gives the call's number as a probe, or 0 if it has a place."""
        if running + 1 <= self.count:
            return 0
        self.count += 1
        self._probes += 1
        self._probe_at = now + self._probe_delay / (4 + 3 * self._probes)  # Each follows sooner.
        return self._probes

    def served(self, now: float, running: int, waiting: bool) -> None:
        if self.count < math.inf and not self._probes:
            self._probe_at = now + self._probe_delay
        more_would_help = waiting and self.count <= running + 2
        if more_would_help and now >= self._steady_until:
            self.count += self._growth.step(0.02, 1.0)

    def probes_show_a_rate(self, refused_probe: int) -> bool:
        """Whether so many probes were taken before this one that it was time that made room."""
        return _TELLING_PROBES < refused_probe <= self._probes

    def are_all_taken(self, running: int) -> bool:
        """Whether there is no place to spare, beside those of the running calls and one more."""
        return running + 2 > self.count

    def take_one_away(self, now: float, running: int, wait: float) -> None:
        """After a refusal. The first guess is the calls that the provider has in hand."""
        self.count = running if self.count == math.inf else math.floor(self.count) - 1
        if self.count < 1:
            self.give_up()
        else:  # Trying for another place costs a refusal, so the longer its wait, the more seldom.
            self._steady_until = now + wait * (10 if wait > SHORTEST_WAIT else 3)

    def give_up(self) -> None:
        self.count = math.inf

    def end_probes(self, now: float, refused_probe: int, wait: float) -> None:
        """After a refusal. If it was of a probe, the next series waits twice as long."""
        if refused_probe and self._probes:
            self._probe_delay *= 2
        self._probes = 0
        self._probe_at = now + max(self._probe_delay, wait)


class Pace:
    """The guess that the provider takes `rate` calls a second, which are then sent evenly.

    The provider's allowance builds up during a pause, so the calls that it held may catch up.
    """

    def __init__(self, growth: Growth) -> None:
        self.rate = math.inf
        """Infinity means that this guess is not in use."""
        self.has_room = False
        """Whether the last reply said that much of the allowance is unused."""
        self._growth = growth
        self._next_turn = -math.inf
        """When the next call is due at this rate. While calls catch up, it is in the past."""
        self._owed = 0.0
        """Seconds of a pause that may be made up for."""
        self._gap_until = -math.inf
        """Keeps even the calls that catch up a little apart."""

    def opens_at(self) -> float:
        return max(self._next_turn, self._gap_until)

    def send(self, now: float, held: bool) -> None:
        """`held` is whether the call had to wait: only then would a higher rate be of use."""
        if self.rate == math.inf:
            return
        self._next_turn = max(self._next_turn, now - self._owed - _LATE_TURN) + 1 / self.rate
        self._gap_until = max(self._gap_until, now - _LATE_GAP) + 1 / self.rate / _CATCH_UP
        has_caught_up = self._next_turn > now
        if held and has_caught_up:
            self._owed = 0.0
            # A refusal comes at once and a reply may take minutes, so no news is good news.
            # The rate at most doubles in a second, which gives bad news the time to come.
            most = min(1.0, 0.7 / self.rate)
            # A rate that is much too low sends few calls, and would take minutes to recover if
            # only calls counted. So the step also doubles each second, up to twice for a call.
            step = self._growth.step(0.002, most, counts_as=min(max(1, 8 / self.rate), 16))
            self.rate *= 1 + (most if self.has_room else step)

    def restart(self, now: float, rate: float, owed: float) -> None:
        """After a refusal."""
        self.rate, self._next_turn, self._owed = rate, now + 1 / rate, owed

    def used_up(self, now: float, rate: float, pause: float) -> None:
        """A reply said that nothing is left, and at what rate it comes back."""
        if rate < self.rate:
            self.rate, self._next_turn = rate, now
        self._owed = max(self._owed, pause)
