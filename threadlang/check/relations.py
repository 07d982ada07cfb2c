"""How types relate: what may stand for what, and what two have in common."""

from collections.abc import Iterable
from typing import assert_never

from runtime_support import compact

from .types import Labels, ListOf, Nullable, Record, Scalar, Type, Union

UNKNOWN = Record("?", "", ())
"""The type of something with an error in it. It suits every place, so one error stays one."""

NUMBERS = (Scalar.INT, Scalar.FLOAT)
_NULL, _NOTHING = Scalar.NULL, Scalar.NOTHING  # Python 3.11 is slow to look up a member.


def is_void(type_: Type) -> bool:
    """Whether no value of this type will ever be seen."""
    return type_ is UNKNOWN or type_ is _NOTHING


def may_be_null(type_: Type) -> bool:
    return type_ is _NULL or isinstance(type_, Nullable)


def nullable(type_: Type) -> Type:
    if type_ is _NOTHING:
        return _NULL
    return type_ if type_ is UNKNOWN or may_be_null(type_) else Nullable(type_)


def non_null(type_: Type) -> Type:
    if type_ is _NULL:
        return _NOTHING
    return type_.inner if isinstance(type_, Nullable) else type_


def list_of(item: Type) -> Type:
    return UNKNOWN if item is UNKNOWN else ListOf(item)


def records_in(type_: Type) -> tuple[Record, ...]:
    """The records that a value of this type may be."""
    inner = non_null(type_)
    if isinstance(inner, Union):
        return inner.records
    return (inner,) if isinstance(inner, Record) and inner is not UNKNOWN else ()


def innermost(type_: Type) -> Type:
    """What a type holds, inside any lists and `?`."""
    inner = non_null(type_)
    return innermost(inner.item) if isinstance(inner, ListOf) else inner


def assignable(source: Type, target: Type) -> bool:
    if source == target or is_void(source) or target is UNKNOWN:
        return True
    if isinstance(target, Nullable):
        if isinstance(source, Nullable) and isinstance(source.inner, ListOf):
            return False
        return assignable(non_null(source), target.inner)
    if isinstance(target, Union) and isinstance(source, Record | Union):
        return target.members.issuperset(records_in(source))
    if isinstance(source, Labels):
        if isinstance(target, Labels):
            return source.members <= target.members
        return target is Scalar.STRING
    if isinstance(source, ListOf) and isinstance(target, ListOf):
        flat = not isinstance(non_null(source.item), ListOf)
        return flat and assignable(source.item, target.item)
    return source is Scalar.INT and target is Scalar.FLOAT


def join(first: Type, second: Type, unions: Iterable[Union] = ()) -> Type | None:
    """The narrowest type that has the values of both. Unlike records meet only in `unions`."""
    if first is UNKNOWN or second is UNKNOWN:
        return UNKNOWN
    if first == second or second is _NOTHING:
        return first
    if first is _NOTHING:
        return second
    if may_be_null(first) or may_be_null(second):
        inner = join(non_null(first), non_null(second), unions)
        return inner and nullable(inner)
    if isinstance(first, ListOf) and isinstance(second, ListOf):
        item = join(first.item, second.item, unions)
        return item and ListOf(item)
    if isinstance(first, Labels) and isinstance(second, Labels):
        added = tuple(value for value in second.values if value not in first.members)
        return Labels(first.values + added) if added else first
    if assignable(first, second):
        return second
    if assignable(second, first):
        return first
    wide = (each for each in unions if assignable(first, each) and assignable(second, each))
    return min(wide, key=lambda each: len(each.records), default=None)


def comparable(first: Type, second: Type) -> bool:
    """Whether a value of one could equal a value of the other."""
    if is_void(first) or is_void(second):
        return True
    if first is _NULL or second is _NULL:
        return may_be_null(first) and may_be_null(second)
    first, second = non_null(first), non_null(second)
    if isinstance(first, ListOf) and isinstance(second, ListOf):
        return comparable(first.item, second.item)
    if isinstance(first, Labels) and isinstance(second, Labels):
        return not first.members.isdisjoint(second.members)
    if not set(records_in(first)).isdisjoint(records_in(second)):
        return True
    return assignable(first, second) or assignable(second, first)


def describe(type_: Type) -> str:
    """A type as a message shows it."""
    return f"`{spell(type_, short=True)}`"


def spell(type_: Type, short: bool = False) -> str:
    """A type as the source writes it. `short` cuts long names and long lists of labels."""
    match type_:
        case Labels(name=name) | Union(name=name) if name:
            return name[:60] if short else name
        case Union(records):
            return " | ".join(spell(record, short) for record in records)
        case Labels(values):
            if not short:
                return " | ".join(map(compact, values))
            shown = [compact(value[:40]) for value in values[:8]]
            return " | ".join(shown + ["..."] * (len(values) > 8))
        case ListOf(item):
            return "[]" if item is _NOTHING else f"[{spell(item, short)}]"
        case Nullable(inner):
            return f"{spell(inner, short)}?"
        case Record(name):
            return name[:60] if short else name
        case Scalar():
            return type_.value
        case _:
            assert_never(type_)
