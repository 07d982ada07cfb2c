"""What a reply's headers say is left of a rate limit, in OpenAI's words or Anthropic's."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..trace import Usage

_NAMES = {
    "x-ratelimit-{}-requests": None,
    "x-ratelimit-{}-tokens": "input_tokens",
    "anthropic-ratelimit-requests-{}": None,
    "anthropic-ratelimit-tokens-{}": "input_tokens",
    "anthropic-ratelimit-input-tokens-{}": "input_tokens",
    "anthropic-ratelimit-output-tokens-{}": "output_tokens",
}
"""Each family of headers, and what it counts if not calls."""
_FAMILIES = [(name.format("remaining"), name, counted) for name, counted in _NAMES.items()]
_UNITS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_RESET = 120.0


class UsedUp(NamedTuple):
    seconds: float
    """Until the whole allowance is back."""
    calls: float
    """How many calls like this one it holds."""


def used_up(headers: Mapping[str, str], usage: Usage, age: float) -> UsedUp | None:
    """The limit that has no room for another call like this one, which was sent `age` s ago."""
    for remaining, name, counted in _FAMILIES:
        if remaining not in headers:
            continue
        needed = usage.get(counted, 0) if counted else 1
        with suppress(KeyError, ValueError, TypeError, OverflowError):
            if 0 <= int(headers[remaining]) < needed:
                seconds = _seconds(headers[name.format("reset")], age)
                if 0 < seconds < _LONGEST_RESET:  # A daily quota is left to its refusal.
                    return UsedUp(seconds, max(1, int(headers[name.format("limit")]) / needed))
    return None


def has_room(headers: Mapping[str, str]) -> bool:
    """Whether there are limits, and at least half of each is left."""
    with suppress(KeyError, ValueError):
        roomy = [
            2 * int(headers[remaining]) >= int(headers[name.format("limit")])
            for remaining, name, _ in _FAMILIES
            if remaining in headers
        ]
        return bool(roomy) and all(roomy)
    return False


def _seconds(reset: str, age: float) -> float:
    """From now until a moment, or until the end of a duration such as `1m30.5s`."""
    if "T" in reset:
        return datetime.fromisoformat(reset).timestamp() - time.time()
    parts = re.findall(r"([\d.]+)([a-z]*)", reset)
    return sum(float(number) * _UNITS[unit] for number, unit in parts) - age
