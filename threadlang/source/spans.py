"""Source text and places in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Source:
    """The text that a program came from, and its file as the user named it."""

    text: str
    path: str | None = None


class Span(NamedTuple):
    """Offsets into `Source.text`, in characters, or a JSON path for a program from Workflow IR."""

    start: int = 0
    end: int = 0
    json_path: str | None = None

    def touches(self, offset: int) -> bool:
        """Whether a cursor there is inside it, or at either of its ends."""
        return self.start <= offset <= self.end


def span_of(start: int, end: int) -> Span:
    """`Span(start, end)` in half the time, for the parser, which makes one for most tokens."""
    return tuple.__new__(Span, (start, end, None))


def line_of(text: str, offset: int) -> int:
    """Counted from 1."""
    return bisect_right(line_starts(text), offset)


@lru_cache(maxsize=4)
def line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer("\n", text))]
