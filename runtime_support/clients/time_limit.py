"""How long an attempt may take. Time spent waiting for a turn is never counted.

With a `timeout`, the attempts of a call and the pauses between them share that many seconds.
Without one, a reply may take as long as it likes, so long as it shows signs of life.
"""

import asyncio
import math
from contextvars import Context
from time import monotonic
from typing import Self

FIRST_SILENCE = 300.0
"""Seconds without a byte, until the text begins. A model may think for minutes and send nothing."""
LATER_SILENCE = 120.0
"""Seconds without a byte, once the text has begun."""
ONLY_KEPT_ALIVE = 1800.0
"""Seconds for which a provider may send pings or blank lines, and nothing of the reply."""
_BETWEEN_CHECKS = 0.02
"""A check looks at every attempt, so those whose deadlines are this close end together."""


class Expired(Exception):
    """An attempt has passed its deadline."""


class TimeLimit:
    """`with limit.start(watchdog):` holds one attempt, and raises `Expired` if it is late."""

    def __init__(self, timeout: float | None, whose: str) -> None:
        self.timeout = timeout
        self.spent = 0.0
        self._whose = whose

    def start(self, watchdog: "Watchdog") -> Self:
        self.started = self._grew_at = monotonic()
        self.deadline = self.started + (
            self.timeout - self.spent if self.timeout else FIRST_SILENCE
        )
        self._watchdog = watchdog
        return self

    def __enter__(self) -> None:
        task = asyncio.current_task(self._watchdog.loop)
        assert task
        self._task, self._cancellations = task, task.cancelling()
        self._expired = False
        self._watchdog.watched.add(self)
        self._watchdog.check_by(self.deadline)

    def expire(self) -> None:
        self._expired = True
        self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._watchdog.watched.discard(self)
        # If the application has cancelled the task as well, it stays cancelled.
        only_by_us = self._expired and self._task.uncancel() <= self._cancellations
        if only_by_us and kind is asyncio.CancelledError:
            raise Expired

    def heard(self, progress: bool, writing: bool) -> None:
        """Bytes came: `progress` if any were of the reply, `writing` if its text has begun."""
        if self.timeout:
            return
        now = monotonic()
        if progress:
            self._grew_at = now
        silence = LATER_SILENCE if writing else FIRST_SILENCE
        self.deadline = min(now + silence, self._grew_at + ONLY_KEPT_ALIVE)
        self._watchdog.check_by(self.deadline)

    def why_expired(self) -> str:
        if self.timeout:
            limit = f"{self.timeout:g} s ({self._whose} timeout)"
            return f"timed out with no complete reply after {limit}"
        return (
            f"timed out: nothing of the reply came for {monotonic() - self._grew_at:.0f} s; "
            "set a timeout to wait longer"
        )


class Watchdog:
    """Ends the late attempts of one event loop, with one timer for them all.

    Nearly every attempt ends in time, and a timer of its own would add a tenth to its CPU time.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.watched: set[TimeLimit] = set()
        self._next_check = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def check_by(self, moment: float) -> None:
        if moment < self._next_check:
            if self._timer:
                self._timer.cancel()
            self._next_check = moment
            # The timer outlives this call, so it gets none of the call's context variables.
            self._timer = self.loop.call_later(moment - monotonic(), self._check, context=Context())

    def _check(self) -> None:
        now, self._next_check = monotonic(), math.inf
        for limit in [each for each in self.watched if each.deadline <= now]:
            self.watched.remove(limit)
            limit.expire()
        if self.watched:
            self.check_by(max(min(each.deadline for each in self.watched), now + _BETWEEN_CHECKS))
