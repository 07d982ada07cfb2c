"""Lowering expressions."""

from collections.abc import Iterator, Sequence
from typing import Literal, assert_never

from ..check import types as t
from ..check.facts import Facts
from ..check.functions import FUNCTIONS
from ..check.relations import innermost, may_be_null, non_null, nullable
from ..syntax import nodes as n
from . import values as v

STRING, BOOL = t.Scalar.STRING, t.Scalar.BOOL


def terms(expr: n.Expr) -> Sequence[n.Expr]:
    return expr.operands if isinstance(expr, n.Operation) and expr.operator == "+" else (expr,)


def constant(expr: n.Expr) -> object:
    if isinstance(expr, n.ListExpr):
        return [constant(item) for item in expr.items]
    assert isinstance(expr, n.Constant)
    return expr.value


class ValueLowerer:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts

    def text(self, expr: n.Expr) -> v.Value:
        """A prompt or the like: any value, as text."""
        return v.Join([self.shown(term) for term in terms(expr)], type=STRING, pos=expr.span)

    def shown(self, expr: n.Expr) -> v.Value:
        """A value that is about to become text."""
        value = self.value(expr)
        is_union = isinstance(innermost(value.type), t.Union)
        return v.Tagged(value, type=value.type, pos=value.pos) if is_union else value

    def arguments(self, arguments: Sequence[n.Argument]) -> dict[str, v.Value]:
        return {argument.name.text: self.value(argument.value) for argument in arguments}

    def source_of(self, term: n.Expr) -> str:
        """How the trace names a term of `emit text`."""
        match term:
            case n.FieldAccess(record, fields):
                return ".".join([self.source_of(record), *(field.text for field in fields)])
            case n.ContextRef() | n.InputRef() | n.StepRef() | n.Variable():
                return v.spell(self.value(term))
            case n.Constant(value):
                return "string" if isinstance(value, str) else "expression"
            case n.Operation() | n.Comparison() | n.Is() | n.Negation():
                return "expression"
            case n.FunctionCall() | n.ListExpr() | n.RecordExpr():
                return "expression"
        assert_never(term)

    def value(self, expr: n.Expr) -> v.Value:
        type_ = self.facts.type_of(expr)
        if (declared := self.facts.unnarrowed.get(id(expr))) is None:
            return self._value(expr, type_)
        return v.Narrowed(self._value(expr, declared), type=type_, pos=expr.span)

    def _value(self, expr: n.Expr, type_: t.Type) -> v.Value:
        pos = expr.span
        match expr:
            case n.Constant(value):
                if type(value) is int and non_null(type_) is t.Scalar.FLOAT:
                    value = float(value)
                return v.Lit(value, type=type_, pos=pos)
            case n.ContextRef(name):
                return v.Ref((v.CONTEXT + name,), type=STRING, pos=pos)
            case n.InputRef(name):
                return v.Ref((v.INPUTS, name), type=type_, pos=pos)
            case n.Variable(name):
                return v.Ref((name,), type=type_, pos=pos)
            case n.StepRef(name, optional):
                output = v.Ref((v.STEP + name,), type=self.facts.steps[name], pos=pos)
                read = v.Messages(output, type=t.MESSAGES, pos=pos) if expr.messages else output
                if not optional:
                    return read
                skipped = v.Lit("" if type_ is STRING else None, type=type_)
                return v.IfRan(output.path, read, skipped, type=type_, pos=pos)
            case n.Operation(operator, operands):
                if operator == "+":
                    return self.text(expr)
                if operator == "??":
                    return self._first_present(operands, type_)
                return _balanced(operator, [self.value(each) for each in operands], BOOL)
            case n.Comparison(operator, left, right):
                return v.BinOp(operator, self.value(left), self.value(right), type=BOOL, pos=pos)
            case n.Is(operand, tested):
                return v.Is(self.value(operand), self.facts.type_of(tested), type=BOOL, pos=pos)
            case n.Negation(operand):
                return v.Not(self.value(operand), type=BOOL, pos=pos)
            case n.FieldAccess(base, fields):
                found = self.value(base)
                for field in fields:
                    found = v.Field(found, field.text, type=field_type(found.type, field.text))
                    if narrower := self.facts.node_types.get(id(field)):
                        found = v.Narrowed(found, type=narrower)
                return found
            case n.FunctionCall(function, given):
                lower = self.shown if FUNCTIONS[function].makes_text else self.value
                return v.Call(function, [*map(lower, given)], type=type_, pos=pos)
            case n.ListExpr(items):
                return v.ListOf([self.value(item) for item in items], type=type_, pos=pos)
            case n.RecordExpr(_, arguments):
                record = non_null(type_)
                assert isinstance(record, t.Record)
                return v.RecordOf(record, self.arguments(arguments), type=record, pos=pos)
        assert_never(expr)

    def _first_present(self, operands: Sequence[n.Expr], type_: t.Type) -> v.Value:
        """`a ?? b`, where `a` counts as null if it reads a step that did not run."""
        choices = []
        for operand in operands[:-1]:
            value = self.value(operand)
            if steps := [*dict.fromkeys(_plain_step_reads(value))]:
                null = v.Lit(None, type=t.Scalar.NULL)
                value = v.IfRan(steps, value, null, type=nullable(value.type), pos=value.pos)
            choices.append(value)
        return _balanced("??", [*choices, self.value(operands[-1])], type_)


def field_type(of: t.Type, name: str) -> t.Type:
    record = non_null(of)
    if not isinstance(record, t.Record | t.Union):
        return t.Scalar.NOTHING  # As in a loop over `[]`.
    found = record.types[name]
    return nullable(found) if may_be_null(of) else found


def _plain_step_reads(value: v.Value) -> Iterator[str]:
    if isinstance(value, v.Ref) and v.is_step(value):
        yield value.path[0]
    for operand in [value.otherwise] if isinstance(value, v.IfRan) else v.operands(value):
        yield from _plain_step_reads(operand)


def _balanced(op: Literal["||", "&&", "??"], values: list[v.Value], type_: t.Type) -> v.Value:
    """A chain as a tree of logarithmic depth, which these operators allow."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    x = _balanced(op, values[:middle], nullable(type_) if op == "??" else type_)
    y = _balanced(op, values[middle:], type_)
    if isinstance(x, v.IfRan) and x.otherwise == v.Lit(None) and not may_be_null(x.value.type):
        return v.IfRan(x.binds, x.value, y, type=type_, pos=x.pos)  # Only `??` takes a null.
    return v.BinOp(op, x, y, type=type_, pos=x.pos)
