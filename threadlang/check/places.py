"""Checks inferred expressions against the types that their places ask for."""

from collections.abc import Sequence

from ..source import quote
from ..syntax import nodes as n
from ..syntax.caret import CARET
from .fields import FieldChecker
from .relations import (
    NUMBERS,
    UNKNOWN,
    assignable,
    describe,
    join,
    may_be_null,
    non_null,
    nullable,
    records_in,
)
from .types import Labels, ListOf, Scalar, Type, Union


class PlaceChecker(FieldChecker):
    def require(self, node: n.Expr, expected: Type, what: str, hint: str = "") -> bool:
        """Checks an inferred expression against its place, whose type its literals then take."""
        misfit = self.misfit(node, expected, narrow=True)
        if misfit is None:
            self._settle(node, expected)
            return True
        part, wanted = misfit
        found, labels = self.narrowest(part), non_null(wanted)
        text = part.value if isinstance(part, n.Constant) else None
        if isinstance(text, str) and isinstance(labels, Labels):
            message = f"{quote(text)} is not one of {describe(labels)}"
            self.report.misspelt(part.span, message, text, labels.values, "use one of them")
            if text == CARET:
                self.index.offered["label"] = dict.fromkeys(labels.values, labels)
            return False
        where = what if part is node else f"this part of {what}"
        message = f"{where} must be {describe(wanted)}, but this is {describe(found)}"
        self.report.error(part.span, message, hint or conversion(found, wanted))
        return False

    def misfit(
        self, node: n.Expr, expected: Type, narrow: bool = False
    ) -> tuple[n.Expr, Type] | None:
        """The first part of `node` that does not suit its place, and the type wanted there."""
        found, inner = self.types[id(node)], non_null(expected)
        if expected is UNKNOWN or found is UNKNOWN:
            return None
        if isinstance(node, n.Constant) and node.value is None:
            return None if may_be_null(expected) else (node, expected)
        if isinstance(node, n.Constant) and isinstance(inner, Labels):
            return None if node.value in inner.members else (node, expected)
        if (parts := _parts(node, expected)) is not None:
            return next(filter(None, (self.misfit(*part, narrow) for part in parts)), None)
        fits = assignable(found, expected) or narrow and assignable(self.narrowest(node), expected)
        return None if fits else (node, expected)

    def _settle(self, node: n.Expr, expected: Type) -> None:
        found, parts = self.types[id(node)], _parts(node, expected)
        if expected is UNKNOWN or found is UNKNOWN:
            return
        if parts is not None or isinstance(node, n.Constant):
            self.types[id(node)] = expected if may_be_null(found) else non_null(expected)
        elif not assignable(found, expected):
            self.narrow(node)
        is_label = isinstance(non_null(expected), Labels)
        if is_label and isinstance(node, n.Constant) and isinstance(node.value, str):
            self.index.use("label", node.value, node.span)
        for part in parts or ():
            self._settle(*part)

    def unify(self, nodes: Sequence[n.Expr], what: str) -> Type:
        """The one type that inferred expressions share."""
        joined = self.joined(nodes, [self.types[id(node)] for node in nodes], what)
        fit = [self.require(node, joined, f"each of {what}") for node in nodes]
        return joined if all(fit) else UNKNOWN

    def joined(self, nodes: Sequence[n.Expr], types: Sequence[Type], what: str) -> Type:
        joined: Type = Scalar.NOTHING
        for node, type_ in zip(nodes, types, strict=True):
            wider = join(joined, type_, self.declared.unions)
            if wider is None:
                message = f"{what} must have one type, but this is {describe(type_)}"
                note = f"what comes before is {describe(joined)}"
                self.report.error(node.span, message, conversion(type_, joined), note)
                return UNKNOWN
            joined = wider
        return joined


def _parts(node: n.Expr, expected: Type) -> list[tuple[n.Expr, Type]] | None:
    """The places within a list literal or a `??` that `expected` reaches.

    Any other expression is one value, whose own type must suit its place.
    """
    if isinstance(node, n.ListExpr) and isinstance(inner := non_null(expected), ListOf):
        return [(item, inner.item) for item in node.items]
    if isinstance(node, n.Operation) and node.operator == "??":
        *leading, last = node.operands
        return [*((operand, nullable(expected)) for operand in leading), (last, expected)]
    return None


def conversion(found: Type, wanted: Type) -> str:
    inner = non_null(found)
    widens = isinstance(inner, ListOf) and join(inner, non_null(wanted)) == non_null(wanted)
    if widens and inner != non_null(wanted):
        return "rebuild the list: `let items = for item in list { yield item }`"
    if may_be_null(found) and assignable(inner, wanted):
        return "say what stands in for null: `value ?? fallback`; or test `value != null` first"
    if isinstance(inner, Union) and records_in(wanted) and assignable(non_null(wanted), inner):
        return f"test which it is first: `if value is {records_in(wanted)[0].name[:60]} {{ ... }}`"
    if records_in(found) and records_in(wanted):
        names = " | ".join(
            dict.fromkeys(r.name[:60] for r in records_in(wanted) + records_in(found))
        )
        return f"give a value of type {describe(wanted)}, or use a union: `type Either = {names}`"
    if wanted is Scalar.BOOL:
        return 'compare it, as in `value != ""`, `value != null` or `len(value) > 0`'
    if non_null(wanted) is Scalar.STRING:
        return '`"" + value` is any value as text'
    if found is Scalar.STRING and non_null(wanted) in NUMBERS:
        return "`+` joins text and `sum` adds; `returns` or `inputs` can declare a number"
    return f"give a value of type {describe(wanted)}"
