"""Turning the records of a value that holds a union into records of other classes.

Values are converted a list at a time, so that msgspec gets all those of one class in one call.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial
from operator import attrgetter
from types import NoneType
from typing import Any, get_args, get_origin

from .annotations import bare, members_of
from .values import tags_of

Convert = Callable[[list[Any]], list[Any]]


def converter(
    root: Any, target: Callable[[Any, str | None], Any], tag_of: Callable[[Any], str]
) -> Callable[[Any], Any]:
    """A function that converts a value of the type `root`.

    `target` gives the new type for a type, which has a tag if it is a record in a union. `tag_of`
    gives the tag for the class of a value.
    """
    import msgspec

    def of(annotation: Any) -> Convert:
        if not tags_of(annotation):
            return at_once(target(annotation, None))
        if (kind := bare(annotation)) is not annotation:
            present = of(kind)
            return partial(_each_class, lambda cls: list if cls is NoneType else present)
        if members := members_of(kind):
            by_tag = {tag: record(member, tag) for tag, member in members.items()}
            return partial(_each_class, lambda cls: by_tag[tag_of(cls)])
        if get_origin(kind) is list:
            items = of(get_args(kind)[0])
            return lambda lists: [*map(items, lists)]
        return record(kind, None)

    @cache
    def record(kind: Any, tag: str | None) -> Convert:
        new = target(kind, tag)
        if not tags_of(kind):
            return at_once(new)
        fields = {each.name: of(each.type) for each in dataclasses.fields(kind)}

        def convert(values: list[Any]) -> list[Any]:
            columns = [each([*map(attrgetter(name), values)]) for name, each in fields.items()]
            return [
                new(**dict(zip(fields, row, strict=True))) for row in zip(*columns, strict=True)
            ]

        return convert

    def at_once(new: Any) -> Convert:
        return partial(msgspec.convert, type=list[new], from_attributes=True)

    whole = of(root)
    return lambda value: whole([value])[0]


def by_class(values: Iterable[Any]) -> dict[type, list[Any]]:
    groups = defaultdict(list)
    for value in values:
        groups[type(value)].append(value)
    return groups


def _each_class(convert_for: Callable[[type], Convert], values: list[Any]) -> list[Any]:
    done = {cls: iter(convert_for(cls)(alike)) for cls, alike in by_class(values).items()}
    return [next(done[type(value)]) for value in values]
