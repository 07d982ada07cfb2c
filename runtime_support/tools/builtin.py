"""The tools that every workflow may list."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from .bound import BoundTool
from .forms import DeclaredTool

_MAX_EXPRESSION_CHARS = 2_000

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def echo(text: str) -> str:
    return text


def calculator(expression: str) -> str:
    if len(expression) > _MAX_EXPRESSION_CHARS:
        raise ValueError(f"the expression is over {_MAX_EXPRESSION_CHARS:,} characters")
    return str(_evaluate(ast.parse(expression.strip(), "expression", "eval").body))


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            return value
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluate(operand))
    raise ValueError(f"only numbers, brackets and + - * / // % work, not {ast.unparse(node)}")


def _declare(function: Callable[[str], str], parameter: str, doc: str) -> BoundTool:
    declared = DeclaredTool(function.__name__, {parameter: str}, returns=str, doc=doc)
    return BoundTool(function, declared)


BUILT_IN = {
    "echo": _declare(echo, "text", "Give back the text unchanged."),
    "calculator": _declare(calculator, "expression", "Evaluate an arithmetic expression."),
}
