"""Validation and JSON schemas for the types of the language.

A type is given as its Python annotation. msgspec validates against a mirror of it in which each
record is a Struct, because a dataclass cannot tell msgspec that `from_` is written `from`.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Never, get_args, get_origin

from .limits import MAX_INT
from .values import json_name, plain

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


class Shape:
    """One type. `exact` refuses the fields that a record lacks, which are otherwise dropped."""

    def __init__(self, annotation: Any, *, exact: bool = False) -> None:
        self.annotation = annotation
        self.exact = exact

    def convert(self, value: object, path: str = "$") -> Any:
        """The typed value for JSON, or for a value of this or a like type."""
        if type(value) is self.annotation and self.annotation in (str, bool):
            return value
        if type(value) is self.annotation is int and abs(value) <= MAX_INT:
            return value
        import msgspec

        mirror, build = self._mirror
        try:
            return build(msgspec.convert(plain(value, math.inf), mirror))
        except (ValueError, OverflowError) as error:
            problem, _, at = str(error).partition(" - at `$")
            raise Mismatch(f"{problem} - at `{path}{at or '`'}") from None
        except RecursionError:
            raise Mismatch(f"Nested too deeply - at `{path}`") from None

    @cached_property
    def schema(self) -> dict[str, Any]:
        return schema_of(self.annotation)

    @cached_property
    def _mirror(self) -> tuple[Any, Callable[[Any], Any]]:
        return _mirror(self.annotation, self.exact, {})


def _same(value: Any) -> Any:
    return value


def _mirror(annotation: Any, exact: bool, known: dict[Any, Any]) -> tuple[Any, Any]:
    """The type that msgspec checks, and the function from its values to the real ones."""
    import msgspec

    if annotation is Never:  # The items of `[]`.
        return None, _same
    if annotation is int:
        return Annotated[int, msgspec.Meta(ge=-MAX_INT - 1, le=MAX_INT)], _same
    if annotation is float:
        largest = math.nextafter(math.inf, 0)  # JSON has no NaN or infinity
        return Annotated[float, msgspec.Meta(ge=-largest, le=largest)], _same
    if (inner := non_null(annotation)) is not None:
        mirror, build = _mirror(inner, exact, known)
        return mirror | None, lambda value: None if value is None else build(value)
    if get_origin(annotation) is list:
        mirror, build = _mirror(get_args(annotation)[0], exact, known)
        return list[mirror], _same if build is _same else lambda items: [*map(build, items)]  # type: ignore[valid-type]
    if not (isinstance(annotation, type) and dataclasses.is_dataclass(annotation)):
        return annotation, _same
    if annotation not in known:
        specs: list[Any] = []
        builders = {}
        for each in dataclasses.fields(annotation):
            mirror, builders[each.name] = _mirror(each.type, exact, known)
            default = msgspec.NODEFAULT if non_null(each.type) is None else None
            specs.append((each.name, mirror, msgspec.field(name=json_name(each), default=default)))
        known[annotation] = (
            msgspec.defstruct("Record", specs, kw_only=True, forbid_unknown_fields=exact),
            lambda value: annotation(*[make(getattr(value, k)) for k, make in builders.items()]),
        )
    found: tuple[Any, Any] = known[annotation]
    return found


def schema_of(root: Any) -> dict[str, Any]:
    """The JSON schema of a type, or of the object whose members a mapping gives.

    Every field is required, as providers' strict modes demand. A record is written in place,
    unless it is used twice.
    """
    uses: Counter[object] = Counter()
    shared: dict[object, tuple[str, dict[str, Any]]] = {}

    def count(annotation: Any) -> None:
        if dataclasses.is_dataclass(annotation):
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
        doc, field_docs = _docs(annotation)
        properties = {
            json_name(each): _described(of(each.type), field_docs.get(each.name))
            for each in dataclasses.fields(annotation)
        }
        return _described(object_of(properties), doc)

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


def _docs(record: type) -> tuple[str, dict[str, str]]:
    """A record's description and its fields', from the docstring that the compiler wrote."""
    doc = record.__doc__ or ""
    if doc == record.__name__ or doc.startswith(f"{record.__name__}("):  # `dataclass` made it up.
        return "", {}
    summary, heading, attributes = doc.rpartition("Attributes:\n")
    if not heading or not attributes.strip():
        return doc, {}
    lines = (line.strip().partition(": ") for line in attributes.splitlines())
    return summary, {name: text for name, _, text in lines}


def _described(schema: dict[str, Any], doc: str | None) -> dict[str, Any]:
    return {**schema, "description": " ".join(doc.split())} if doc and doc.strip() else schema
