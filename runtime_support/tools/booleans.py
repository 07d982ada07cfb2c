"""Finding `true` or `false` where a tool wants one of the numbers of an enum or a `Literal`.

There pydantic takes them for 1 and 0 even in strict mode.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..contracts.schemas import arms_of

Schema = Mapping[str, Any]


def booleans_for_numbers(given: object, root: Schema) -> Iterator[str]:
    """The JSON path of each. One that any arm of a union allows is let through."""

    def search(value: object, schemas: Iterable[object], path: str) -> Iterator[str]:
        arms = {id(arm): arm for arm in arms_of(schemas, root)}.values()
        if isinstance(value, bool):
            if any(map(_lists_a_number, arms)) and not any(_takes(arm, value) for arm in arms):
                yield path
        elif isinstance(value, dict):
            records = [arm for arm in arms if _is_a("object", arm)]
            records = [arm for arm in records if _fits(arm, value)] or records
            for key, each in value.items():
                yield from search(each, (_member(arm, key) for arm in records), f"{path}.{key}")
        elif isinstance(value, list):
            lists = [arm for arm in arms if _is_a("array", arm)]
            for index, each in enumerate(value):
                yield from search(each, (_item(arm, index) for arm in lists), f"{path}[{index}]")

    return search(given, [root], "$")


def _lists_a_number(schema: Schema) -> bool:
    return any(type(each) in (int, float) for each in schema.get("enum", [schema.get("const")]))


def _takes(schema: Schema, value: bool) -> bool:
    choices = schema.get("enum", [schema.get("const", value)])
    return schema.get("type", "boolean") == "boolean" and any(each is value for each in choices)


def _is_a(kind: str, schema: Schema) -> bool:
    return "enum" not in schema and schema.get("type", kind) == kind


def _fits(schema: Schema, value: Mapping[str, object]) -> bool:
    """Whether an object has the keys and the tag of this arm of a union."""
    fields = schema.get("properties", {})
    return all(key in value for key in schema.get("required", ())) and all(
        fields[key].get("const", value[key]) == value[key] for key in fields if key in value
    )


def _member(schema: Schema, key: str) -> object:
    by_pattern: object = next(iter(schema.get("patternProperties", {}).values()), {})
    others = schema.get("additionalProperties", by_pattern)
    return schema.get("properties", {}).get(key, {} if others is True else others)


def _item(schema: Schema, index: int) -> object:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items", {})
