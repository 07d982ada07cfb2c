"""Reading a typed reply: which value it holds.

A reply is read when it has one reading. Otherwise the `Mismatch` tells the model what to mend:
nothing is guessed, rounded or completed.
"""

import dataclasses
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Literal, get_args, get_origin

from ..errors import LLMError
from ..limits import MAX_INT
from .annotations import TAG, bare, is_record, labels_of, members_of
from .labels import LabelSet
from .reasoning import ReadByVersion1, without_reasoning
from .reply_json import Members, Passage, passages, read_sloppy, read_strict
from .shapes import Mismatch, Shape
from .values import compact, json_name

_NUMBER = r"[-+]?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]{1,4})?"
_DRESSED = re.compile(rf"[*`]*+((?i:true|false|null)|None$|{_NUMBER})[*`]*+\.?[*`]*+")
_MOST_PASSAGES = 100
_SEVERAL = "reply holds more than one JSON value; give exactly one"

Reader = Callable[[Any, str], Any]
"""Turns what `read_sloppy` gave, at a path, into the JSON that it stands for in one type."""


def wrapper_of(schema: dict[str, Any]) -> str | None:
    """The key that a value travels under if it is no record, since providers enforce only objects.

    A reply may come bare all the same, so it is a name that the type does not use.
    """
    if schema.get("type") == "object":
        return None
    key, used = "value", compact(schema).casefold()
    while f'"{key}"' in used:
        key += "_"
    return key


