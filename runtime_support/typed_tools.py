"""A plain function as a tool: its schema and validation come from its hints and docstring."""

import inspect
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from .calls import ToolSpec
from .tools import EFFECTS

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class TypedTool:
    def __init__(self, function: Any, name: str | None = None) -> None:
        self.function = function
        self._name = name or function.__name__
        # Cached by function and not by method, so that the cache keeps no instance alive.
        is_method = inspect.ismethod(function)
        self._key = (function.__func__ if is_method else function, is_method)

    @property
    def spec(self) -> ToolSpec:
        doc, schema = _describe(*self._key)
        return ToolSpec(self._name, doc, schema, *effects_of(self.function))

    def arguments(self, given: Mapping[str, Any]) -> Arguments:
        struct, positional = _signature(*self._key)
        checked = msgspec.convert(given, struct, dec_hook=_from_json)
        values = msgspec.structs.asdict(checked)
        args = tuple(values.pop(name) for name in positional)
        return args, {name: value for name, value in values.items() if name in given}

    def run(self, arguments: Mapping[str, Any], /) -> object:
        args, kwargs = self.arguments(arguments)
        return self.function(*args, **kwargs)


def effects_of(function: object) -> tuple[bool, bool]:
    """Whether the function has side effects, and whether it is idempotent."""
    marked = getattr(function, EFFECTS, None)
    return marked if isinstance(marked, tuple) else (False, True)


@lru_cache(maxsize=1024)
def _signature(function: Callable[..., Any], is_method: bool) -> tuple[Any, list[str]]:
    parameters = [*inspect.signature(function).parameters.values()][is_method:]
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    fields: list[Any] = []
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        hint = Any if each.annotation is each.empty else each.annotation
        # Only the parameters' hints are resolved: the result's may exist for mypy alone.
        holder = type("Hint", (), {"__annotations__": {"hint": hint}})
        hint = typing.get_type_hints(holder, dict(namespace), {}, include_extras=True)["hint"]
        default = msgspec.field(default_factory=lambda value=each.default: value)  # type: ignore[misc]
        fields.append(
            (each.name, hint) if each.default is each.empty else (each.name, hint, default)
        )
    struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
    return struct, [each.name for each in parameters if each.kind is each.POSITIONAL_ONLY]


@lru_cache(maxsize=1024)
def _describe(function: Callable[..., Any], is_method: bool) -> tuple[str, dict[str, Any]]:
    struct, _ = _signature(function, is_method)
    (reference,), definitions = msgspec.json.schema_components([struct], schema_hook=_schema)
    schema = definitions.pop(reference["$ref"].rpartition("/")[2])
    del schema["title"]
    return inspect.getdoc(function) or "", schema | ({"$defs": definitions} if definitions else {})


def _from_json(hint: Any, value: object) -> object:
    return hint.model_validate(value) if hasattr(hint, "model_validate") else value


def _schema(hint: Any) -> dict[str, Any]:
    if hint is object:
        return {}
    if not hasattr(hint, "model_json_schema"):  # pydantic
        raise TypeError(f"a model cannot give a {hint.__name__} as JSON")
    schema: dict[str, Any] = hint.model_json_schema()
    return schema
