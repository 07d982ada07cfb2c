"""A plain function as a tool: its schema and validation come from its hints and docstring."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import msgspec

from .calls import ToolSpec
from .tools import EFFECTS
from .values import plain

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class TypedTool:
    """A function, method, `partial` or callable object."""

    def __init__(self, function: Any, name: str | None = None) -> None:
        self.function = function
        self._layers = layers = [*_layers(function)]
        named = next(each for each in layers if not isinstance(each, partial))
        self.name: str = name or getattr(named, "__name__", type(named).__name__)
        partials = [each for each in layers if isinstance(each, partial)]
        self.signature = _signature(
            layers[-1],
            sum(map(inspect.ismethod, layers)) + sum(len(each.args) for each in partials),
            frozenset(name for each in partials for name in each.keywords),
        )

    @property
    def doc(self) -> str:
        described = (each for each in reversed(self._layers) if not isinstance(each, partial))
        return inspect.cleandoc(next((each.__doc__ for each in described if each.__doc__), ""))

    @property
    def effects(self) -> tuple[bool | None, bool]:
        """Whether the function has side effects (None if unmarked), and whether it is idempotent."""
        marks = [getattr(each, EFFECTS, None) for each in self._layers]
        claims = [mark for mark in marks if isinstance(mark, tuple)]
        return max((writes for writes, _ in claims), default=None), all(repeats for _, repeats in claims)

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.doc, self.signature.schema, *self.effects)

    def run(self, arguments: Mapping[str, Any], /) -> object:
        args, kwargs = self.signature.checked(arguments)
        return self.function(*args, **kwargs)


def _layers(function: Any) -> Iterator[Any]:
    """A callable, and each that it calls in turn, down to a plain function."""
    while True:
        yield function
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif inspect.isroutine(function):
            return
        elif "__wrapped__" in getattr(function, "__dict__", ()):
            function = function.__wrapped__
        elif callable(function) and inspect.ismethod(function.__call__):
            function = function.__call__
        else:
            return


class Signature:
    """The parameters of a function that are still open.

    What the application has bound, such as `self` or a `partial`'s key, no model sees or sets.
    """

    def __init__(self, function: Any, bound: int, bound_keywords: frozenset[str]) -> None:
        whole = inspect.signature(partial(function, *[None] * bound))
        self._open = whole.replace(
            parameters=[p for p in whole.parameters.values() if p.name not in bound_keywords]
        )
        kinds = {each.kind for each in whole.parameters.values()}
        variadic = {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
        self._named = {k: p for k, p in self._open.parameters.items() if p.kind not in variadic}
        self._takes_anything = kinds == variadic and not bound_keywords
        """True of a mock, or of a decorator that hides the function in it."""
        self._namespace = getattr(inspect.unwrap(function), "__globals__", {})
        self._hints: dict[str, Any] = {}

    def arranged(self, values: dict[str, Any]) -> Arguments:
        """`values` as a call passes them."""
        only = (p for p in self._named.values() if p.kind is p.POSITIONAL_ONLY)
        return tuple(values.pop(p.name, p.default) for p in only if _has(p, values)), values

    def require(self, names: list[str]) -> None:
        """Raise `TypeError` unless the function can be called with just these."""
        args, kwargs = self.arranged(dict.fromkeys(names))
        self._open.bind(*args, **kwargs)

    def checked(self, given: Mapping[str, Any]) -> Arguments:
        """A model's JSON arguments, as the hints want them."""
        if self._takes_anything:
            return (), dict(given)
        values = msgspec.convert(given, self._struct, dec_hook=_from_json)
        return self.arranged({name: getattr(values, name) for name in given})

    def adapted(self, name: str, value: Any, declared: Any) -> Any:
        """The value, with its records in the class or mapping that the parameter's hint names."""
        record = next(filter(dataclasses.is_dataclass, _classes_in(declared)), None)
        try:
            hint = self._hint(name) if record and name in self._named else Any
        except NameError:  # Imported for mypy alone, so it is the generated module's class.
            return value
        classes = [*_classes_in(hint)]
        if record not in classes:
            if any(map(dataclasses.is_dataclass, classes)):
                return msgspec.convert(msgspec.to_builtins(value), hint, dec_hook=_from_json)
            if any(map(_reads_json, classes)):
                return msgspec.convert(plain(value), hint, dec_hook=_from_json)
        return value

    @cached_property
    def schema(self) -> dict[str, Any]:
        if self._takes_anything:
            return {"type": "object", "properties": {}}
        inner: dict[str, Any] = {}
        (reference,), definitions = msgspec.json.schema_components(
            [self._struct], schema_hook=partial(_schema, inner)
        )
        schema: dict[str, Any] = definitions.pop(reference["$ref"].rpartition("/")[2])
        del schema["title"]
        return schema | ({"$defs": inner | definitions} if inner or definitions else {})

    @cached_property
    def _struct(self) -> Any:
        optional = msgspec.field(default_factory=lambda: None)  # The function fills in its own.
        fields: list[Any] = [
            (name, self._hint(name), msgspec.NODEFAULT if each.default is each.empty else optional)
            for name, each in self._named.items()
        ]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def _hint(self, name: str) -> Any:
        """Hints are resolved one by one, since the others may exist for mypy alone."""
        if name not in self._hints:
            each = self._named[name]
            written = Any if each.annotation is each.empty else each.annotation
            holder = type("Hint", (), {"__annotations__": {name: written}})
            self._hints |= typing.get_type_hints(holder, {**self._namespace}, {}, True)
        return self._hints[name]


# Its key is the plain function, so that the cache keeps no instance or bound argument alive.
_signature: Callable[[Any, int, frozenset[str]], Signature] = lru_cache(maxsize=1024)(Signature)


def _has(parameter: inspect.Parameter, values: Mapping[str, Any]) -> bool:
    return parameter.name in values or parameter.default is not parameter.empty


def _classes_in(hint: Any) -> Iterator[type]:
    if isinstance(outer := typing.get_origin(hint) or hint, type):
        yield outer
    for inner in typing.get_args(hint):
        yield from _classes_in(inner)


def _reads_json(hint: type) -> bool:
    return issubclass(hint, Mapping | msgspec.Struct) or hasattr(hint, "model_validate")


def _from_json(hint: Any, value: object) -> object:
    return hint.model_validate(value) if hasattr(hint, "model_validate") else value


def _schema(definitions: dict[str, Any], hint: Any) -> dict[str, Any]:
    if hint is object:
        return {}
    if not hasattr(hint, "model_json_schema"):  # pydantic
        raise TypeError(f"a model cannot give a {hint.__name__} as JSON")
    schema: dict[str, Any] = hint.model_json_schema()
    definitions |= schema.pop("$defs", {})  # Its references start from the root.
    return schema