def asked_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema that a model is given for a type that has this one."""
    if (key := wrapper_of(schema)) is None:
        return schema
    inner = {name: part for name, part in schema.items() if name != "$defs"}
    outer = {"type": "object", "properties": {key: inner}, "required": [key]}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {**outer, "additionalProperties": False, **definitions}


class ReplyType:
    """The `returns` type of a step: the schema that the model gets, and how its reply is read."""

    def __init__(self, shape: Shape, description: str = "") -> None:
        self._shape, self._description = shape, description
        self._wanted = wanted = bare(shape.annotation)
        self._records = [wanted] if is_record(wanted) else [*members_of(wanted).values()]
        # What this accepts needs no mending. Above 2**53, a float may have lost digits.
        self._clean = Shape(shape.annotation, exact=True, largest_float=2.0**53 - 1)

    @cached_property
    def schema(self) -> dict[str, Any]:
        described = {"description": self._description} if self._description else {}
        return asked_schema(self._shape.schema) | described

    @cached_property
    def _wrapper(self) -> str | None:
        return wrapper_of(self._shape.schema)

    @cached_property
    def _reader(self) -> Reader:
        return _reader(self._shape.annotation, {})

    def read(self, reply: str) -> Any:
        """The one value of this type that the reply holds. Raises `Mismatch` if there is none."""
        if type(reply) is ReadByVersion1:
            from .replies_1_0 import read_as_1_0

            return read_as_1_0(reply.strip(), self._shape)
        reply = reply.removeprefix("\ufeff").strip()
        try:
            return self._value(reply)  # First, since a string may hold a reasoning mark.
        except Mismatch as error:
            fault = error
        try:
            answer = without_reasoning(reply, free_text=False).strip()
        except LLMError as error:
            raise Mismatch(str(error)) from None
        if answer != reply:
            try:
                return self._value(answer)
            except Mismatch as error:
                fault = error
        return self._among_prose(answer, fault)

    def _among_prose(self, reply: str, fault: Mismatch) -> Any:
        """Every passage that tries to be the answer must fit, and all must agree.

        `fault` is what is wrong with the reply as a whole.
        """
        values, aside = [], None
        seen: set[Passage] = set()
        for passage in passages(reply):
            if passage.text == reply:
                raise fault
            if passage in seen:
                continue
            seen.add(passage)
            if len(seen) > _MOST_PASSAGES:
                raise Mismatch(_SEVERAL)
            try:
                value = self._value(passage.text)
                if passage.flaw:
                    raise Mismatch(f"reply holds no valid JSON ({passage.flaw})")
                values.append(value)
            except Mismatch as error:
                if not isinstance(error, _Echo) and self._tries_to_answer(passage.text):
                    raise
                aside = aside or error
        if any(value != values[0] for value in values):
            raise Mismatch(_SEVERAL)
        if not values:
            raise aside or fault
        return values[0]

    def _tries_to_answer(self, text: str) -> bool:
        """False for an aside, such as a footnote's `[1]` or a copy of the input."""
        if not self._records:
            is_list = get_origin(self._wanted) is list
            return text[0] in "{[" or not (is_list or _DRESSED.fullmatch(text) is None)
        keys = [json_name(each) for record in self._records for each in dataclasses.fields(record)]
        names = "|".join(map(re.escape, keys + [TAG] * (len(self._records) > 1)))
        return bool(re.search(rf"""(?i)\b(?:{names}|value_*+)["']?\s*+:|\A\{{[^:}}]*+\Z""", text))

    def _value(self, text: str) -> Any:
        """The value that all of a text is."""
        with suppress(ValueError):
            data = read_strict(text)
            if type(data) is dict and [*data] == [self._wrapper]:
                data = data[self._wrapper]
            return self._clean.from_json(data)
        data, path = self._unwrapped(self._parsed(text))
        try:
            return self._shape.from_json(self._reader(data, path), path)
        except RecursionError:
            raise Mismatch("reply holds no valid JSON (it is nested too deeply)") from None

    def _parsed(self, text: str) -> Any:
        is_open = text.count('"') % 2 or text.count("```") % 2  # So it may be cut off.
        if get_origin(self._wanted) is Literal and not is_open:
            labels = LabelSet(get_args(self._wanted))
            if (label := labels.match(text)) is not None:
                return label
        if not is_open and (dressed := _DRESSED.fullmatch(text)):
            return read_sloppy(dressed[1].lower().replace("none", "null"))
        if text.startswith(("{", "[", '"', "'", "/")):
            return read_sloppy(text)
        raise Mismatch("reply holds no valid JSON of its own; give the value with no other text")

    def _unwrapped(self, data: Any) -> tuple[Any, str]:
        if self._wrapper is None or type(data) is not Members:
            return data, "$"
        wrapped = [key.casefold() == self._wrapper for key, _ in data]
        if self._records and not any(wrapped):
            return data, "$"
        inner = _fields(data, {self._wrapper: lambda value, _: value}, "$")
        if not inner or (self._records and not all(wrapped)):
            raise Mismatch(f"Expected an object whose only field is `{self._wrapper}` - at `$`")
        return inner[self._wrapper], f"$.{self._wrapper}"


class _Echo(Mismatch):
    """The model gave back a schema."""


def _reader(annotation: Any, records: dict[Any, Reader]) -> Reader:
    """What it cannot mend it leaves, for the shape to refuse."""
    annotation = bare(annotation)
    if get_origin(annotation) is list:
        item = _reader(get_args(annotation)[0], records)
        return lambda data, path: (
            [item(each, f"{path}[{index}]") for index, each in enumerate(data)]
            if type(data) is list
            else _as_it_is(data, path)
        )
    if labels := labels_of(annotation):
        return partial(_label, LabelSet(labels))
    if members := members_of(annotation):
        return _Union(members, records).read
    if is_record(annotation) and annotation not in records:
        fields = {json_name(f): _reader(f.type, records) for f in dataclasses.fields(annotation)}
        records[annotation] = lambda data, path: (
            _fields(data, fields, path) if type(data) is Members else _as_it_is(data, path)
        )
    return records.get(annotation) or _SCALAR_READERS.get(annotation, _as_it_is)


