"""The parameters of a function, method, `partial` or callable object."""

import inspect
import typing
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Annotated, Any, get_args, get_origin

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def layers_of(function: Any) -> Iterator[Any]:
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
        self.bound_keywords = bound_keywords
        self._open = [p for p in whole.parameters.values() if p.name not in bound_keywords]
        self.named = {
            p.name: p for p in self._open if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        self.rest = next((p for p in self._open if p.kind is p.VAR_KEYWORD), None)
        """The `**kwargs`, if there are any."""
        self.validates_itself = inspect.isfunction(function) and "raw_function" in vars(function)
        """Whether pydantic's `validate_call` wraps the function."""
        self._namespace = getattr(inspect.unwrap(function), "__globals__", {})

    def hint(self, parameter: inspect.Parameter) -> Any:
        """Hints are resolved one by one, since the others may exist for mypy alone."""
        written = Any if parameter.annotation is parameter.empty else parameter.annotation
        holder = type("Hint", (), {"__annotations__": {"hint": written}})
        return typing.get_type_hints(holder, {**self._namespace}, {}, include_extras=True)["hint"]

    def arranged(self, values: dict[str, Any]) -> Arguments:
        """`values` as a call passes them."""
        args = [
            values.pop(name, p.default)
            for name, p in self.named.items()
            if p.kind is p.POSITIONAL_ONLY and (name in values or p.default is not p.empty)
        ]
        return tuple(args), values

    def require(self, names: Sequence[str]) -> None:
        """Raise `TypeError` unless the function can be called with just these."""
        args, kwargs = self.arranged(dict.fromkeys(names))
        inspect.Signature(self._open).bind(*args, **kwargs)


def signature_of(layers: Sequence[Any]) -> Signature:
    partials = [each for each in layers if isinstance(each, partial)]
    return _signature(
        layers[-1],
        sum(map(inspect.ismethod, layers)) + sum(len(each.args) for each in partials),
        frozenset(name for each in partials for name in each.keywords),
    )


# Its key is the plain function, so that the cache keeps no instance or bound argument alive.
_signature: Callable[[Any, int, frozenset[str]], Signature] = lru_cache(maxsize=1024)(Signature)


def is_field(value: object) -> bool:
    """Whether this is what pydantic's `Field` returns, found out without loading pydantic."""
    return hasattr(type(value), "is_required")


def fields_of(parameter: inspect.Parameter, hint: Any) -> list[Any]:
    """The `Field`s that describe a parameter, in its hint or as its default."""
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return [each for each in (*notes, parameter.default) if is_field(each)]
