"""Validation and JSON schemas for the types of the language.

A type is given as its Python annotation. msgspec validates against a mirror of it in which each
record is a Struct, because a dataclass cannot tell msgspec that `from_` is written `from`. It
then makes the dataclasses from the Structs, so neither pass runs Python code for each value.
"""

import dataclasses
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, Never, get_args, get_origin

from ..limits import MAX_INT, MAX_TEXT_CHARS
from . import files
from .values import Snapshot, compact, json_name, plain, too_long

_SCALARS: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
NoneType = type(None)


class Mismatch(ValueError):
    """A value is not of its type. The message has the JSON path."""


def non_null(annotation: Any) -> Any:
    """The `T` of `T | None`, or None if the type is not nullable."""
    members = get_args(annotation)
    if get_origin(annotation) is list or NoneType not in members:
        return None
    return next(member for member in members if member is not NoneType)


def is_record(annotation: Any) -> bool:
    return hasattr(annotation, "__dataclass_fields__")


class _Types(NamedTuple):
    mirror: Any
    real: Any
    """The type itself, as msgspec can read it."""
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
            return self._build(value.copy)
        try:
            return self.from_json(plain(value, float("inf")), path)
        except RecursionError:
            raise Mismatch(f"Nested too deeply - at `{path}`") from None

    def from_json(self, data: object, path: str = "$") -> Any:
        """The typed value for what holds only dicts, lists and scalars."""
        checked = self._check(data, path)
        return self._build(checked) if self._types.has_records else checked

    def snapshot(self, value: object) -> object:
        """A copy of a value of this type that later changes to its lists do not reach.

        It costs far less than the value's JSON, which `plain` makes of it when that is needed.
        """
        if self._is_scalar(value):
            return plain(value)
        _room_left(self.annotation, 1, [value], MAX_TEXT_CHARS)
        return Snapshot(self._check(value, "$", from_attributes=True))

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

    def _build(self, checked: object) -> Any:
        import msgspec

        return msgspec.convert(checked, self._types.real, from_attributes=True)

    @cached_property
    def _types(self) -> _Types:
        import msgspec

        structs: dict[Any, Any] = {}

        def types(annotation: Any) -> tuple[Any, Any]:
            if annotation is Never:  # The items of `[]`.
                return None, None
            if annotation is int:
                return Annotated[int, msgspec.Meta(ge=-MAX_INT - 1, le=MAX_INT)], int
            if annotation is float:
                largest = self._largest_float
                return Annotated[float, msgspec.Meta(ge=-largest, le=largest)], float
            if (inner := non_null(annotation)) is not None:
                mirror, real = types(inner)
                return mirror | None, real | None
            if get_origin(annotation) is list:
                mirror, real = types(get_args(annotation)[0])
                return list[mirror], list[real]  # type: ignore[valid-type]
            if is_record(annotation) and annotation not in structs:
                fields = [*map(mirrored, dataclasses.fields(annotation))]
                structs[annotation] = msgspec.defstruct(
                    "Record", fields, kw_only=True, forbid_unknown_fields=self._exact, gc=False
                )
            return structs.get(annotation, annotation), annotation

        def mirrored(each: dataclasses.Field[Any]) -> tuple[str, Any, Any]:
            default = msgspec.NODEFAULT if non_null(each.type) is None else None
            return (
                each.name,
                types(each.type)[0],
                msgspec.field(name=json_name(each), default=default),
            )

        return _Types(*types(self.annotation), has_records=bool(structs))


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
    inner = non_null(annotation) or annotation
    kind = get_origin(inner) or inner
    parts: dict[Any, list[Any]] = {get_args(inner)[0]: []} if kind is list else {}
    for each in dataclasses.fields(inner) if is_record(inner) else ():
        parts.setdefault(each.type, []).append(attrgetter(each.name))
    return inner is not annotation, str if kind is Literal else kind, parts


def schema_of(root: Any) -> dict[str, Any]:
    """The JSON schema of a type, or of the object whose members a mapping gives.

    Every field is required, as providers' strict modes demand. A record is written in place,
    unless it is used twice. Its `__description__` and its fields' metadata describe it.
    """
    uses: Counter[object] = Counter()
    shared: dict[object, tuple[str, dict[str, Any]]] = {}

    def count(annotation: Any) -> None:
        if is_record(annotation):
            uses[annotation] += 1
            inside = [each.type for each in dataclasses.fields(annotation) if uses[annotation] == 1]
        else:
            inside = [*(root.values() if annotation is members else get_args(annotation))]
        for each in inside:
            count(each)

    def object_of(properties: dict[str, Any]) -> dict[str, Any]:
        shape = {"type": "object", "properties": properties, "required": [*properties]}
        return {**shape, "additionalProperties": False}

    def record(annotation: Any) -> dict[str, Any]:
        properties = {
            json_name(each): _described(of(each.type), each.metadata.get("description"))
            for each in dataclasses.fields(annotation)
        }
        return _described(object_of(properties), getattr(annotation, "__description__", None))

    def of(annotation: Any) -> dict[str, Any]:
        if annotation is members:
            return object_of({name: of(member) for name, member in root.items()})
        if (inner := non_null(annotation)) is not None:
            return {"anyOf": [of(inner), {"type": "null"}]}
        if get_origin(annotation) is list:
            return {"type": "array", "items": of(get_args(annotation)[0])}
        if get_origin(annotation) is Literal:
            # `typing` caches unions regardless of order, so only a sorted list is reproducible.
            return {"type": "string", "enum": sorted(get_args(annotation))}
        if annotation is files.File:
            return {**files.SCHEMA}
        if annotation in _SCALARS:
            return {"type": _SCALARS[annotation]}
        if uses[annotation] == 1:
            return record(annotation)
        if annotation not in shared:
            body = record(annotation)
            shared[annotation] = (f"record{len(shared) + 1}", body)
        return {"$ref": f"#/$defs/{shared[annotation][0]}"}

    members = root if isinstance(root, Mapping) else object()
    count(root)
    schema = of(root)
    return {**schema, "$defs": dict(shared.values())} if shared else schema


def with_bare_schema(prompt: str, schema: Mapping[str, Any] | None) -> str:
    """A prompt as runs stored by 1.0 have it, with no `{"value": ...}` around the schema."""
    if schema is None or len(properties := schema.get("properties", {})) != 1:
        return prompt
    (bare,) = properties.values()
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return prompt.replace(f"schema: {compact(schema)}", f"schema: {compact(bare | definitions)}")


def _described(schema: dict[str, Any], description: str | None) -> dict[str, Any]:
    return {**schema, "description": description} if description else schema
