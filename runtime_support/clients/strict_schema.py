"""A reply's schema as both of OpenAI's formats take it."""

from ..contracts.schemas import rewritten
from .wire import Json


def described(schema: Json) -> Json:
    schema = rewritten(schema, _with_lone_reference)
    return {"name": "reply", "schema": schema, "strict": _is_strict(schema)}


def _with_lone_reference(schema: Json) -> Json:
    """`strict` allows nothing beside a `$ref`, so one with a description moves a level down."""
    if "$ref" in schema and len(schema) > 1 and "anyOf" not in schema:
        schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
    return schema


def _is_strict(schema: Json) -> bool:
    """Whether every object is closed and requires all its properties, as `strict` demands."""
    fields = schema.get("properties", {})
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(fields)
    ):
        return False
    inner = [*fields.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    return all(map(_is_strict, [*inner, schema["items"]] if "items" in schema else inner))
