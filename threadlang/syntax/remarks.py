"""What the parser knows beyond the tree, so that the checker's errors are apt."""

from collections.abc import Iterable

from ..source import Diagnostic, Span
from . import nodes as n
from .caret import AtCaret


class Remarks:
    """They stay empty for a program from Workflow IR."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.unsure: set[str] = set()
        """Names in text that was skipped. It holds `""` whenever anything was."""
        self.places: dict[tuple[int, str], Span] = {}
        """Where parts with no node stand, by their node's anchor and a word such as `retries`."""
        self.additions: set[Span] = set()
        """The first operand of each `+` as written. In the tree, `${a}${b}` looks like `a + b`."""
        self.garbled: list[range] = []
        """Stretches in which any further error is only an echo."""
        self.lacks_imports = False
        self.misnested = False
        """Whether the braces do not pair up, so that a statement may be in the wrong block."""
        self.step_names: dict[str, n.Name] = {}
        """Also those of the steps that an error kept out of the tree."""
        self.caret = AtCaret()

    def without_echoes(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        return [
            found
            for found in diagnostics
            if not (found.span and any(found.span.start in part for part in self.garbled))
        ]
