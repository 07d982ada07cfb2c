"""A type made again from its schema, so that a value can be checked where no workflow is loaded."""

import dataclasses
from collections.abc import Mapping
from functools import reduce
from operator import or_
from types import GenericAlias, NoneType
from typing import Annotated, Any, Literal

from .annotations import TAG, Bounds
from .schemas import BOUND_KEYS, referred

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": NoneType}


def type_of(root: Mapping[str, Any]) -> Any:
    """The reverse of `schema_of`, for a type with no files. Only a union's records keep names."""
    shared: dict[str, Any] = {}

    def record(properties: Mapping[str, Any], in_union: bool) -> type:
        fields = [
            (f"field{index}", of(schema), dataclasses.field(metadata={"name": name}))
            for index, (name, schema) in enumerate(properties.items())
            if not (in_union and name == TAG)
        ]
        name = properties[TAG]["enum"][0] if in_union else "Record"
        return dataclasses.make_dataclass(name, fields)

    def of(schema: Mapping[str, Any], in_union: bool = False) -> Any:
        if reference := schema.get("$ref"):
            if reference not in shared:
                shared[reference] = of(referred(root, reference), in_union)
            return shared[reference]
        if choices := schema.get("anyOf"):
            is_union = sum(each.get("type") != "null" for each in choices) > 1
            return reduce(or_, (of(each, is_union) for each in choices))
        if "enum" in schema:
            return Literal[tuple(schema["enum"])]
        if (kind := schema["type"]) == "object":
            return record(schema["properties"], in_union)
        made: Any = GenericAlias(list, of(schema["items"])) if kind == "array" else _SCALARS[kind]
        bounds = Bounds(*map(schema.get, BOUND_KEYS.get(kind, ())))
        return made if bounds == Bounds() else Annotated[made, bounds]

    return of(root)
