"""Evaluating values. Each becomes a function of the scope, once, and then runs many times."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, assert_never

from runtime_support import SkippedStepError, equal, join, tagged, within_bounds

from ..check.functions import FUNCTIONS
from ..check.relations import records_in
from . import values as v
from .nodes import step_name
from .records import RecordClasses

CONVERSATIONS = "<conversations>"
"""The name under which a scope has those of its `Run`."""


class Scope(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise (
            SkippedStepError.of(step_name(name))
            if name.startswith(v.STEP)
            else NameError(f"{name} is unbound")
        )


Evaluator = Callable[[Scope], Any]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Evaluators:
    def __init__(self, classes: RecordClasses) -> None:
        self._classes = classes

    def of(self, value: v.Value) -> Evaluator:
        match value:
            case v.Lit(constant):
                return lambda scope: constant
            case v.Ref([name]):
                return operator.itemgetter(name)
            case v.Ref([v.INPUTS, name]):
                return lambda scope: scope["inputs"][name]
            case v.Ref(path):
                return lambda scope: reduce(self._field, path[1:], scope[path[0]])
            case v.Messages(output):
                has_run, step = self.of(output), step_name(output.path[0])

                def messages(scope: Scope) -> object:
                    has_run(scope)
                    return scope[CONVERSATIONS][step]

                return messages
            case v.Field(base, name):
                record = self.of(base)
                return lambda scope: self._field(record(scope), name)
            case v.Not(inner):
                operand = self.of(inner)
                return lambda scope: not operand(scope)
            case v.BinOp(op, left, right):
                return _operation(op, self.of(left), self.of(right))
            case v.IfRan(binds, inner, otherwise):
                present, absent, needed = self.of(inner), self.of(otherwise), set(binds)
                return lambda scope: present(scope) if scope.keys() >= needed else absent(scope)
            case v.Narrowed(inner):
                return self.of(inner)
            case v.Tagged(inner):
                untagged = self.of(inner)
                return lambda scope: tagged(untagged(scope))
            case v.Is(inner, tested):
                subject, kinds = self.of(inner), tuple(map(self._classes.of, records_in(tested)))
                return lambda scope: isinstance(subject(scope), kinds)
            case v.Join(items):
                parts = [*map(self.of, items)]
                return lambda scope: join(*[part(scope) for part in parts])
            case v.Call(name, arguments):
                function = FUNCTIONS[name]
                given = [
                    _operation("??", self.of(each), lambda _: ())
                    if parameter.null_is_empty and function.is_pythons
                    else self.of(each)
                    for parameter, each in zip(function.parameters, arguments, strict=True)
                ]
                evaluate = function.evaluate
                return lambda scope: evaluate(*[each(scope) for each in given])
            case v.ListOf(items):
                evaluators = [*map(self.of, items)]
                return lambda scope: [item(scope) for item in evaluators]
            case v.RecordOf(declared, fields):
                cls = self._classes.of(declared)
                attributes = self._classes.attributes[cls]
                stated = self.mapping({attributes[name]: item for name, item in fields.items()})
                names = attributes.values()

                def make(scope: Scope) -> object:
                    return cls(**dict.fromkeys(names) | stated(scope))

                return (lambda scope: within_bounds(make(scope))) if value.has_bounds else make
        assert_never(value)

    def mapping(self, values: Mapping[str, v.Value]) -> Evaluator:
        pairs = [(name, self.of(value)) for name, value in values.items()]
        return lambda scope: {name: evaluate(scope) for name, evaluate in pairs}

    def _field(self, record: Any, name: str) -> Any:
        if record is None:
            return None
        if attributes := self._classes.attributes.get(type(record)):
            return getattr(record, attributes[name])
        return record[name] if isinstance(record, Mapping) else getattr(record, name)


def _operation(op: v.Operator, x: Evaluator, y: Evaluator) -> Evaluator:
    match op:
        case "&&":
            return lambda scope: x(scope) and y(scope)
        case "||":
            return lambda scope: x(scope) or y(scope)
        case "??":
            return lambda scope: y(scope) if (first := x(scope)) is None else first
        case "==" | "!=" | "<" | "<=" | ">" | ">=":
            compare = _COMPARISONS[op]
            return lambda scope: compare(x(scope), y(scope))
    assert_never(op)
