"""Arguments that try the condition of an `approve if` on both sides of each constant in it."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import Any

from ..check.relations import may_be_null, non_null
from ..check.types import Labels, Record, Scalar, Type
from ..execir import nodes as x
from ..execir import values as v

_MOST_CALLS = 64
_FAR = 10**9


def varied(rule: x.ApproveIf, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """Copies of `arguments` with other values where the condition reads: in one place, then all."""
    constants = [each.value for each in v.walk_values(rule.cond) if isinstance(each, v.Lit)]
    read = {ref.path[0] for ref in v.refs(rule.cond)}
    others = {
        name: [*islice(_others(type_, arguments.get(name), constants), _MOST_CALLS)]
        for name, type_ in rule.parameters.items()
        if name in read
    }
    others = {name: values for name, values in others.items() if values}
    singly = ({name: value} for name, values in others.items() for value in values)
    rows = product(*others.values()) if len(others) > 1 else ()
    together = (dict(zip(others, row, strict=True)) for row in rows)
    return [arguments | each for each in islice(chain(singly, together), _MOST_CALLS)]


def _others(type_: Type, sample: object, constants: Sequence[object]) -> Iterator[object]:
    if may_be_null(type_):
        yield None
    kind = non_null(type_)
    if kind in (Scalar.INT, Scalar.FLOAT):
        numbers = [each for each in constants if isinstance(each, int | float)]
        yield from (-_FAR, _FAR, *(number + step for number in numbers for step in (-1, 0, 1)))
    elif kind is Scalar.BOOL:
        yield from (False, True)
    elif kind is Scalar.STRING:
        yield from (each for each in constants if isinstance(each, str))
    elif isinstance(kind, Labels):
        yield from kind.values
    elif isinstance(kind, Record) and isinstance(sample, dict):
        for field in kind.fields:
            for other in _others(field.type, sample.get(field.name), constants):
                yield sample | {field.name: other}
