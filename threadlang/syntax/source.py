"""Source text and places in it."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Source:
    """The text that a program came from, and its file as the user named it."""

    text: str
    path: str | None = None


class Span(NamedTuple):
    """Offsets into `Source.text` or, for a program loaded from Workflow IR, a JSON path."""

    start: int = 0
    end: int = 0
    json_path: str | None = None
