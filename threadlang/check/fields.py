"""The types of fields and of `is`, and the use of a narrower type where a test has shown one.

A value keeps its declared type unless its place needs the narrower one. So a test never takes
anything away: the value can be tested again, and a copy of it can be rebound to `null`.
"""

from collections.abc import Collection
from itertools import islice

from ..source import quote
from ..syntax import nodes as n
from ..syntax.caret import CARET
from ..syntax.guesses import instead_of_function
from .declarations import Declarations
from .narrowing import path_of
from .relations import UNKNOWN, describe, is_void, may_be_null, non_null, nullable, records_in
from .scope import Scope
from .types import ListOf, Record, Type, Union


class FieldChecker(Scope):
    def __init__(self, program: n.Program, declared: Declarations, hints: dict[int, Type]) -> None:
        super().__init__(program, declared, hints)
        self.types: dict[int, Type] = {}
        self.unnarrowed: dict[int, Type] = {}
        """The declared type of each name whose narrower type is in use."""
        self._narrower: dict[int, Type] = {}

    def narrowest(self, node: n.Expr) -> Type:
        """The type of an inferred expression, with all that tests have shown."""
        type_ = self.types[id(node)]
        if isinstance(node, n.Operation) and node.operator == "??":
            return type_ if may_be_null(self.narrowest(node.operands[-1])) else non_null(type_)
        return self._narrower.get(id(node), type_)

    def look_up(self, node: n.Expr, type_: Type) -> None:
        """Notes what is known of a variable, input or step where it is read."""
        narrower = self.narrowing.narrowed(self.state.facts, path_of(node), type_)
        if narrower != type_:
            self._narrower[id(node)] = narrower

    def narrow(self, node: n.Expr) -> Type:
        """Has an inferred expression take its narrowest type."""
        if id(node) in self._narrower:
            if isinstance(node, n.FieldAccess):
                self._narrow_fields(node, len(node.fields))
            else:
                self.unnarrowed.setdefault(id(node), self.types[id(node)])
            self.types[id(node)] = self._narrower[id(node)]
        return self.types[id(node)]

    def _narrow_fields(self, node: n.FieldAccess, count: int) -> None:
        self.narrow(node.value)
        for name in node.fields[:count]:
            if id(name) in self._narrower:
                self.types[id(name)] = self._narrower[id(name)]

    def fields(self, node: n.FieldAccess, type_: Type) -> Type:
        """`type_` is that of the value before the first dot."""
        facts = self.state.facts
        best, path = self.narrowest(node.value), path_of(node.value) if facts else ()
        for position, name in enumerate(node.fields):
            if is_void(type_):
                return type_
            if isinstance(non_null(type_), Union) and best != type_:
                self._narrow_fields(node, position)
                type_ = best
            if (found := self._field(type_, name)) is UNKNOWN:
                return UNKNOWN
            type_ = nullable(found) if may_be_null(type_) else found
            plain = nullable(found) if may_be_null(best) else found
            path = path and (*path, name.text)
            if (best := self.narrowing.narrowed(facts, path, plain)) != plain:
                self._narrower[id(name)] = best
        if best != type_:
            self._narrower[id(node)] = best
        return type_

    def _field(self, type_: Type, name: n.Name) -> Type:
        owner, records = non_null(type_), records_in(type_)
        if not name.text and self.report.unsure(""):
            return UNKNOWN
        if name.text == CARET:
            self.index.offered["field"] = owner.types if isinstance(owner, Record | Union) else {}
        if not isinstance(owner, Record | Union):
            hint = "only a record has fields; `returns` makes a step give one"
            if isinstance(owner, ListOf):
                hint = "use `len(list)` for its length, or `for` to reach its items"
            message = f"{describe(type_)} has no field {quote(name.text)}"
            self.report.error(name.span, message, instead_of_function(name.text) or hint)
            return UNKNOWN
        if name.text in owner.types:
            self.index.use("field", name.text, name.span, records[0].workflow, records[0].name)
            if isinstance(owner, Union):
                self.index.union_fields.append((owner, name.text))
            return owner.types[name.text]
        if any(self.report.unsure(record.name) for record in records):
            return UNKNOWN
        known = {field: record for record in reversed(records) for field in record.types}
        message = f"{describe(owner)} has no field {quote(name.text)}"
        if isinstance(owner, Union) and (name.text in known or name.text == "type"):
            having = known.get(name.text, records[0]).name[:60]
            message = f"{quote(name.text)} is not a field of every record of {describe(owner)}"
            hint = f"test which it is first: `if value is {having} {{ ... }}`"
            self.report.error(name.span, message, hint)
        else:
            self.report.misspelt(name.span, message, name.text, known, choices(known, "field"))
        return UNKNOWN

    def test(self, node: n.Is, declared: Type) -> None:
        tested = self.types[id(node.type)] = self.declared.named(node.type.text, node.type.span)
        possible = records_in(declared)
        if node.type.text == CARET:
            self.index.offered["record"] = dict.fromkeys(each.name for each in possible)
        if is_void(declared) or tested is UNKNOWN:
            return
        if not possible:
            message = f"`is` tests which record a value is, but this is {describe(declared)}"
            self.report.error(node.value.span, message, "compare other values with `==` or `!=`")
        elif set(possible).isdisjoint(records_in(tested)):
            message = f"{describe(declared)} is never {describe(tested)}"
            self.report.error(
                node.type.span, message, choices([r.name for r in possible], "record")
            )
        else:
            self.narrowing.note_is(node, declared, tested)


def choices(names: Collection[str], what: str) -> str:
    shown = [quote(name) for name in islice(names, 8)]
    more = ", ..." if len(names) > len(shown) else ""
    return f"use one of {', '.join(shown)}{more}" if shown else f"remove it: it has no {what}s"
