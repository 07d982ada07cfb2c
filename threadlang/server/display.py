"""How values are shown on the dashboard. Each function gives plain text, which templates escape,
but for `isolated`, which does the escaping itself.
"""

import json
import re
from collections.abc import Mapping

from markupsafe import Markup

from runtime_support import compact, show_cost
from runtime_support.store import Bar

from ..terminal import moment, printable

_BLOCK_CHARS = 20_000
_NONE = "–"
_JSON_STRING = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)')


def block(value: object, limit: int | None = _BLOCK_CHARS) -> str:
    """A value in full, unless it would swamp the page."""
    if not isinstance(value, str):
        return _start_of_json(value, limit)
    more = f"\n… and {len(value) - limit:,} more characters" if limit and len(value) > limit else ""
    return printable(value[:limit]) + more


def _start_of_json(value: object, limit: int | None) -> str:
    """Indenting is slow, so what would be cut off is never written."""
    parts, size = [], 0
    for part in json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(value):
        parts.append(part)
        if limit and (size := size + len(part)) > limit:
            return printable("".join(parts)[:limit]) + "\n… and more characters"
    return printable("".join(parts))


def line(value: object, limit: int = 140) -> str:
    """The start of a value, on one line."""
    text = "" if value is None else value if isinstance(value, str) else compact(value)
    return printable(text[:limit], one_line=True) + ("…" if len(text) > limit else "")


def isolated(json_text: str) -> Markup:
    """JSON in which each string has its own direction, so that Arabic or Hebrew reads in order."""
    apart = Markup("<bdi>{}</bdi>").format
    parts = _JSON_STRING.split(json_text)
    return Markup().join(part if part.isascii() else apart(part) for part in parts)


def gist(data: Mapping[str, object]) -> object:
    """What an event is mostly about."""
    telling = ("output", "result", "response", "question", "value", "text", "prompt", "message")
    return next((data[key] for key in telling if key in data), "")


def answered_by(bar: Bar) -> str:
    """The model or tool that was called, and the provider's own name for it if that differs."""
    own = (bar.usage or {}).get("response_model")
    return f"{bar.name} → {own}" if own else bar.name


def labelled(data: Mapping[str, object]) -> dict[str, object]:
    return {"reply as sent" if key == "reply" else key: value for key, value in data.items()}


def cost(dollars: float | None) -> str:
    return _NONE if dollars is None else show_cost(dollars)


def number(value: int | None) -> str:
    return _NONE if value is None else f"{value:,}"


def percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return _NONE
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def duration(ms: float | None) -> str:
    if ms is None:
        return _NONE
    if ms < 999.5:
        return f"{ms:.1f} ms" if 0 < ms < 10 else f"{ms:.0f} ms"
    if ms < 60_000:
        return f"{ms / 1000:.2f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes} min {seconds} s"


def short_id(run_id: str) -> str:
    """A generated id starts with the time, so its end tells it apart."""
    return run_id if len(run_id) <= 20 else f"…{run_id[-10:]}"


FILTERS = (
    *(block, line, isolated, gist, answered_by, labelled),
    *(cost, number, percent, duration, moment, short_id),
)
