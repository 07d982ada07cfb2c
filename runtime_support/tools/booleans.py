"""Finding `true` or `false` where a tool wants a number.

pydantic takes them for 1 and 0, and in an enum or a `Literal` it does so even in strict mode.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..contracts.schemas import arms_of

Schema = Mapping[str, Any]


def booleans_for_numbers(given: object, root: Schema) -> Iterator[str]:
    """The JSON path of each. The arms of a union are taken together."""

    def search(value: object, schemas: Iterable[object], path: str) -> Iterator[str]:
        arms = {id(arm): arm for arm in arms_of(schemas, root)}.values()
        if isinstance(value, bool):
            if any(map(_takes_a_number, arms)) and not any(_takes(arm, value) for arm in arms):
                yield path
        elif isinstance(value, dict):
            records = [arm for arm in arms if not _has_another_tag(arm, value)]
            for key, each in value.items():
                yield from search(each, (_member(arm, key) for arm in records), f"{path}.{key}")
        elif isinstance(value, list):
            for index, each in enumerate(value):
                yield from search(each, (_item(arm, index) for arm in arms), f"{path}[{index}]")

    return search(given, [root], "$")


def _takes_a_number(schema: Schema) -> bool:
    kinds = {type(each) for each in schema.get("enum", ())}
    return schema.get("type") in ("integer", "number") or int in kinds or float in kinds


def _takes(schema: Schema, value: bool) -> bool:
    if "enum" in schema:
        return any(each is value for each in schema["enum"])
    return schema.get("type") in ("boolean", None)


def _has_another_tag(schema: Schema, value: Mapping[str, object]) -> bool:
    fields = schema.get("properties", {})
    return any(fields[key].get("const", value[key]) != value[key] for key in fields if key in value)


def _member(schema: Schema, key: str) -> object:
    by_pattern = next(iter(schema.get("patternProperties", {}).values()), None)
    return schema.get("properties", {}).get(key, schema.get("additionalProperties", by_pattern))


def _item(schema: Schema, index: int) -> object:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items")
