"""How a node is laid out as a JSON object, and reading one by its layout."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..syntax import nodes as n
from ..syntax.build import as_text
from .reading import Value

Reader = Callable[[Value], Any]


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


class OneOf:
    """Reads an object by its `kind`."""

    def __init__(self, *forms: Form) -> None:
        self.forms: dict[str, Form] = {}
        self.add(*forms)

    def add(self, *forms: Form) -> None:
        """Forms that hold objects of this same place can be made only after it."""
        self.forms |= {form.kind: form for form in forms if form.kind}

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
