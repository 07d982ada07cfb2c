"""What `is` and tests against `null` show of a value, on the paths where they hold or fail.

A fact says that the value at a path, such as `inputs.invoice.order`, is not one of the cases of its
type: not null, or not a certain record. Facts are bits of `State.facts`, so those that all paths
share are found with one `&`.
"""

from functools import reduce
from operator import and_

from ..syntax import nodes as n
from ..syntax.walk import statements_in
from .relations import may_be_null, nullable, records_in
from .types import Nullable, Record, Type, Union

Path = tuple[str, ...]
"""A variable, `inputs.name` or `steps.name`, and then fields. Empty for any other value."""
Case = Record | None


def path_of(node: n.Expr) -> Path:
    if isinstance(node, n.FieldAccess):
        return (base := path_of(node.value)) and (*base, *(name.text for name in node.fields))
    if isinstance(node, n.StepRef) and node.messages:
        return (f"steps.{node.name}.messages",)
    if isinstance(node, n.InputRef | n.StepRef):
        return (f"{'inputs' if isinstance(node, n.InputRef) else 'steps'}.{node.name}",)
    return (node.name,) if isinstance(node, n.Variable) else ()


def cases(type_: Type) -> set[Case]:
    return {*records_in(type_), *[None] * may_be_null(type_)}


def names_bound_in(block: n.Block) -> list[str]:
    names: list[n.Name | None] = []
    for statement in statements_in(block):
        loop = statement.value if isinstance(statement, n.Let) else statement
        names += [statement.name] if isinstance(statement, n.Let) else []
        names += [loop.counter, loop.variable] if isinstance(loop, n.For) else []
        names += [statement.problem] if isinstance(statement, n.Try) else []
    return [name.text for name in names if name]


class Narrowing:
    def __init__(self) -> None:
        self._bits: dict[tuple[Path, Case], int] = {}
        self._of_root: dict[str, int] = {}
        self._outcomes: dict[int, tuple[int, int]] = {}

    def excluding(self, path: Path, excluded: set[Case]) -> int:
        """The facts that a value is none of these. What has a field that is not null is not."""
        if not path:
            return 0
        keys = [(path, case) for case in excluded]
        keys += [(path[:end], None) for end in range(1, len(path)) if None in excluded]
        facts = sum(1 << self._bits.setdefault(key, len(self._bits)) for key in keys)
        self._of_root[path[0]] = self._of_root.get(path[0], 0) | facts
        return facts

    def excludes(self, facts: int, path: Path, case: Case) -> bool:
        bit = self._bits.get((path, case))
        return bit is not None and bool(facts >> bit & 1)

    def without(self, facts: int, names: list[str]) -> int:
        """What is still known once these variables have new values."""
        return reduce(and_, (~self._of_root.get(name, 0) for name in names), facts)

    def narrowed(self, facts: int, path: Path, type_: Type) -> Type:
        """The type of the value at a path. Where no value is left, it stays as it is."""
        if not (facts and path and isinstance(type_, Nullable | Union)):
            return type_
        inner = type_.inner if isinstance(type_, Nullable) else type_
        if isinstance(inner, Union):
            left = tuple(each for each in inner.records if not self.excludes(facts, path, each))
            if 0 < len(left) < len(inner.records):
                inner = Union(left) if left[1:] else left[0]
        is_present = not may_be_null(type_) or self.excludes(facts, path, None)
        return inner if is_present else nullable(inner)

    def note_is(self, test: n.Is, declared: Type, tested: Type) -> None:
        path, passing = path_of(test.value), cases(tested)
        held = self.excluding(path, {None, *cases(declared)} - passing)
        self._outcomes[id(test)] = held, self.excluding(path, passing)

    def outcomes(self, node: n.Expr) -> tuple[int, int]:
        """The facts that follow if a checked condition is true, and those if it is false."""
        if isinstance(node, n.Negation):
            return self.outcomes(node.operand)[::-1]
        if isinstance(node, n.Comparison) and node.operator in ("==", "!="):
            for side, other in ((node.left, node.right), (node.right, node.left)):
                if isinstance(other, n.Constant) and other.value is None:
                    facts = self.excluding(path_of(side), {None})
                    return (facts, 0) if node.operator == "!=" else (0, facts)
        if isinstance(node, n.Operation) and node.operator in ("&&", "||"):
            is_and, so_far, wherever_it_stops = node.operator == "&&", 0, -1
            for operand in node.operands:
                if_true, if_false = self.outcomes(operand)
                wherever_it_stops &= so_far | (if_false if is_and else if_true)
                so_far |= if_true if is_and else if_false
            return (so_far, wherever_it_stops) if is_and else (wherever_it_stops, so_far)
        return self._outcomes.get(id(node), (0, 0))
