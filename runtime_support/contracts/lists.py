"""The language's functions on lists and text. A null counts as an empty list."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from ..errors import LimitError
from ..limits import MAX_INT, MAX_LIST_ITEMS, MAX_TEXT_CHARS
from .values import has_item, show, too_long

T = TypeVar("T")
Number = TypeVar("Number", int, float)


def numbered(items: Sequence[T] | None) -> list[tuple[int, T]]:
    """The items of `for n, item`, which counts from 1."""
    return [*enumerate(items or (), start=1)]


def join_items(items: Sequence[object] | None, separator: str) -> str:
    """The items as text. It refuses a text over the limit before building it."""
    texts = []
    size = -len(separator)
    for item in items or ():
        texts.append(show(item))
        size += len(separator) + len(texts[-1])
        if size > MAX_TEXT_CHARS:
            raise too_long("a text")
    return separator.join(texts)


def contains(whole: Sequence[object] | None, part: object) -> bool:
    return str(part) in whole if isinstance(whole, str) else has_item(whole or (), part)


def first(items: Sequence[T] | None) -> T | None:
    return items[0] if items else None


def last(items: Sequence[T] | None) -> T | None:
    return items[-1] if items else None


def take(items: Sequence[T] | None, count: int) -> list[T]:
    return [*items[:count]] if items and count > 0 else []


def flatten(lists: Sequence[Sequence[T] | None] | None) -> list[T]:
    flat: list[T] = []
    for items in filter(None, lists or ()):
        if len(flat) + len(items) > MAX_LIST_ITEMS:
            raise LimitError(f"a flattened list is over the limit of {MAX_LIST_ITEMS:,} items")
        flat += items
    return flat


def total(numbers: Sequence[Number | None] | None) -> Number:
    """The language's `sum`. Floats are rounded once, so every Python gives the same result."""
    present = [number for number in numbers or () if number is not None]
    add: Any = math.fsum if any(isinstance(number, float) for number in present) else sum
    try:
        result: Number = add(present)
    except OverflowError:
        raise LimitError("a sum is too large for a float") from None
    if isinstance(result, int) and not -MAX_INT - 1 <= result <= MAX_INT:
        raise LimitError("a sum does not fit in 64 bits")
    return result
