"""Records as Python classes: their layout, and the classes that the interpreter makes of it."""

import dataclasses
from typing import Any, Literal, NamedTuple, Never, assert_never

from ..check import types as t
from .naming import attribute_names, identifier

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


def layout(record: t.Record) -> list[Attribute]:
    """The fields of a record's dataclass. The nullable ones at its end may be left out."""
    names = attribute_names(record)
    required = [i for i, each in enumerate(record.fields) if not isinstance(each.type, t.Nullable)]
    last = max(required, default=-1)
    return [Attribute(names[each.name], each, i > last) for i, each in enumerate(record.fields)]


def docstring(record: t.Record) -> str:
    """The docstring from which the runtime takes the descriptions for a record's schema."""
    fields = [
        f"    {each.name}: {' '.join(each.field.doc.split())}"
        for each in layout(record)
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

    def annotation(self, type_: t.Type) -> Any:
        match type_:
            case t.Scalar():
                return SCALARS[type_]
            case t.Labels(values):
                return Literal[values]
            case t.ListOf(item):
                return list[self.annotation(item)]  # type: ignore[misc]
            case t.Nullable(inner):
                return self.annotation(inner) | None
            case t.Record():
                return self.of(type_)
        assert_never(type_)

    def of(self, record: t.Record) -> type:
        if record not in self._classes:
            fields = [
                (
                    name,
                    self.annotation(each.type),
                    dataclasses.field(
                        default=None if optional else dataclasses.MISSING,
                        metadata={"name": each.name},
                    ),
                )
                for name, each, optional in layout(record)
            ]
            namespace = {"__doc__": docstring(record) or None}
            cls = dataclasses.make_dataclass(
                identifier(record.name), fields, frozen=True, namespace=namespace
            )
            self._classes[record] = cls
            self.attributes[cls] = attribute_names(record)
        return self._classes[record]
