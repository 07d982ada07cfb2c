"""How each of the providers' formats says each of `ModelSettings`."""

import re
from typing import Any, NamedTuple, assert_never

from ..core.calls import SettingName

_Part = dict[str, Any] | None


class Wording(NamedTuple):
    """For each format, the part of a body that says a setting, or None if it cannot be said."""

    messages: _Part
    chat: _Part
    responses: _Part
    complaint: str | None
    """A pattern that shows a provider's refusal to be about this setting."""


def wording(name: SettingName, value: Any) -> Wording:
    match name:
        case "max_tokens":  # `failures.py` has advice for a refusal of this, stated or not.
            return Wording({name: value}, {name: value}, {"max_output_tokens": value}, None)
        case "temperature":
            return Wording({name: value}, {name: value}, {name: value}, name)
        case "reasoning":
            return _reasoning(value)
        case "timeout":  # The client keeps the time, and sends nothing.
            return Wording({}, {}, {}, None)
        case _:
            assert_never(name)


def _reasoning(level: str) -> Wording:
    complaint = r"effort|adaptive|budget_tokens|support (thinking|reasoning)"
    if re.fullmatch(r"[0-9]{1,9}", level):  # A number of tokens, which only Claude takes.
        budget = {"thinking": {"type": "enabled", "budget_tokens": int(level)}}
        return Wording(budget, None, None, complaint)
    adaptive = {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
    return Wording(
        messages={"thinking": {"type": "disabled"}} if level == "none" else adaptive,
        chat={"reasoning_effort": level},
        responses={"reasoning": {"effort": level}},
        complaint=complaint,
    )
