"""What a name may be, and which name a misspelt one was meant to be."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from ..source import quote

VALUE_WORDS = frozenset({"true", "false", "null", "len", "context", "inputs", "steps"})
"""The words that start an expression of their own."""
RESERVED = VALUE_WORDS.union(
    {"step", "let", "if", "else", "for", "in", "while", "limit", "parallel", "return", "yield"},
    {"then", "on", "expect", "tools", "max_iters", "system", "max_tokens", "returns", "retries"},
)
"""The words that cannot name a variable. Anything else may have any name."""

_WORD = re.compile(r"\w+")
_TOOL_NAME = re.compile(r"[\w./:-]+(?: [\w./:-]+)*")


def is_name(text: str) -> bool:
    return bool(_WORD.fullmatch(text)) and (text[0].isalpha() or text[0] == "_")


def is_tool_name(text: str) -> bool:
    """Whether a tool may have this name, if need be in quotes."""
    return bool(_TOOL_NAME.fullmatch(text))


class Speller:
    """Finds near misses, and stops looking once a file has used up its share of comparisons."""

    def __init__(self) -> None:
        self._budget = 20_000

    def closest(self, word: str, known: Collection[str]) -> str | None:
        if len(known) > self._budget or len(word) > 64:
            return None
        self._budget -= len(known)
        folded = {name.casefold(): name for name in known if len(name) <= 64 and name != word}
        found = get_close_matches(word.casefold(), folded, n=1, cutoff=0.65)
        return folded[found[0]] if found else None

    def hint(self, word: str, known: Collection[str], otherwise: str) -> str:
        found = self.closest(word, known)
        return otherwise if found is None else f"did you mean {quote(found)}?"
