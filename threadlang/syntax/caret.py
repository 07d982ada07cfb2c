"""How an editor asks what may be written at a place.

It puts the name `CARET` there, and analyzes the text. On meeting that name, the parser notes what
it was ready to take, and the checker notes what is in scope (`Index.offered`).
"""

from collections.abc import Collection
from typing import Literal

CARET = "__caret__"

Wanted = Literal[
    "value",
    "field",
    "argument",
    "step",
    "input",
    "context",
    "target",
    "type",
    "record",
    "model",
    "tool",
    "agent's tool",
    "workflow",
    "provider",
    "path",
]


class AtCaret:
    def __init__(self) -> None:
        self.keywords: list[str] = []
        self.used: Collection[str] = ()
        """The keywords that may come only once, and that the construct has somewhere already."""
        self.wanted: Wanted | None = None
        """The kind of name that may stand there."""
