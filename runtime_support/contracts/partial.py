"""The value so far of a typed reply that is still arriving.

Each character is read once. What does not fit the type is left out, and text that is not JSON
ends the reading: `replies.py` judges the whole reply, and this only previews it.
"""

import json
import math
import re
from contextlib import suppress
from typing import Any

from .replies import asked_schema, wrapper_of
from .schemas import Schema, arms_of
from .values import well_formed

NOTHING: Any = object()
"""Stands for no value, since None is one."""

_COPIES_FOR_A_CHARACTER = 256
"""A new value copies what is still open. This much for each character read keeps that linear."""
_LONGEST_WORD = 400

_TOKEN = re.compile(r'[\s,:]*+(?:([][{}"])|([^][{}"\s,:]++))?')
_TEXT = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}(?:\\u\w{4}|(?=[^\\]|\\[^u])))*+'
)
"""The part of a string up to its end, or up to an escape or surrogate pair that is not whole."""
_KINDS = {bool: "boolean", int: "integer", float: "number", type(None): "null"}
_decode = json.JSONDecoder(strict=False).decode


class _Place:
    """What may stand at one place of a type. The records of a union are taken together."""

    def __init__(self, schemas: list[Schema], root: Schema) -> None:
        self._arms = [*arms_of(schemas, root)]
        self._root = root
        self._inner: dict[str | None, _Place] = {}
        self.kinds = {arm["type"] for arm in self._arms if "enum" not in arm}
        self.kinds |= {"integer"} if "number" in self.kinds else set()
        self.labels = {label for arm in self._arms for label in arm.get("enum", ())}

    def inner(self, key: str | None) -> "_Place":
        """The place of a field or, for None, of a list's items."""
        if key not in self._inner:
            found = (
                arm.get("items") if key is None else arm.get("properties", {}).get(key)
                for arm in self._arms
            )
            if not (schemas := [*filter(None, found)]):
                return _NOWHERE
            self._inner[key] = _Place(schemas, self._root)
        return self._inner[key]


_NOWHERE = _Place([], {})


class _Open:
    """A list or an object that has not ended. It has the members that have."""

    def __init__(self, place: _Place, members: list[Any] | dict[str, Any]) -> None:
        self.place, self.members = place, members
        self.key: str | None = None

    def add(self, value: Any, members: Any) -> None:
        if value is not NOTHING and self.key is None:
            members.append(value)
        elif value is not NOTHING:
            members[self.key] = value


class PartialReader:
    """Reads one reply in pieces. Successive values share the parts that were finished."""

    def __init__(self, schema: Schema) -> None:
        self._wrapper = wrapper_of(schema)
        self._root = _Place([asked_schema(schema), schema], schema)
        self._opening = re.compile(r"[{[]" if "array" in self._root.kinds else r"\{")
        self._open: list[_Open] = []
        self._string: list[str] | None = None
        self._held = ""
        self._whole = NOTHING
        self._begun = self._ended = self._changed = False
        self._unreported = 0
        """How many characters have come since the last value."""
        self._string_size = 0
        self.latest = NOTHING

    def feed(self, piece: str) -> Any:
        """The value with this piece, or `NOTHING` if there is no new one yet."""
        if self._ended:
            return NOTHING
        self._unreported += len(piece)
        try:
            self._held = self._read(self._held + piece)
        except ValueError:
            self._ended = True
        if not self._changed:
            return NOTHING
        size = self._string_size + sum(len(each.members) for each in self._open)
        if size > self._unreported * _COPIES_FOR_A_CHARACTER and not self._ended:
            return NOTHING
        self._changed, self._unreported = False, 0
        if (value := self._value()) is not NOTHING:
            self.latest = value
        return value

    def _read(self, text: str) -> str:
        """Gives the end of the text that cannot be read until more comes."""
        at = 0
        while at < len(text) and not self._ended:
            if self._string is not None:
                at = self._read_string(self._string, text, at)
                if self._string is not None:
                    break
                continue
            if not self._open and (at := self._start(text, at)) == len(text):
                break
            token = _TOKEN.match(text, at)
            assert token
            mark, word = token.groups()
            if word and token.end() == len(text):
                at = token.start(2)
                break
            at = token.end()
            if word:
                self._read_word(word)
            elif mark:
                self._read_mark(mark)
        if len(text) - at > _LONGEST_WORD:
            raise ValueError("this is no number or escape")
        return text[at:]

    def _start(self, text: str, at: int) -> int:
        """Where the value begins, after any prose or code fence."""
        if not self._begun and (rest := text[at:].lstrip()):
            self._begun = True
            if rest[0] == '"' and ("string" in self._root.kinds or self._root.labels):
                return len(text) - len(rest)
        found = self._opening.search(text, at)
        return found.start() if found else len(text)

    def _read_string(self, pieces: list[str], text: str, at: int) -> int:
        found = _TEXT.match(text, at)
        assert found
        place = self._place()
        if piece := found[0]:
            pieces.append(well_formed(_decode(f'"{piece}"')) if "\\" in piece else piece)
            if _is_free_text(place):
                self._changed, self._string_size = True, self._string_size + len(piece)
        if not text.startswith('"', found.end()):
            return found.end()
        string, self._string, self._string_size = "".join(pieces), None, 0
        if self._awaits_key():
            self._open[-1].key = string
        else:
            fits = "string" in place.kinds or string in place.labels
            self._changed |= fits and not (string and _is_free_text(place))
            self._finish(string if fits else NOTHING)
        return found.end() + 1

    def _read_word(self, word: str) -> None:
        if self._awaits_key():
            raise ValueError("a key has no quotes")
        value = NOTHING
        with suppress(ValueError):
            value = _decode(word)
        is_finite = type(value) is not float or math.isfinite(value)
        fits = is_finite and _KINDS.get(type(value)) in self._place().kinds
        self._changed |= fits
        self._finish(value if fits else NOTHING)

    def _read_mark(self, mark: str) -> None:
        if mark == '"':
            self._string = []
        elif mark in "]}":
            closed = self._open.pop()
            self._changed |= not (self._open or closed.members)
            self._finish(NOTHING if closed.place is _NOWHERE else closed.members)
        elif self._awaits_key() or len(self._open) > _LONGEST_WORD:
            raise ValueError("a key is missing, or the nesting is beyond any type's")
        else:
            place = self._place()
            fits = ("array" if mark == "[" else "object") in place.kinds
            self._changed |= fits and bool(self._open)
            self._open.append(_Open(place if fits else _NOWHERE, [] if mark == "[" else {}))

    def _awaits_key(self) -> bool:
        last = self._open[-1] if self._open else None
        return last is not None and last.key is None and isinstance(last.members, dict)

    def _place(self) -> _Place:
        """Where the value that is being read stands."""
        if not self._open:
            return self._root
        return _NOWHERE if self._awaits_key() else self._open[-1].place.inner(self._open[-1].key)

    def _finish(self, value: Any) -> None:
        if self._open:
            last = self._open[-1]
            last.add(value, last.members)
            last.key = None
        else:
            self._whole, self._ended = value, True

    def _value(self) -> Any:
        value = self._whole
        if self._string and _is_free_text(self._place()):
            value = "".join(self._string)
            self._string[:] = [value]
        for each in reversed(self._open):
            members = each.members.copy()
            each.add(value, members)
            value = NOTHING if each.place is _NOWHERE else members
        if self._wrapper and type(value) is dict:
            return value.get(self._wrapper, value or NOTHING)
        return value


def _is_free_text(place: _Place) -> bool:
    """Whether a string here may be shown before it ends."""
    return "string" in place.kinds and not place.labels
