"""The JSON schema of a type, which is how a model is told of it."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from . import files
from .annotations import TAG, Bounds, Labels, bare, is_record, mark_of, members_of, non_null
from .labels import explained
from .values import compact, json_name

Schema = dict[str, Any]

_SCALARS: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}
BOUND_KEYS = {
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
}


def schema_of(root: Any) -> Schema:
    """The JSON schema of a type, or of the object whose members a mapping gives.

    Every field is required, as providers' strict modes demand. A record is written in place,
    unless it is used twice. Its `__description__` and its fields' metadata describe it.
    """
    uses: Counter[object] = Counter()
    shared: dict[object, tuple[str, Schema]] = {}

    def count(annotation: Any, tag: str = "") -> None:
        if is_record(annotation):
            uses[annotation, tag] += 1
            for each in dataclasses.fields(annotation) if uses[annotation, tag] == 1 else ():
                count(each.type)
        elif members := members_of(annotation):
            for name, member in members.items():
                count(member, name)
        elif (inner := bare(annotation)) is not annotation:
            count(inner)
        else:
            for each in get_args(annotation):
                count(each)

    def record(annotation: Any, tag: str) -> Schema:
        properties = {TAG: {"type": "string", "enum": [tag]}} if tag else {}
        for each in dataclasses.fields(annotation):
            properties[json_name(each)] = _described(
                of(each.type), each.metadata.get("description")
            )
        return _described(_object(properties), getattr(annotation, "__description__", None))

    def of(annotation: Any, tag: str = "") -> Schema:
        if (inner := non_null(annotation)) is not None:
            schema = of(inner)
            if get_origin(inner) is Literal:  # With no `Labels`, its order is not to be trusted.
                schema["enum"].sort()
            return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
        if (inner := bare(annotation)) is not annotation:
            return _marked(of(inner), annotation)
        if members := members_of(annotation):
            return {"anyOf": [of(member, name) for name, member in members.items()]}
        if get_origin(annotation) is list:
            return {"type": "array", "items": of(get_args(annotation)[0])}
        if get_origin(annotation) is Literal:
            return {"type": "string", "enum": [*get_args(annotation)]}
        if annotation is files.File:
            return {**files.SCHEMA}
        if annotation in _SCALARS:
            return {"type": _SCALARS[annotation]}
        if uses[annotation, tag] == 1:
            return record(annotation, tag)
        if (annotation, tag) not in shared:
            body = record(annotation, tag)
            shared[annotation, tag] = (f"record{len(shared) + 1}", body)
        return {"$ref": f"#/$defs/{shared[annotation, tag][0]}"}

    if isinstance(root, Mapping):
        for member in root.values():
            count(member)
        schema = _object({name: of(member) for name, member in root.items()})
    else:
        count(root)
        schema = of(root)
    return {**schema, "$defs": dict(shared.values())} if shared else schema


def _object(properties: Schema) -> Schema:
    shape = {"type": "object", "properties": properties, "required": [*properties]}
    return {**shape, "additionalProperties": False}


def _marked(schema: Schema, annotation: Any) -> Schema:
    if bounds := mark_of(annotation, Bounds):
        limits = zip(BOUND_KEYS[schema["type"]], bounds, strict=True)
        schema |= {key: limit for key, limit in limits if limit is not None}
    labels = mark_of(annotation, Labels)
    return _described(schema, explained(labels.means) if labels else None)


def _described(schema: Schema, description: str | None) -> Schema:
    if not description:
        return schema
    lines = filter(None, [description, schema.get("description")])
    return {**schema, "description": "\n".join(lines)}


def rewritten(schema: Mapping[str, Any], change: Callable[[Schema], Schema]) -> Schema:
    """A copy of a schema, with `change` made to it and to each schema within it."""
    copy = dict(schema)
    for key in copy.keys() & {"properties", "$defs"}:
        copy[key] = {name: rewritten(each, change) for name, each in copy[key].items()}
    if "items" in copy:
        copy["items"] = rewritten(copy["items"], change)
    if "anyOf" in copy:
        copy["anyOf"] = [rewritten(each, change) for each in copy["anyOf"]]
    return change(copy)


def referred(root: Mapping[str, Any], reference: str) -> Any:
    """What a `$ref` within a schema points to, or None if that is not there."""
    from urllib.parse import unquote  # Few runs need it, and every module loads this file.

    target: Any = root
    for key in unquote(reference).split("/")[1:]:
        key = key.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, Mapping) else None
    return target


def arms_of(schemas: Iterable[object], root: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The schemas, with each `$ref` followed and each union taken apart."""
    for schema in schemas:
        if not isinstance(schema, Mapping):
            continue
        if "$ref" in schema:
            yield from arms_of([referred(root, schema["$ref"])], root)
        elif arms := schema.get("anyOf") or schema.get("oneOf"):
            yield from arms_of(arms, root)
        else:
            yield schema


def as_stored_by_1_0(prompt: str, schema: Mapping[str, Any] | None) -> list[str]:
    """How 1.0 may have worded a prompt: with labels sorted, and no `{"value": ...}` wrapper."""
    if schema is None:
        return []
    old = rewritten(schema, lambda s: s | {"enum": sorted(s["enum"])} if "enum" in s else s)
    forms = [old]
    if len(properties := old.get("properties", {})) == 1:
        (inner,) = properties.values()
        forms.append(inner | ({"$defs": old["$defs"]} if "$defs" in old else {}))
    now = f"schema: {compact(schema)}"
    return [prompt.replace(now, f"schema: {compact(form)}") for form in forms if form != schema]
