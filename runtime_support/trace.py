"""The public form of a trace."""

from dataclasses import dataclass
from typing import Any

Usage = dict[str, int]
"""`input_tokens` and `output_tokens`, with cache counts where a provider reports them."""


@dataclass(slots=True)
class TraceEvent:
    """One thing that happened in a run. `data` is JSON."""

    phase: str
    message: str
    data: dict[str, Any]


def add_usage(*parts: Usage | None) -> Usage | None:
    """The sum of each count, or None if nothing was reported."""
    total: Usage = {}
    for part in parts:
        for name, count in (part or {}).items():
            total[name] = total.get(name, 0) + count
    return total or None
