"""Python names for the names in a source file."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable

from ..check.facts import ToolSignature
from ..check.relations import non_null
from ..check.types import FILE, Labels, ListOf, Nullable, Record, Type

IN_ANNOTATIONS = frozenset(
    {"str", "int", "float", "bool", "list", "Literal", "Never", "NotRequired", "Awaitable", "field"}
)
"""Names that a class body needs, so its members cannot have them."""


class Namespace:
    """Hands out distinct identifiers, and changes a name only when it must."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *reserved}
        self._attempts: dict[str, int] = {}

    def claim(self, name: str, avoiding: Collection[str] = ()) -> str:
        base = found = identifier(name)
        while found in self._taken or found in avoiding:
            attempt = self._attempts[base] = self._attempts.get(base, 0) + 1
            found = f"{base}_" if attempt == 1 and base != "_" else f"{base}_{attempt}"
            found = identifier(found)
        self._taken.add(found)
        return found

    def claim_all(self, names: Iterable[str], avoiding: Collection[str] = ()) -> dict[str, str]:
        """Names that can stay as they are get the first choice."""
        wanted = [*names]
        first = [
            n for n in wanted if n == identifier(n) and n not in self._taken and n not in avoiding
        ]
        claimed = {name: self.claim(name, avoiding) for name in first}
        return {name: claimed.get(name) or self.claim(name, avoiding) for name in wanted}


def identifier(name: str) -> str:
    """`name` as Python would read it, less what Python refuses or treats specially."""
    if not (name.isascii() and name.isidentifier()):
        folded = unicodedata.normalize("NFKC", name)
        name = "".join(char if f"_{char}".isidentifier() else "_" for char in folded)
    if name.startswith("__"):
        name = name.strip("_")
    return name if name.isidentifier() else f"n{name}"


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def attribute_names(record: Record) -> dict[str, str]:
    is_marked = any(each.bounds or _is_marked(each.type) for each in record.fields)
    marks = ("rt", "Annotated") if is_marked else ()
    return Namespace({*IN_ANNOTATIONS, "mro", *marks}).claim_all(f.name for f in record.fields)


def needs_order(type_: Type) -> bool:
    """Whether `T | None` would lose the order of its labels, for want of an `rt.Labels` mark."""
    labels = type_.inner if isinstance(type_, Nullable) else None
    return (
        isinstance(labels, Labels)
        and not labels.means
        and [*labels.values] != sorted(labels.values)
    )


def _is_marked(type_: Type) -> bool:
    """Whether its annotation mentions `rt`, which a field must then not hide."""
    if isinstance(inner := non_null(type_), ListOf):
        return _is_marked(inner.item)
    return needs_order(type_) or inner is FILE or (isinstance(inner, Labels) and bool(inner.means))


def method_names(tools: Iterable[str]) -> dict[str, str]:
    return Namespace(IN_ANNOTATIONS).claim_all(tools)


def keyword_names(tool: ToolSignature) -> dict[str, str]:
    return Namespace({"self"}).claim_all(each.name for each in tool.parameters)
