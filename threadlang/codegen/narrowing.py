"""What mypy learns from tests, and so which comparisons it will take as they stand.

After `if kind == "bug"`, mypy knows `kind`, and refuses `kind == "billing"` inside as impossible.
The language allows it. So the generator follows what mypy may have learnt, and writes a doubtful
comparison as a call of `rt.equal`.
"""

from collections.abc import Collection
from typing import assert_never

from ..check import types as t
from ..check.narrowing import Case
from ..execir import nodes
from ..execir import values as v

Knowledge = dict[str, frozenset[object] | None]
"""For each path, the literals that it cannot be, or None if mypy may know more than that."""

Facts = frozenset[tuple[str, Case]]
"""What mypy is sure to know: pairs of a name or attribute as written, and a case that it is not."""


def without(facts: Facts, names: Collection[str]) -> Facts:
    """What is still known once these Python variables have been assigned."""
    return frozenset(fact for fact in facts if fact[0].partition(".")[0] not in names)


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
    inside = [*nodes.walk([statement])]
    if not any(isinstance(node, nodes.Return) for node in inside):
        return before
    known = dict(before)
    for node in inside:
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


def comparable(known: Knowledge, x: v.Value, y: v.Value) -> bool:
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


def narrows_on_assignment(known: Knowledge, declared: t.Type, value: v.Value) -> bool:
    path = path_of(value)
    kept_whole = path is not None and path not in known and value.type == declared
    return isinstance(declared, t.Labels | t.Nullable | t.Union) and not kept_whole
