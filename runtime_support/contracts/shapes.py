"""Validation for the types of the language.

A type is given as its Python annotation. msgspec validates against a mirror of it in which each
record is a Struct, because a dataclass cannot tell msgspec that `from_` is written `from`. It
then makes the dataclasses from the Structs, so neither pass runs Python code for each value.
msgspec takes no union of dataclasses, so the parts that hold one go through `unions.py`.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, partial, reduce
from itertools import chain
from operator import attrgetter, or_
from typing import Annotated, Any, Literal, NamedTuple, Never, TypeVar, get_args, get_origin

from ..errors import ContractError
from ..limits import MAX_INT, MAX_TEXT_CHARS
from . import files
from .annotations import TAG, Bounds, bare, is_record, mark_of, members_of, non_null, record_name
from .schemas import schema_of
from .unions import by_class, converter
from .values import Snapshot, Tags, json_name, plain, tags_of, too_long

Record = TypeVar("Record")


class Mismatch(ValueError):
    """A value is not of its type. The message has the JSON path."""


class _Types(NamedTuple):
    mirror: Any
    build: Callable[[Any], Any]
    """Makes the value from what the mirror gave."""
    copy: Callable[[Any], Any]
    """The reverse of `build`."""
    has_records: bool


class Shape:
    """One type. `exact` refuses the fields that a record lacks, which are otherwise dropped."""

    def __init__(
        self, annotation: Any, *, exact: bool = False, largest_float: float = sys.float_info.max
    ) -> None:
        self.annotation = annotation
        self._exact = exact
        self._largest_float = largest_float  # JSON has no NaN or infinity.

    def convert(self, value: object, path: str = "$") -> Any:
        """The typed value for JSON, for a snapshot, or for a value of this or a like type."""
        if self._is_scalar(value):
            return value
        if type(value) is Snapshot:
            return self._types.build(value.copy)
        try:
            return self.from_json(plain(value, float("inf"), self.tags), path)
        except RecursionError:
            raise Mismatch(f"Nested too deeply - at `{path}`") from None

    def from_json(self, data: object, path: str = "$") -> Any:
        """The typed value for what holds only dicts, lists and scalars."""
        checked = self._check(data, path)
        return self._types.build(checked) if self._types.has_records else checked

    def snapshot(self, value: object) -> object:
        """A copy of a value of this type that later changes to its lists do not reach.

        It costs far less than the value's JSON, which `plain` makes of it when that is needed.
        """
        if self._is_scalar(value):
            return plain(value)
        _room_left(self.annotation, 1, [value], MAX_TEXT_CHARS)
        return Snapshot(self._types.copy(value))

    def plain(self, value: object) -> Any:
        """The JSON of a value of this type."""
        return plain(value, MAX_TEXT_CHARS, self.tags)

    @cached_property
    def tags(self) -> Tags | None:
        return tags_of(self.annotation)

    @cached_property
    def schema(self) -> dict[str, Any]:
        return schema_of(self.annotation)

    @cached_property
    def has_files(self) -> bool:
        """Whether a value of this type can hold a file."""
        seen, waiting = set(), [self.annotation]
        while waiting:
            if (each := waiting.pop()) is files.File:
                return True
            if not is_record(each):
                waiting += get_args(each)
            elif each not in seen:
                seen.add(each)
                waiting += [field.type for field in dataclasses.fields(each)]
        return False

    def _is_scalar(self, value: Any) -> bool:
        """Whether this is text, a `bool` or an `int` of this type, which needs no conversion."""
        kind = type(value)
        return kind is self.annotation and (
            kind is str or kind is bool or (kind is int and abs(value) <= MAX_INT)
        )

    def _check(self, value: object, path: str, *, from_attributes: bool = False) -> object:
        import msgspec

        try:
            return msgspec.convert(
                value, self._types.mirror, from_attributes=from_attributes, dec_hook=_file
            )
        except (ValueError, OverflowError) as error:
            problem, _, at = str(error).partition(" - at `$")
            raise Mismatch(f"{problem} - at `{path}{at or '`'}") from None

    @cached_property
    def _types(self) -> _Types:
        import msgspec

        structs: dict[tuple[Any, str | None], Any] = {}

        def mirror(annotation: Any) -> Any:
            if annotation is Never:  # The items of `[]`.
                return None
            if (inner := non_null(annotation)) is not None:
                return mirror(inner) | None
            low, high = mark_of(annotation, Bounds) or Bounds()
            kind = bare(annotation)
            if kind in (int, float):
                most: Any = MAX_INT if kind is int else self._largest_float
                least = -most - (kind is int)
                least = least if low is None else max(low, least)
                most = most if high is None else min(high, most)
                return Annotated[kind, msgspec.Meta(ge=least, le=most)]
            if members := members_of(kind):
                return reduce(or_, (struct(member, name) for name, member in members.items()))
            if is_record(kind):
                return struct(kind, None)
            if get_origin(kind) is list:
                kind = list[mirror(get_args(kind)[0])]  # type: ignore[misc]
            lengths: Any = {"min_length": low, "max_length": high}
            return kind if low is high is None else Annotated[kind, msgspec.Meta(**lengths)]

        def struct(record: Any, tag: str | None) -> Any:
            if (record, tag) not in structs:
                structs[record, tag] = msgspec.defstruct(
                    "Record",
                    [*map(mirrored, dataclasses.fields(record))],
                    kw_only=True,
                    forbid_unknown_fields=self._exact,
                    gc=False,
                    tag=tag,
                    tag_field=tag and TAG,
                )
            return structs[record, tag]

        def mirrored(each: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
            default = msgspec.NODEFAULT if non_null(each.type) is None else None
            return (
                each.name,
                mirror(each.type),
                msgspec.field(name=json_name(each), default=default),
            )

        def mirror_of(annotation: Any, tag: str | None) -> Any:
            return struct(annotation, tag) if tag else mirror(annotation)

        whole = mirror(self.annotation)
        if self.tags:
            build = converter(self.annotation, _readable, lambda cls: cls.__struct_config__.tag)
            copy = converter(self.annotation, mirror_of, record_name)
        else:
            build = partial(msgspec.convert, type=_readable(self.annotation), from_attributes=True)
            copy = partial(self._check, path="$", from_attributes=True)
        return _Types(whole, build, copy, bool(structs))


def _readable(annotation: Any, _tag: str | None = None) -> Any:
    """The type itself, as msgspec can read it."""
    if (inner := non_null(annotation)) is not None:
        return _readable(inner) | None
    if get_origin(annotation) is list:
        return list[_readable(get_args(annotation)[0])]  # type: ignore[misc]
    return None if annotation is Never else annotation


def within_bounds(record: Record) -> Record:
    """A record that a workflow made, once its fields are known to keep to `min` and `max`."""
    kind: Any = type(record)
    for each in dataclasses.fields(kind):
        bounds = mark_of(non_null(each.type) or each.type, Bounds)
        value = getattr(record, each.name)
        if bounds and value is not None and (fault := bounds.fault(value)):
            raise ContractError(f"`{json_name(each)}` of {record_name(kind)} {fault}")
    return record


def _file(_: type, given: object) -> files.File:
    """msgspec asks for this one class, which it does not know."""
    return files.from_json(given)


def _room_left(annotation: Any, count: int, values: Iterable[Any], room: int) -> int:
    """What is left of `room` after `count` values of one type, measured as `plain` does.

    Sharing can make a value vast, so parts are counted before they are looked at. All the parts
    of one type are measured together, with no Python code for each.
    """
    room -= 2 * count
    if room < 0:
        raise too_long("a value")
    nullable, kind, parts = _outline(annotation)
    if nullable:
        values = (value for value in values if value is not None)
    if kind is str:
        room -= sum(map(len, values))
        if room < 0:
            raise too_long("a value")
    elif members := members_of(bare(annotation)):
        for record, alike in by_class(values).items():  # Each one counts again, for its tag.
            name = record_name(record)
            room = _room_left(members[name], len(alike), alike, room - len(name) * len(alike))
    elif parts and (values := [*values]):
        for inner, getters in parts.items():
            if kind is list:
                count, columns = sum(map(len, values)), values
            else:
                count, columns = len(values) * len(getters), [map(get, values) for get in getters]
            room = _room_left(inner, count, chain.from_iterable(columns), room)
    return room


@lru_cache(maxsize=1024)
def _outline(annotation: Any) -> tuple[bool, Any, dict[Any, list[Any]]]:
    """Whether a type is nullable, what it is then, and the getters of its parts by their type."""
    inner = bare(annotation)
    kind = get_origin(inner) or inner
    parts: dict[Any, list[Any]] = {get_args(inner)[0]: []} if kind is list else {}
    for each in dataclasses.fields(inner) if is_record(inner) else ():
        parts.setdefault(each.type, []).append(attrgetter(each.name))
    return non_null(annotation) is not None, str if kind is Literal else kind, parts
