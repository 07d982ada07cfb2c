"""Which inputs a row of a batch has in common with other rows, so that prompts can be cached."""

import math
from collections import Counter
from collections.abc import Mapping

from runtime_support import File, compact, plain
from runtime_support.limits import MIN_CACHED_CHARS

Values = frozenset[tuple[str, int]]
"""The name and a hash of some of a row's inputs."""


class AlikeRows:
    """Rows with the same large inputs form a group, such as all the questions on one document."""

    def __init__(self) -> None:
        self._groups: dict[int, Values] = {}
        self._sizes: Counter[Values | None] = Counter()
        self._common: dict[Values | None, Values] = {}
        """What every row of a group has. None is the group of all the rows."""

    def add(self, line: int, inputs: Mapping[str, object]) -> None:
        texts = {name: _text(value) for name, value in inputs.items()}
        values = frozenset((name, hash(text)) for name, text in texts.items())
        groups: list[Values | None] = [None]
        names = {name for name in texts if _is_large(inputs[name], texts[name])}
        if large := frozenset(each for each in values if each[0] in names):
            self._groups[line] = large
            groups.append(large)
        for group in groups:
            self._sizes[group] += 1
            self._common[group] = self._common.get(group, values) & values

    def same_inputs(self, line: int) -> set[str] | None:
        """None if the row is the only one."""
        for group in self._groups.get(line), None:
            if self._sizes[group] > 1:
                return {name for name, _ in self._common[group]}
        return None


def _is_large(value: object, text: str) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return len(text) >= MIN_CACHED_CHARS or isinstance(first, File)


def _text(value: object) -> str:
    return value if isinstance(value, str) else compact(plain(value, math.inf))
