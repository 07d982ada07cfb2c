"""The values of the language as text and as JSON."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import repeat
from types import GeneratorType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from ..errors import LimitError
from ..limits import MAX_TEXT_CHARS
from .annotations import TAG, bare, is_record, members_of, record_name
from .files import File, Reference

T = TypeVar("T")

_PLAIN = frozenset({str, int, float, bool, type(None), Reference})


def json_name(record_field: dataclasses.Field[Any]) -> str:
    """A field's name as written, which its metadata holds if Python needs another."""
    name: str = record_field.metadata.get("name", record_field.name)
    return name


class Tags(NamedTuple):
    """Where the JSON of a type has `"type"`. A list has the tags of its items.

    A value cannot tell this itself: a record has the key only where a union is declared.
    """

    fields: Mapping[str, "Tags"]
    """Those of the fields that hold a union."""
    members: Mapping[str, "Tags | None"]
    """For a union, those of each record."""


_ANY_UNION = Tags({}, {"": None})
"""It names no record, so each one's class says which of its fields hold a union."""


def tags_of(annotation: Any) -> Tags | None:
    """For a type, or the object whose members a mapping gives. None if it holds no union."""
    if isinstance(annotation, dict):
        fields = {name: tags for name, each in annotation.items() if (tags := tags_of(each))}
        return Tags(fields, {}) if fields else None
    annotation = bare(annotation)
    if get_origin(annotation) is list:
        return next(map(tags_of, get_args(annotation)), None)
    if members := members_of(annotation):
        return Tags({}, {name: tags_of(member) for name, member in members.items()})
    if is_record(annotation):
        fields = {name: tags for name, _, tags in _fields(annotation) if tags}
        return Tags(fields, {}) if fields else None
    return None


@lru_cache(maxsize=1024)
def _fields(record: Any) -> list[tuple[str, str, Tags | None]]:
    return [(json_name(each), each.name, tags_of(each.type)) for each in dataclasses.fields(record)]


def too_long(what: str) -> LimitError:
    return LimitError(f"{what} is over the limit of {MAX_TEXT_CHARS:,} characters")


class Snapshot:
    """A value as it was when `Shape.snapshot` copied it. `plain` gives its JSON."""

    __slots__ = ("copy",)

    def __init__(self, copy: object) -> None:
        self.copy = copy


def plain(value: object, limit: float = MAX_TEXT_CHARS, tags: Tags | None = None) -> Any:
    """`value` with each record as a dict. Sharing can make that vast, so it counts as it goes."""
    if type(value) is str:
        if len(value) > limit:
            raise too_long("a value")
        return value
    if type(value) is Snapshot:
        import msgspec

        return msgspec.to_builtins(value.copy, enc_hook=File.reference)
    size = 0

    def convert(item: Any, tags: Tags | None = None) -> Any:
        nonlocal size
        kind: Any = type(item)
        size += len(item) + 2 if isinstance(item, str) else 2
        if size > limit:
            raise too_long("a value")
        if kind in _PLAIN:
            return item
        if isinstance(item, (list, tuple, GeneratorType)):
            return [convert(each, tags) for each in item]
        if tags and (members := _members(item, tags)) is not None:
            inner: Tags | None = tags
            if tags.members:
                record = str(members.get(TAG))
                inner = tags.members[record] if record in tags.members else tags_of(kind)
            return {k: convert(each, inner and inner.fields.get(k)) for k, each in members.items()}
        if hasattr(kind, "__dataclass_fields__"):
            return {name: convert(getattr(item, key), own) for name, key, own in _fields(kind)}
        if isinstance(item, str):
            return str.__str__(item)  # A subclass, such as an enum, may format as other text.
        if isinstance(item, Mapping):
            return {key: convert(each) for key, each in item.items()}
        if isinstance(item, File):
            return item.reference()
        if hasattr(kind, "model_dump"):  # pydantic
            return convert(item.model_dump(mode="json"))
        return item

    return convert(value, tags)


def _members(item: Any, tags: Tags) -> Mapping[str, Any] | None:
    """The parts of a record in any form. In a union, its class says which record it is."""
    kind: Any = type(item)
    if isinstance(item, Mapping):
        return item
    if is_record(kind):
        members = {name: getattr(item, key) for name, key, _ in _fields(kind)}
    elif hasattr(kind, "model_dump"):
        members = item.model_dump(mode="json")
    else:
        return None
    return {TAG: record_name(kind), **members} if tags.members else members


def tagged(value: object) -> Any:
    """The JSON of a union's value, or of a list of them, for making text of it."""
    return plain(value, tags=_ANY_UNION)


def compact(value: object) -> str:
    import json

    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def well_formed(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def show(value: object) -> str:
    """A value as text: a string as it is, null as nothing, and any other as compact JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else compact(plain(value))


def join(*parts: object) -> str:
    """The language's `+`, which refuses a text over the limit before building it."""
    texts = []
    size = 0
    for part in parts:
        text = part if isinstance(part, str) else show(part)
        size += len(text)
        if size > MAX_TEXT_CHARS:
            raise too_long("a text")
        texts.append(text)
    return "".join(texts)


def equal(left: object, right: object) -> bool:
    """The language's `==`. Sharing can make a value vast, so each pair of parts is compared once.

    Generated code also uses it where mypy would call the operands unlike.
    """
    return _equal(left, right, {})


def has_item(items: Iterable[object], wanted: object) -> bool:
    known: dict[tuple[int, int], bool] = {}
    return any(_equal(item, wanted, known) for item in items)


def _equal(left: Any, right: Any, known: dict[tuple[int, int], bool]) -> bool:
    kind: Any = type(left)
    if left is right:
        return True
    if kind is not type(right) or (kind in _PLAIN and not (kind is str and len(left) > 1_000)):
        return bool(left == right)
    if (pair := (id(left), id(right))) not in known:
        if kind is list:
            same = len(left) == len(right) and all(map(_equal, left, right, repeat(known)))
        elif is_record(kind) and kind is not File:
            keys = left.__dataclass_fields__
            same = all(_equal(getattr(left, key), getattr(right, key), known) for key in keys)
        else:
            same = left == right
        known[pair] = same
    return known[pair]


def present(value: T | None) -> T:
    """A value that a test has shown not to be null, where mypy cannot see that test."""
    assert value is not None
    return value


def narrow(value: object, record: type[T]) -> T:
    """A value that a test has shown to be this record, where mypy cannot see that test."""
    assert isinstance(value, record)
    return value


def unassigned() -> Any:
    """The first value of a variable that every path assigns, where mypy cannot see that."""
    return None
