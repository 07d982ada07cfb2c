"""A JSON schema in the terms of a `tool` declaration, and moving values between the two.

What no declaration can express, such as an object with any keys, is declared a `string` of JSON.
A key that is not a name, such as `dry-run`, is declared as `dry_run`.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..contracts.schemas import referred
from ..contracts.values import compact
from ..limits import MAX_NESTING

_SCALARS = {"string": "string", "integer": "int", "number": "float", "boolean": "bool"}
_NOTES = ("default", "format", "pattern", "minimum", "maximum", "maxLength", "minItems", "maxItems")


@dataclass(frozen=True)
class SchemaType:
    kind: str
    """A scalar type's name, `labels`, `list`, `record`, or `json` for anything else."""
    nullable: bool = False
    doc: str = ""
    title: str = ""
    labels: tuple[str, ...] = ()
    item: "SchemaType | None" = None
    fields: Mapping[str, "SchemaField"] = field(default_factory=dict)
    """By the name that a declaration has for each."""
    depth: int = 0
    takes_text: bool = False
    """Whether a `json` value may be a string."""


@dataclass(frozen=True)
class SchemaField:
    key: str
    type: SchemaType
    required: bool


def read_schema(schema: Mapping[str, Any]) -> SchemaType:
    return _Reader(schema).read(schema, 0)


class _Reader:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root = root
        self._references: dict[str, SchemaType] = {}

    def read(self, schema: object, depth: int) -> SchemaType:
        if not isinstance(schema, Mapping) or depth > 4 * MAX_NESTING:
            return SchemaType("json", takes_text=True)
        found = self._type(schema, depth + 1)
        if 2 * found.depth > MAX_NESTING and depth:  # Each level may be nullable too.
            found = SchemaType("json", found.nullable)
        notes = [f"{key} {compact(schema[key])}" for key in _NOTES if schema.get(key) is not None]
        doc = str(schema.get("description") or found.doc)
        return replace(found, doc=f"{doc} ({', '.join(notes)})".strip() if notes else doc)

    def _type(self, schema: Mapping[str, Any], depth: int) -> SchemaType:
        if isinstance(reference := schema.get("$ref"), str):
            return self._referred(reference, depth)
        kind = schema.get("type", "object" if "properties" in schema else None)
        arms = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        if isinstance(kind, list):
            arms = [{**schema, "type": each} for each in kind]
        if isinstance(arms, list) and (kind is None or isinstance(kind, list)):
            return _either([self.read(arm, depth) for arm in arms])
        if kind == "null":
            return SchemaType("null", nullable=True)
        values = schema.get("enum", [schema["const"]] if "const" in schema else [])
        labels = [v for v in values if v is not None] if isinstance(values, list) else []
        if labels and all(isinstance(label, str) for label in labels):
            return SchemaType("labels", None in values, labels=tuple(labels))
        if kind == "array" and isinstance(schema.get("items"), Mapping):
            item = self.read(schema["items"], depth)
            return SchemaType("list", item=item, depth=item.depth + 1)
        if kind == "object" and isinstance(schema.get("properties"), Mapping):
            return self._record(schema, depth)
        return SchemaType(_SCALARS.get(str(kind), "json"), takes_text=kind is None)

    def _referred(self, reference: str, depth: int) -> SchemaType:
        if reference not in self._references:
            self._references[reference] = SchemaType("json")  # If it turns out to contain itself.
            target = None if reference == "#" else referred(self._root, reference)
            self._references[reference] = self.read(target, depth)
        return self._references[reference]

    def _record(self, schema: Mapping[str, Any], depth: int) -> SchemaType:
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        fields: dict[str, SchemaField] = {}
        for key, each in schema["properties"].items():
            name = name_for(key)
            while name != key and (name in fields or name in schema["properties"]):
                name += "_"
            fields[name] = SchemaField(key, self.read(each, depth), key in required)
        deepest = max((each.type.depth for each in fields.values()), default=0)
        title = str(schema.get("title", ""))
        return SchemaType(
            "record" if fields else "json", False, "", title, (), None, fields, deepest + 1
        )


def _either(arms: list[SchemaType]) -> SchemaType:
    nullable = any(arm.nullable for arm in arms)
    arms = [arm for arm in arms if arm.kind != "null"]
    if len(arms) == 1:
        return replace(arms[0], nullable=nullable)
    if arms and all(arm.kind == "labels" for arm in arms):
        return SchemaType("labels", nullable, labels=tuple(v for arm in arms for v in arm.labels))
    if {arm.kind for arm in arms} == {"int", "float"}:
        return SchemaType("float", nullable)
    takes_text = any(arm.kind in ("string", "labels") or arm.takes_text for arm in arms)
    return SchemaType("json", nullable, takes_text=takes_text)


def name_for(key: str) -> str:
    name = re.sub(r"\W", "_", key)
    return name if name[:1].isalpha() or name[:1] == "_" else f"_{name}"


def to_server(value: Any, wanted: SchemaType) -> Any:
    """Declared arguments as the server's schema has them. Null leaves an optional one out."""
    if isinstance(value, list) and wanted.item:
        return [to_server(item, wanted.item) for item in value]
    if isinstance(value, dict) and wanted.fields:
        sent = {}
        for name, given in value.items():
            known = wanted.fields.get(name) or SchemaField(name, SchemaType("string"), False)
            if given is not None or known.required:
                sent[known.key] = to_server(given, known.type)
        return sent
    if isinstance(value, str) and wanted.kind in ("json", "record", "list"):
        with suppress(ValueError):  # The server says what is wrong with it.
            parsed = json.loads(value)
            return value if wanted.takes_text and not isinstance(parsed, dict | list) else parsed
    return value


def from_server(value: Any, declared: SchemaType) -> Any:
    """A result as its declaration has it."""
    if declared.kind == "string" and not isinstance(value, str | None):
        return compact(value)
    if isinstance(value, list) and declared.item:
        return [from_server(item, declared.item) for item in value]
    if isinstance(value, dict) and declared.fields:
        named = {name_for(key): each for key, each in value.items()} | value
        return {
            name: from_server(named[name], each.type)
            for name, each in declared.fields.items()
            if name in named
        }
    return value
