"""Checks `min` and `max`, and the literals that are given where they apply."""

import sys

from runtime_support import Bounds
from runtime_support.limits import MAX_INT, MAX_TEXT_CHARS

from ..source import quote
from ..syntax import nodes as n
from .relations import UNKNOWN, describe, non_null
from .reporter import Reporter
from .types import ListOf, Scalar, Type


def bounds_of(member: n.Member, type_: Type, kind: str, report: Reporter) -> Bounds | None:
    if member.min is member.max is None:
        return None
    for word, limit in (("min", member.min), ("max", member.max)):
        if limit is not None and (fault := _fault(word, limit, non_null(type_), kind)):
            if type_ is not UNKNOWN:
                report.error(report.part(member, word), *fault)
            return None
    if member.min is not None and member.max is not None and member.min > member.max:
        message = f"no value has `min {member.min}` and `max {member.max}`"
        report.error(report.part(member, "min"), message, "swap them")
        return None
    return Bounds(member.min, member.max)


def _fault(word: str, limit: object, type_: Type, kind: str) -> tuple[str, str] | None:
    """A message and a hint, if this limit does not suit its place."""
    if kind == "parameter":
        hint = "take a record that has such a field, or put the limit in the function's type hint"
        return f"`{word}` bounds a field or an input, and this is a parameter", hint
    if type_ is Scalar.FLOAT:
        if isinstance(limit, bool) or not isinstance(limit, int | float):
            return f"`{word}` must be a number", f"write `{word} 0.5`"
        if abs(limit) > (MAX_INT if isinstance(limit, int) else sys.float_info.max):
            return f"this `{word}` is too large", "write a smaller number, or one such as `1e30`"
    elif type_ is Scalar.INT:
        if type(limit) is not int or abs(limit) > MAX_INT:
            return f"the `{word}` of an `int` must be an `int`", f"write `{word} 3`"
    elif type_ is Scalar.STRING or isinstance(type_, ListOf):
        if type(limit) is not int or not 0 <= limit <= MAX_INT:
            return f"this `{word}` is a length, so a whole number from 0", f"write `{word} 3`"
        if word == "min" and limit > MAX_TEXT_CHARS:
            return f"no value can be longer than {MAX_TEXT_CHARS:,}", "lower this `min`"
    else:
        message = f"`{word}` bounds a number, a string or a list, but this is {describe(type_)}"
        return message, "remove it"
    return None


def check_literal(value: n.Expr, name: str, bounds: Bounds | None, report: Reporter) -> None:
    """Any other value is checked when the workflow runs."""
    if isinstance(value, n.ListExpr):
        fault = bounds and bounds.fault(value.items)
    else:
        known = value.value if isinstance(value, n.Constant) else None
        fault = bounds.fault(known) if bounds and known is not None else None
    if fault:
        report.error(value.span, f"{quote(name)} {fault}", "give a value within the bounds")
