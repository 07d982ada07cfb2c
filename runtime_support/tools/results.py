"""What a tool returned, as JSON. A value that has no JSON form is an error, never a `repr`."""

import dataclasses
import math
import os
from collections import UserString
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, get_args, get_origin

from ..contracts.annotations import TAG, bare, members_of, record_name
from ..contracts.files import File
from ..contracts.values import compact, json_name, too_long
from ..limits import MAX_TEXT_CHARS

MAX_ITEMS = 1_000_000
"""The most that one generator or other iterator may give, so that an endless one ends."""


class UnusableResult(Exception):
    """The tool was called, and what it gave cannot be passed on."""

    unfinished = False
    """Whether the tool is a generator that was stopped before its end."""


class ResultReader:
    """Reads one result, counting its size as it goes.

    `wanted` is the declared type of the value at hand, or None. It settles what could be read in
    two ways: a `Decimal` as a number or as text, and a row as a list or as an object.
    """

    def __init__(self) -> None:
        self._size = 0

    def read(self, value: Any, wanted: Any) -> Any:
        kind = type(value)
        self._size += len(value) + 2 if kind is str else 2
        if self._size > MAX_TEXT_CHARS:
            raise UnusableResult(str(too_long("the result")))
        if value is None or kind is str or kind is int or kind is bool:
            return value
        if kind is float:
            return value if wanted or math.isfinite(value) else compact(value)
        wanted = bare(wanted)
        if records := members_of(wanted):
            return self._one_of(records, value)
        if isinstance(value, File):
            if wanted is not File:
                raise UnusableResult("the result has a file where its declaration has no `file`")
            return value
        if (members := _members(value, wanted)) is not None:
            return self._object(members, wanted)
        if isinstance(
            value, Enum | str | UserString | bytes | bytearray | memoryview
        ) or not _is_list(value):
            return self.read(_simpler(value, wanted), wanted)
        items: list[Any] = []
        inner, endless = _item_type(wanted), isinstance(value, Iterator)
        try:
            for item in value:
                self._add(items, item, inner, endless)
        except UnusableResult as error:
            if hasattr(value, "throw"):  # A generator's `finally` belongs to this call.
                error.unfinished = True
                value.close()
            raise
        return _in_order(items) if isinstance(value, set | frozenset) else items

    async def read_stream(self, stream: AsyncIterable[Any], wanted: Any) -> list[Any]:
        items: list[Any] = []
        inner = _item_type(bare(wanted))
        try:
            async for item in stream:
                self._add(items, item, inner, True)
        except UnusableResult as error:
            if hasattr(stream, "aclose"):
                error.unfinished = True
                await stream.aclose()
            raise
        return items

    def _one_of(self, records: dict[str, Any], value: Any) -> Any:
        """A value of a union says which record it is by its `type`, or else by its class."""
        members = _members(value, None)
        if members is None and not _is_list(value):
            members = _members(_simpler(value, object), None)
        if members is None:
            return self.read(value, None)
        given = dict(members)
        name = self.read(given.pop(TAG), None) if TAG in given else record_name(type(value))
        if not (isinstance(name, str) and name in records):
            raise UnusableResult(
                f"the result does not say which of {', '.join(records)} it is: "
                f"return that record, or give its name under `{TAG}`"
            )
        return {TAG: name, **self._object(given.items(), records[name])}

    def _add(self, items: list[Any], item: object, wanted: Any, endless: bool) -> None:
        if endless and len(items) == MAX_ITEMS:
            raise UnusableResult(f"the result has more than {MAX_ITEMS:,} items")
        items.append(self.read(item, wanted))

    def _object(self, members: Iterable[tuple[Any, Any]], wanted: Any) -> dict[str, Any]:
        fields = _fields(wanted)
        found: dict[str, Any] = {}
        for key, value in members:
            key = self.read(key, None)
            name, inner = key if isinstance(key, str) else compact(key), None
            if fields:
                if name not in fields:
                    continue
                name, inner = fields[name]
            # A join can give two columns one name. SQLite itself would number them so.
            unique, number = name, 0
            while unique in found:
                number += 1
                unique = f"{name}:{number}"
            found[unique] = self.read(value, inner)
        return found


def _members(value: Any, wanted: Any) -> Iterable[tuple[Any, Any]] | None:
    """The names and values of whatever has named parts."""
    kind = type(value)
    if hasattr(kind, "keys") and hasattr(kind, "items"):
        members: Iterable[tuple[Any, Any]] = value.items()
        return members
    if dataclasses.is_dataclass(kind) and not isinstance(value, Enum):
        return [(json_name(each), getattr(value, each.name)) for each in dataclasses.fields(kind)]
    if get_origin(wanted) is list:
        return None
    if hasattr(kind, "_fields") and hasattr(kind, "__iter__"):  # A named tuple, or a row like one.
        return zip(value._fields, value, strict=True)
    if hasattr(kind, "keys") and hasattr(kind, "__len__"):  # sqlite3.Row
        return zip(value.keys(), value, strict=True)
    return None


def _is_list(value: object) -> bool:
    """pydantic's models, arrays and networks can be iterated too, but have a better form."""
    return isinstance(value, Iterable) and not any(
        hasattr(type(value), name) for name in ("model_dump", "tolist", "subnets")
    )


def _simpler(value: Any, wanted: Any) -> Any:
    """The value, one step nearer to JSON."""
    kind = type(value)
    match value:
        case Enum():
            return value.value
        case str():
            return str.__str__(value)
        case UserString():
            return value.data
        case SimpleNamespace():
            return vars(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case Decimal():
            if wanted is int and value.is_finite() and value == value.to_integral_value():
                return int(value)
            return float(value) if wanted in (int, float) else str(value)
        case bytes() | bytearray() | memoryview():
            try:
                return str(value, "utf-8")
            except UnicodeDecodeError:
                raise UnusableResult("the result has bytes that are not UTF-8 text") from None
        case os.PathLike():
            return os.fspath(value)
    if hasattr(kind, "model_dump"):  # pydantic
        with suppress(ValueError):
            return value.model_dump(mode="python" if wanted else "json")
    elif hasattr(kind, "tolist"):  # array, numpy
        return value.tolist()
    with suppress(TypeError, ValueError):  # Dates, UUIDs, and the classes of attrs and msgspec.
        import msgspec

        return msgspec.to_builtins(value)
    with suppress(TypeError, ValueError, RuntimeError):  # Addresses, fractions and the like.
        import pydantic

        if (dumped := pydantic.TypeAdapter(kind).dump_python(value, mode="json")) is not value:
            return dumped
    raise UnusableResult(f"the result has a value of class {kind.__name__}, with no JSON form")


def _item_type(wanted: Any) -> Any:
    return get_args(wanted)[0] if get_origin(wanted) is list else None


@lru_cache(maxsize=1024)
def _fields(wanted: Any) -> dict[str, tuple[str, Any]]:
    """The JSON name and type of each field of a declared record, by either of its names."""
    fields = dataclasses.fields(wanted) if dataclasses.is_dataclass(wanted) else ()
    return {key: (json_name(f), f.type) for f in fields for key in (f.name, json_name(f))}


def _in_order(items: list[Any]) -> list[Any]:
    """A set's order changes from one process to the next, and a run's results should not."""
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=compact)
