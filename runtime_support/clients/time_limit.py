"""How long an attempt may take. Time spent waiting for a turn is never counted.

With a `timeout`, the attempts of a call and the pauses between them share that many seconds.
Without one, a reply may take as long as it likes, so long as it shows signs of life.
"""

import asyncio
from time import monotonic

FIRST_SILENCE = 300.0
"""Seconds without a byte, until the text begins. A model may think for minutes and send nothing."""
LATER_SILENCE = 120.0
"""Seconds without a byte, once the text has begun."""
ONLY_KEPT_ALIVE = 1800.0
"""Seconds for which a provider may send pings or blank lines, and nothing of the reply."""


class TimeLimit:
    def __init__(self, timeout: float | None, whose: str) -> None:
        self.timeout = timeout
        self.name = f"{timeout:g} s ({whose} timeout)" if timeout else ""
        self.spent = 0.0

    def start(self) -> asyncio.Timeout:
        """The deadline of an attempt that begins now."""
        self.started = self._grew_at = self._moved_at = monotonic()
        self._silence = FIRST_SILENCE
        self._deadline = asyncio.timeout(
            self.timeout - self.spent if self.timeout else FIRST_SILENCE
        )
        return self._deadline

    def heard(self, *, progress: bool, writing: bool = False) -> None:
        """Bytes came: `progress` if any were of the reply, `writing` if its text has begun."""
        if self.timeout or self._deadline.expired():
            return
        now = monotonic()
        if progress:
            self._grew_at = now
        silence = LATER_SILENCE if writing else FIRST_SILENCE
        if silence == self._silence and now - self._moved_at < 1:  # A new timer is not free.
            return
        self._silence, self._moved_at = silence, now
        left = min(silence, self._grew_at + ONLY_KEPT_ALIVE - now)
        self._deadline.reschedule(asyncio.get_running_loop().time() + left)

    def why_expired(self) -> str:
        if self.timeout:
            return f"timed out with no complete reply after {self.name}"
        return (
            f"timed out: nothing of the reply came for {monotonic() - self._grew_at:.0f} s; "
            "set a timeout to wait longer"
        )
