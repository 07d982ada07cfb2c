"""Records as Python classes: their layout, and the classes that the interpreter makes of it."""

import dataclasses
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal, NamedTuple, Never, assert_never

import runtime_support as rt

from ..check import types as t
from ..check.relations import non_null
from .naming import attribute_names, identifier, needs_order

SCALARS: dict[t.Scalar, Any] = {
    t.Scalar.STRING: str,
    t.Scalar.INT: int,
    t.Scalar.FLOAT: float,
    t.Scalar.BOOL: bool,
    t.Scalar.NULL: None,
    t.Scalar.NOTHING: Never,
}


class Attribute(NamedTuple):
    name: str
    field: t.Field
    defaults_to_none: bool

    @property
    def metadata(self) -> dict[str, str]:
        """What the runtime must know of a field beside its Python name and its type."""
        written = "" if self.name == self.field.name else self.field.name
        facts = {"name": written, "description": " ".join(self.field.doc.split())}
        return {key: fact for key, fact in facts.items() if fact}


def attributes_of(record: t.Record) -> list[Attribute]:
    """The fields of a record's dataclass. The nullable ones at its end may be left out."""
    names = attribute_names(record)
    required = [i for i, each in enumerate(record.fields) if not isinstance(each.type, t.Nullable)]
    last = max(required, default=-1)
    return [Attribute(names[each.name], each, i > last) for i, each in enumerate(record.fields)]


def description(record: t.Record) -> str:
    """The class's `__description__`, for its schema. One that only repeats the name is left out."""
    text = " ".join(record.doc.split())
    return "" if text == record.name else text


def docstring(record: t.Record) -> str:
    """The descriptions again, for people. Schemas do not use it, since `python -OO` drops it."""
    fields = [
        f"    {each.name}: {' '.join(each.field.doc.split())}"
        for each in attributes_of(record)
        if each.field.doc.strip()
    ]
    sections = [" ".join(record.doc.split()), "\n".join(["Attributes:", *fields]) if fields else ""]
    return "\n\n".join(filter(None, sections))


class RecordClasses:
    """The Python types of one workflow and its imports."""

    def __init__(self) -> None:
        self._classes: dict[t.Record, type] = {}
        self.attributes: dict[type, dict[str, str]] = {}
        """For each class, its attributes by the names of its fields."""

    def annotation(self, type_: t.Type, bounds: rt.Bounds | None = None) -> Any:
        if bounds or needs_order(type_):
            marked: Any = Annotated[self.annotation(non_null(type_)), bounds or rt.Labels()]
            return marked | None if isinstance(type_, t.Nullable) else marked
        match type_:
            case t.Scalar():
                return SCALARS[type_]
            case t.Labels(values, means):
                labels: Any = Literal[values]
                return Annotated[labels, rt.Labels(dict(means))] if means else labels
            case t.Union(records):
                return reduce(or_, map(self.of, records))
            case t.ListOf(item):
                return list[self.annotation(item)]  # type: ignore[misc]
            case t.Nullable(inner):
                return self.annotation(inner) | None
            case t.Record():
                return rt.File if type_ is t.FILE else self.of(type_)
        assert_never(type_)

    def of(self, record: t.Record) -> type:
        if record.workflow == t.BUILT_IN:
            built_in: type = getattr(rt, record.name)
            self.attributes[built_in] = attribute_names(record)
            return built_in
        if record not in self._classes:
            fields = [
                (
                    each.name,
                    self.annotation(each.field.type, each.field.bounds),
                    dataclasses.field(
                        default=None if each.defaults_to_none else dataclasses.MISSING,
                        metadata=each.metadata,
                    ),
                )
                for each in attributes_of(record)
            ]
            namespace = {
                "__doc__": docstring(record) or None,
                "__description__": description(record),
                "__record_name__": record.name,
            }
            cls = dataclasses.make_dataclass(
                identifier(record.name), fields, frozen=True, namespace=namespace
            )
            self._classes[record] = cls
            self.attributes[cls] = attribute_names(record)
        return self._classes[record]