class _Union:
    def __init__(self, members: dict[str, Any], records: dict[Any, Reader]) -> None:
        self._names = LabelSet([*members])
        self._readers = {name: _reader(member, records) for name, member in members.items()}
        self._keys = {
            name: {json_name(each).casefold() for each in dataclasses.fields(member)}
            for name, member in members.items()
        }

    def read(self, data: Any, path: str) -> Any:
        """An object with no `type` is read only if its keys are those of just one record."""
        if type(data) is not Members:
            return _as_it_is(data, path)
        tags = Members(member for member in data if member[0].casefold() == TAG)
        name = _fields(tags, {TAG: self._name}, path).get(TAG)
        rest = Members(member for member in data if member[0].casefold() != TAG)
        if name is None:
            keys = {key.casefold() for key, _ in rest}
            fitting = [name for name, own in self._keys.items() if keys <= own]
            if len(fitting) != 1:
                choices = ", ".join(map(compact, self._keys))
                raise Mismatch(f"Object lacks `{TAG}`, which is one of {choices} - at `{path}`")
            (name,) = fitting
        return {TAG: name, **self._readers[name](rest, path)}

    def _name(self, data: Any, path: str) -> Any:
        if type(data) is not str:
            raise Mismatch(f"Expected the name of a record - at `{path}`")
        return _label(self._names, data, path)


def _fields(members: Members, readers: dict[str, Reader], path: str) -> dict[str, Any]:
    """An object's known fields. An unknown key is dropped only if no field is absent."""
    found: dict[str, Any] = {}
    known, unknown = [], []
    for key, data in members:
        names = [key] if key in readers else [n for n in readers if n.casefold() == key.casefold()]
        if len(names) == 1:
            known.append((names[0], data))
        else:
            unknown.append(key)
    if {"properties", "additionalProperties"} & {*unknown} and ("type", "object") in members:
        raise _Echo(f"Expected a value that fits the schema, got a schema - at `{path}`")
    for name, data in known:
        value = readers[name](data, f"{path}.{name}")
        if name in found and repr(found[name]) != repr(value):
            raise Mismatch(f"Field `{name}` is given twice; give it once - at `{path}`")
        found[name] = value
    if unknown and (absent := [name for name in readers if name not in found]):
        raise Mismatch(
            f"Object has unknown field `{unknown[0][:80]}` and lacks `{'`, `'.join(absent)}`; "
            f"use the schema's field names - at `{path}`"
        )
    return found


def _as_it_is(data: Any, path: str) -> Any:
    if type(data) is Members:
        return dict(data)
    return float(data) if type(data) is Decimal else data


def _label(labels: LabelSet, data: Any, path: str) -> Any:
    if type(data) is bool or type(data) is int and abs(data) <= MAX_INT:
        data = compact(data)
    if type(data) is not str or data in labels.labels:
        return _as_it_is(data, path)
    if (label := labels.match(data)) is None:
        choices = ", ".join(map(compact, labels.labels))
        raise Mismatch(f"Expected one of {choices}, got {compact(data[:80])} - at `{path}`")
    return label


def _unquoted(data: Any) -> Any:
    return Decimal(data) if type(data) is str and re.fullmatch(_NUMBER, data.strip()) else data


def _int(data: Any, path: str) -> Any:
    number = _unquoted(data)
    if type(number) is not Decimal:
        return _as_it_is(data, path)
    if number.copy_abs() > MAX_INT + 1:
        raise Mismatch(f"Expected an `int` of at most 64 bits - at `{path}`")
    return int(number) if number == int(number) else float(number)


def _float(data: Any, path: str) -> Any:
    """The nearest float, unless that changes a digit of a number written as a whole one."""
    number = _unquoted(data)
    if type(number) is int and number.bit_length() < 1024:
        number = Decimal(number)
    if type(number) is not Decimal:
        return _as_it_is(data, path)
    nearest = float(number)
    if number.as_tuple().exponent == 0 and number not in (Decimal(nearest), Decimal(repr(nearest))):
        raise Mismatch(f"Expected a `float`, which cannot hold so many digits - at `{path}`")
    return nearest


def _bool(data: Any, path: str) -> Any:
    word = data.strip().lower() if type(data) is str else None
    return word == "true" if word in ("true", "false") else _as_it_is(data, path)


_SCALAR_READERS: dict[object, Reader] = {int: _int, float: _float, bool: _bool}
