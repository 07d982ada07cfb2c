"""The types of the language as Python annotations: their marks, and their parts."""

import operator
from collections.abc import Mapping, Sized
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

Mark = TypeVar("Mark")

TAG = "type"
"""The JSON key that says which record of a union a value is."""


class Bounds(NamedTuple):
    """In `Annotated`, the limits of a number, or of the length of a string or list."""

    min: float | None = None
    max: float | None = None

    def fault(self, value: float | Sized) -> str | None:
        """What is wrong with a value, if anything, as the end of a sentence about it."""
        size = len(value) if isinstance(value, Sized) else value
        found = f"has a length of {size}" if isinstance(value, Sized) else f"is {size}"
        if self.min is not None and size < self.min:
            return f"{found}, and its `min` is {self.min}"
        if self.max is not None and size > self.max:
            return f"{found}, and its `max` is {self.max}"
        return None


class Labels:
    """In `Annotated`, what the labels of a `Literal` mean.

    It also holds them in order. `typing` caches `Literal["b", "a"] | None` and `Literal["a", "b"]
    | None` as one, but no two of these marks are equal.
    """

    def __init__(self, means: Mapping[str, str] | None = None) -> None:
        self.means = means or {}


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()


def non_null(annotation: Any) -> Any:
    """The `T` of `T | None`, or None if the type is not nullable."""
    if NoneType not in (choices := _choices(annotation)):
        return None
    return reduce(operator.or_, (each for each in choices if each is not NoneType))


def bare(annotation: Any) -> Any:
    """A type without its `| None` and its marks."""
    annotation = non_null(annotation) or annotation
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def mark_of(annotation: Any, kind: type[Mark]) -> Mark | None:
    marks = getattr(annotation, "__metadata__", ())
    return next((mark for mark in marks if isinstance(mark, kind)), None)


def labels_of(annotation: Any) -> tuple[str, ...]:
    """The labels of a type, which has none unless it is a `Literal`."""
    return get_args(inner) if get_origin(inner := bare(annotation)) is Literal else ()


def is_record(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "__dataclass_fields__")


def record_name(record: type) -> str:
    """A record's name as written, which its class holds if Python needs another."""
    return str(getattr(record, "__record_name__", record.__name__))


def members_of(annotation: Any) -> dict[str, Any]:
    """The records of a union by their names. Any other type has none."""
    choices = _choices(annotation)
    return {record_name(each): each for each in choices} if all(map(is_record, choices)) else {}
