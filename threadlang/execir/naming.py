"""Python names for the names in a source file."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable

from ..check.facts import ToolSignature
from ..check.types import Record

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
    return Namespace({*IN_ANNOTATIONS, "mro"}).claim_all(each.name for each in record.fields)


def method_names(tools: Iterable[str]) -> dict[str, str]:
    return Namespace(IN_ANNOTATIONS).claim_all(tools)


def keyword_names(tool: ToolSignature) -> dict[str, str]:
    return Namespace({"self"}).claim_all(each.name for each in tool.parameters)
