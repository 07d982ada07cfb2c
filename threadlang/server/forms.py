"""The form for a question's answer, built from its schema, and the value that such a form gives.

Reading refuses nothing: the store says whether a value fits. So a form that comes back with a
mistake, or to add an item to a list, is built again from what it gave.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

Schema = Mapping[str, Any]
Posted = Mapping[str, Sequence[str]]

_ROOT = "value"
_NULL = {"type": "null"}
_YES_AND_NO = {"yes": True, "no": False}


@dataclass
class Field:
    kind: str
    """`text`, `number`, `checkbox`, `select`, `record`, `list`, or `choice` between its parts."""
    name: str
    label: str
    schema: Schema
    value: str = ""
    """What it starts with. For a choice, that is the label of a part."""
    optional: bool = False
    """Whether leaving it empty gives null."""
    is_empty_text: bool = False
    """Whether it starts as an empty text, which must not turn into null by being left alone."""
    options: Sequence[str] = ()
    parts: list["Field"] = field(default_factory=list)

    def left_empty(self) -> Iterator[str]:
        """What is asked of the person, for each field here that needs a value and has none."""
        if not (self.value or self.optional):
            if self.kind == "number":
                whole = "whole " * (self.schema["type"] == "integer")
                yield f"enter a {whole}number for “{self.label}”"
            elif self.kind == "select":
                yield f"choose a value for “{self.label}”"
        for part in self.parts:
            if self.kind != "choice" or part.label == self.value:
                yield from part.left_empty()


class Form:
    def __init__(self, schema: Schema, default: object) -> None:
        self._schema = schema
        self._untouched = {_as_posted(text): text for text in _texts_in(default)}
        """A browser changes line breaks and some characters, even where nothing is typed."""

    def fields(self, value: object) -> Field:
        return self._field(self._schema, _ROOT, "Answer", value)

    def value(self, posted: Posted) -> object:
        return self._read(self._schema, _ROOT, posted)

    def _field(self, schema: Schema, name: str, label: str, value: Any) -> Field:
        made = self._blank(schema, name, label)
        if made.kind == "choice":
            members = self._members(made.schema)
            made.value = _member_of(members, value)
            made.parts = [
                self._field(member, f"{name}.{key}", key, value if key == made.value else None)
                for key, member in members.items()
            ]
        elif made.kind == "record":
            made.parts = [
                self._field(member, f"{name}.{key}", key, (value or {}).get(key))
                for key, member in made.schema.get("properties", {}).items()
                if _only_label(member) is None
            ]
        elif made.kind == "list":
            made.parts = [
                self._field(made.schema["items"], f"{name}.{at}", f"{label} {at + 1}", item)
                for at, item in enumerate(value or ())
            ]
        elif isinstance(value, bool):
            made.value = "yes" if value else "no"
        elif value is not None:
            made.value = value if isinstance(value, str) else json.dumps(value)
            made.is_empty_text = value == ""
        return made

    def _read(self, schema: Schema, name: str, posted: Posted) -> object:
        blank, text = self._blank(schema, name, ""), posted.get(name, [""])[0]
        schema = blank.schema
        match blank.kind:
            case "choice":
                member = self._members(schema).get(text, _NULL)
                return None if member == _NULL else self._read(member, f"{name}.{text}", posted)
            case "record":
                return {
                    key: _only_label(member) or self._read(member, f"{name}.{key}", posted)
                    for key, member in schema["properties"].items()
                }
            case "list":
                names = dict.fromkeys(f"{name}.{at}" for at in posted.get(name, ()))
                names |= {f"{name}.new": None} if name in posted.get("add", ()) else {}
                kept = [each for each in names if each not in posted.get("remove", ())]
                return [self._read(schema["items"], each, posted) for each in kept]
            case "checkbox":
                return bool(text)
            case "text" if text or not blank.optional or name in posted.get("empty", ()):
                text = text.replace("\r\n", "\n")
                return self._untouched.get(text, text)
            case "number" if text:
                return _number(text)
            case "select" if schema["type"] == "boolean":
                return _YES_AND_NO.get(text)
        return text or None

    def _blank(self, schema: Schema, name: str, label: str) -> Field:
        """The kind of field for a type. One that may be null is null when it is left empty."""
        schema, optional = self._resolved(schema), False
        match [*map(self._resolved, schema.get("anyOf", ()))]:
            case [only, {"type": "null"}] if only["type"] not in ("object", "array"):
                described = {key: each for key, each in schema.items() if key != "anyOf"}
                schema, optional = {**only, **described}, True
        options = schema.get("enum", ())
        if schema.get("type") == "boolean" and (optional or name == _ROOT):
            options = [*_YES_AND_NO]
        kinds = {"string": "text", "integer": "number", "number": "number", "array": "list"}
        kinds |= {"boolean": "checkbox", "object": "record", "null": "record"}
        kind = "select" if options else kinds.get(schema.get("type", ""), "choice")
        return Field(kind, name, label, schema, optional=optional, options=options)

    def _resolved(self, schema: Schema) -> Schema:
        if "$ref" not in schema:
            return schema
        return {**self._schema["$defs"][schema["$ref"].rpartition("/")[2]], **schema}

    def _members(self, schema: Schema) -> dict[str, Schema]:
        """By name: the records of a union, or `given`, and `none` if the value may be null."""
        members = [*map(self._resolved, schema["anyOf"])]
        is_union = sum(member != _NULL for member in members) > 1
        return {
            "none" if member == _NULL else _tag(member)[1] if is_union else "given": member
            for member in members
        }


def _only_label(schema: Schema) -> str | None:
    """The value of a field that can have just one, such as the tag of a union's record."""
    labels: Sequence[str] = schema.get("enum", ())
    return labels[0] if len(labels) == 1 else None


def _tag(record: Schema) -> tuple[str, str]:
    key, schema = next(iter(record["properties"].items()))
    return key, schema["enum"][0]


def _member_of(members: Mapping[str, Schema], value: Any) -> str:
    if value is None:
        return "none" if "none" in members else next(iter(members))
    return "given" if "given" in members else str(value[_tag(next(iter(members.values())))[0]])


def _number(text: str) -> object:
    """What is no number stays text."""
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return text


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _as_posted(text: str) -> str:
    sent = text.encode("utf-8", "backslashreplace").decode()
    return re.sub(r"\r\n?", "\n", sent).replace("\0", "\ufffd")
