"""What mypy learns from tests, and so which comparisons it will take as they stand.

After `if kind == "bug"`, mypy knows `kind`, and refuses `kind == "billing"` inside as impossible.
The language allows it. So the generator follows what mypy may have learnt, and writes a doubtful
comparison as a call of `rt.equal`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Self, assert_never

from ..check import types as t
from ..check.narrowing import Case
from ..execir import nodes
from ..execir import values as v

Knowledge = dict[str, frozenset[object] | None]
"""For each path, the literals that it cannot be, or None if mypy may know more than that."""
Known = Mapping[str, frozenset[object] | None]
"""The same, only to be read."""

Fact = tuple[str, Case]
"""A name or attribute as written, and a case that it is not."""
Facts = frozenset[Fact]


@dataclass(frozen=True, slots=True)
class Sure:
    """The facts that mypy is sure to know. They are bits, since every statement copies them."""

    _bits: int = 0
    _places: dict[Fact, int] = field(default_factory=dict)
    _of_variable: dict[str, int] = field(default_factory=dict)

    def __or__(self, facts: Iterable[Fact]) -> Self:
        bits = self._bits
        for fact in facts:
            bit = 1 << self._places.setdefault(fact, len(self._places))
            variable = fact[0].partition(".")[0]
            self._of_variable[variable] = self._of_variable.get(variable, 0) | bit
            bits |= bit
        return replace(self, _bits=bits)

    def __and__(self, other: Self) -> Self:
        return replace(self, _bits=self._bits & other._bits)

    def __contains__(self, fact: Fact) -> bool:
        return fact in self._places and bool(self._bits >> self._places[fact] & 1)

    def __bool__(self) -> bool:
        return bool(self._bits)

    def without(self, variables: Iterable[str]) -> Self:
        """What is still known once these Python variables have been assigned."""
        lost = reduce(or_, (self._of_variable.get(name, 0) for name in variables), 0)
        return replace(self, _bits=self._bits & ~lost) if lost else self

    def nothing(self) -> Self:
        return replace(self, _bits=0)


def path_of(value: v.Value) -> str | None:
    """The name and fields by which mypy knows a value, if it is no more than those."""
    if isinstance(value, v.Narrowed):
        return path_of(value.value)
    if isinstance(value, v.Field):
        return (path := path_of(value.value)) and f"{path}.{value.name}"
    return ".".join(value.path) if isinstance(value, v.Ref) else None


def assuming(known: Knowledge, condition: v.Value, truth: bool) -> Knowledge:
    learnt = dict(known)
    _learn(learnt, condition, truth)
    return learnt


def after(before: Knowledge, statement: nodes.Node) -> Knowledge:
    """Where the paths through a statement meet, mypy forgets, unless some of them returned."""
    if not nodes.may_exit([statement]):
        return before
    known = dict(before)
    for node in nodes.walk([statement]):
        if isinstance(node, nodes.Match):
            known[node.route.bind] = None
        elif isinstance(node, nodes.Branch):
            _learn(known, node.cond, None)
    return known


def _learn(known: Knowledge, condition: v.Value, truth: bool | None) -> None:
    match condition:
        case v.Not(inner):
            _learn(known, inner, None if truth is None else not truth)
        case v.BinOp("&&" | "||" as op, x, y):
            both = truth if truth is (op == "&&") else None
            _learn(known, x, both)
            _learn(known, y, both)
        case v.BinOp("==" | "!=" as op, x, y):
            for side, other in ((x, y), (y, x)):
                if path := path_of(side):
                    excluded = known.get(path, frozenset())
                    unequal = truth is (op == "!=")
                    if unequal and excluded is not None and isinstance(other, v.Lit):
                        known[path] = excluded | {other.value}
                    else:
                        known[path] = None
        case _ if isinstance(condition, v.Lit | v.Ref | v.Field | v.BinOp | v.IfRan | v.Computed):
            # mypy may learn anything about what these read.
            for operand in (condition, *v.operands(condition)):
                if path := path_of(operand):
                    known[path] = None
        case _:
            assert_never(condition)


def comparable(known: Known, x: v.Value, y: v.Value) -> bool:
    if isinstance(x, v.Lit):
        x, y = y, x
    if isinstance(x, v.Call) and x.type is t.Scalar.INT:
        return True
    path = path_of(x)
    if path is None or (excluded := known.get(path, frozenset())) is None:
        return False
    if isinstance(y, v.Lit):
        return y.value not in excluded and not isinstance(y.value, bool)
    other = path_of(y)
    return x.type == y.type and not excluded and other is not None and other not in known


def narrows_on_assignment(known: Known, declared: t.Type, value: v.Value) -> bool:
    path = path_of(value)
    kept_whole = path is not None and path not in known and value.type == declared
    return isinstance(declared, t.Labels | t.Nullable | t.Union) and not kept_whole
