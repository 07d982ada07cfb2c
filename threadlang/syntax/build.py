"""Constructors that keep expressions in the one shape that source and Workflow IR share."""

from collections.abc import Iterable
from typing import get_args

from ..source import Span
from . import nodes as n

PRECEDENCE = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(get_args(n.ComparisonOperator), 3),
    "is": 3,
    "+": 4,
    "??": 5,
    "!": 6,
    ".": 7,
}


def operation(operator: n.ChainOperator, operands: Iterable[n.Expr], span: Span) -> n.Operation:
    flat: list[n.Expr] = []
    for operand in operands:
        if isinstance(operand, n.Operation) and operand.operator == operator:
            flat += operand.operands
        else:
            flat.append(operand)
    return n.Operation(operator, tuple(flat), span=span)


def field_access(value: n.Expr, fields: Iterable[n.Name], span: Span) -> n.FieldAccess:
    if isinstance(value, n.FieldAccess):
        return n.FieldAccess(value.value, (*value.fields, *fields), span=span)
    return n.FieldAccess(value, tuple(fields), span=span)


def as_text(value: n.Expr) -> n.Expr:
    """`value` for a place that renders it as text anyway, where a lone `${...}` adds nothing."""
    if isinstance(value, n.Operation) and len(value.operands) == 1:
        return value.operands[0]
    return value
