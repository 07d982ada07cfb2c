"""How values are shown on the dashboard. Each function gives plain text, which templates escape."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

from runtime_support import compact

from ..terminal import printable

_BLOCK_CHARS = 20_000
_NONE = "–"


def block(value: object, limit: int = _BLOCK_CHARS) -> str:
    """A value in full, unless it would swamp the page."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    more = f"\n… and {len(text) - limit:,} more characters" if len(text) > limit else ""
    return printable(text[:limit]) + more


def line(value: object, limit: int = 140) -> str:
    """The start of a value, on one line."""
    text = "" if value is None else value if isinstance(value, str) else compact(value)
    return printable(text[:limit], one_line=True) + ("…" if len(text) > limit else "")


def gist(data: Mapping[str, object]) -> str:
    """What an event is mostly about."""
    telling = ("output", "result", "response", "question", "value", "text", "prompt")
    return line(next((data[key] for key in telling if key in data), ""))


def count(value: int | None) -> str:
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


def moment(iso: str) -> str:
    return f"{iso[:10]} {iso[11:19]} UTC"


def ago(iso: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(iso)).total_seconds()
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


def short_id(run_id: str) -> str:
    """A generated id starts with the time, so its end tells it apart."""
    return run_id if len(run_id) <= 20 else f"…{run_id[-10:]}"


FILTERS = (block, line, gist, count, percent, duration, moment, ago, short_id)
