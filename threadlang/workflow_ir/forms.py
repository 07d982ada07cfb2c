"""How a node is laid out as a JSON object, and reading one by its layout."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from ..syntax import nodes as n
from ..syntax.build import as_text
from .reading import Value

Reader = Callable[[Value], Any]
N = TypeVar("N", bound=n.Node, contravariant=True)
M = TypeVar("M", bound=n.Node)


class Later(NamedTuple):
    """A key that the format gained after its release.

    It is left out at `default`, so a program that does not use it keeps its fingerprint.
    """

    read: Reader
    default: object


class Form:
    """The keys of one kind of object. `build` takes their values by name, and a `span`."""

    def __init__(self, build: Callable[..., n.Node], kind: str | None, /, **keys: Reader | Later):
        self.build = build
        self.kind = kind
        """The value of the key `kind`, which an object has where its place allows several."""
        self.keys = keys

    def read(self, value: Value, *other_keys: str) -> Any:
        value.only(*self.keys, *other_keys)
        members = {}
        for key, how in self.keys.items():
            if isinstance(how, Later):
                members[key] = how.read(value[key]) if key in value else how.default
            else:
                members[key] = how(value[key])
        return self.build(**members, span=value.span)


class OneOf(Generic[N]):
    """Reads an object by its `kind`. `N` is the nodes that it has forms for."""

    def __init__(self, *forms: Form) -> None:
        self.forms = {form.kind: form for form in forms if form.kind}

    def __or__(self, other: OneOf[M]) -> OneOf[N | M]:
        return OneOf(*self.forms.values(), *other.forms.values())

    def fill(self, kinds: OneOf[N]) -> None:
        """Gives a place its forms, which may hold objects of this same place.

        If `kinds` is a variable, mypy refuses it while any node of this place lacks a form.
        """
        self.forms = kinds.forms

    def read(self, value: Value) -> Any:
        return self.forms[value["kind"].choice(self.forms)].read(value, "kind")


def optional(read: Reader) -> Reader:
    return lambda value: None if value.data is None else read(value)


def many(read: Reader, at_least: int = 0) -> Reader:
    return lambda value: tuple(map(read, value.items(at_least)))


def scalar(kind: Any) -> Reader:
    return lambda value: value.scalar(kind)


def choice(*choices: str) -> Reader:
    return lambda value: value.choice(choices)


def text_of(read: Reader) -> Reader:
    """An expression in a place that renders it as text."""
    return lambda value: as_text(read(value))
