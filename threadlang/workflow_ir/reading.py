"""Strict reading of JSON, in which every refusal names its path."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ..source import Diagnostic, IRCompileError, Span, quote
from ..strict_json import InvalidJSON, RepeatedKey, read_json
from ..syntax import nodes as n
from ..syntax.names import Speller

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    type(None): "null",
}
_MAX_DEPTH = 170
"""Above any tree within the language's nesting limits, and well below Python's recursion limit."""
_REGENERATE = "correct it, or write the document again from its source with `--emit-ir`"


def refusal(path: str, message: str, hint: str = _REGENERATE) -> IRCompileError:
    return IRCompileError([Diagnostic("error", message, None, Span(json_path=path), hint)])


def read_document(text: str) -> Value:
    try:
        return Value(read_json(text), "$")
    except RepeatedKey as error:
        raise refusal(error.path, f"duplicate key {quote(error.key)}", "keep only one") from None
    except InvalidJSON as error:
        raise refusal("$", f"the document {error}") from None


@dataclass(slots=True)
class Value:
    """A JSON value and the path to it."""

    data: object
    path: str
    depth: int = 0
    """How many objects it is in."""

    @property
    def span(self) -> Span:
        return Span(0, 0, self.path)

    def refusal(self, message: str, hint: str = _REGENERATE) -> IRCompileError:
        return refusal(self.path, message, hint)

    def mistyped(self, wanted: str) -> IRCompileError:
        return self.refusal(f"expected {wanted}, found {_KINDS[type(self.data)]}")

    def _members(self) -> dict[str, object]:
        if not isinstance(self.data, dict):
            raise self.mistyped("an object")
        if self.depth > _MAX_DEPTH:
            raise self.refusal("the document nests too deeply")
        return self.data

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def __getitem__(self, key: str) -> Value:
        members = self._members()
        if key not in members:
            raise self.refusal(f"missing key `{key}`")
        return Value(members[key], f"{self.path}.{key}", self.depth + 1)

    def only(self, *keys: str) -> None:
        """Refuses any other key. A missing one is refused when it is read."""
        for key in self._members():
            if key not in keys:
                hint = Speller().hint(key, keys, "remove it")
                raise self.refusal(f"unknown key {quote(key)}", hint)

    def items(self, at_least: int = 0) -> Iterable[Value]:
        if not isinstance(self.data, list):
            raise self.mistyped("an array")
        if len(self.data) < at_least:
            raise self.refusal(f"expected {at_least} or more items, found {len(self.data)}")
        return (Value(item, f"{self.path}[{i}]", self.depth) for i, item in enumerate(self.data))

    def scalar(self, kind: type[T]) -> T:
        data = self.data
        if not isinstance(data, kind) or type(data) is not kind:
            raise self.mistyped(_KINDS[kind])
        if isinstance(data, str) and not data.isascii() and _SURROGATE.search(data):
            raise self.refusal("a lone surrogate is not text", "remove it")
        return data

    def text(self) -> str:
        return self.scalar(str)

    def name(self) -> n.Name:
        return n.Name(self.text(), span=self.span)

    def literal(self) -> object:
        if isinstance(self.data, dict | list):
            raise self.mistyped("a literal")
        return self.text() if isinstance(self.data, str) else self.data

    def choice(self, choices: Collection[str]) -> str:
        if (text := self.text()) not in choices:
            listed = ", ".join(f"`{choice}`" for choice in choices)
            raise self.refusal(f"{quote(text)} is not allowed here", f"use one of {listed}")
        return text
