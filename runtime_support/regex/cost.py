"""An upper bound on the work that `re` can do for a pattern on any text of a given length.

Each part of a pattern has a number of *ways* in which it can succeed from one position, and a
number of *steps* that trying all of them takes. What follows a part is tried once for each way.
So `\\d+` is linear, `.*a.*` is quadratic and `(a+)+` is out of bounds.
"""

from importlib import import_module
from typing import Any

parser: Any = import_module("re._parser")
"""The parser of `re` itself, which has no type stubs."""

_BUDGET = 100_000  # steps: about a millisecond at the very worst
_WIDEST_RANGE = 1024  # `re` compiles a range one character at a time


class _TooCostly(Exception):
    pass


def is_cheap(pattern: str, length: int) -> bool:
    """Whether matching any text of up to `length` characters is sure to be quick."""
    try:
        _sequence(parser.parse(pattern), length)
    except (_TooCostly, RecursionError):
        return False
    return True


def _sequence(parts: Any, length: int) -> tuple[int, int]:
    ways = steps = 1
    for op, argument in parts:
        part_ways, part_steps = _part(op.name, argument, length)
        steps += ways * part_steps
        ways *= part_ways
        if steps + ways > _BUDGET:
            raise _TooCostly
    return ways, steps


def _part(op: str, argument: Any, length: int) -> tuple[int, int]:
    match op:
        case "LITERAL" | "NOT_LITERAL" | "ANY" | "AT":
            return 1, 1
        case "IN":
            ranges = (ends for kind, ends in argument if kind.name == "RANGE")
            if any(high - low > _WIDEST_RANGE for low, high in ranges):
                raise _TooCostly
            return 1, len(argument)
        case "GROUPREF":
            return 1, length
        case "SUBPATTERN":
            return _sequence(argument[-1], length)
        case "ASSERT" | "ASSERT_NOT":
            return 1, sum(_sequence(argument[-1], length))
        case "BRANCH":
            arms = [_sequence(arm, length) for arm in argument[-1]]
            return sum(ways for ways, _ in arms), sum(steps for _, steps in arms)
        case "MAX_REPEAT" | "MIN_REPEAT":
            return _repeat(*argument, length=length)
    raise _TooCostly


def _repeat(least: int, most: int, body: Any, *, length: int) -> tuple[int, int]:
    ways, steps = _sequence(body, length)
    # Past the required passes, `re` stops at the first one that consumes nothing.
    passes = min(most, least + length + 1)
    if ways == 1:
        return passes - least + 1, (passes + 1) * steps
    if passes > _BUDGET.bit_length():
        raise _TooCostly
    paths = sum(ways**done for done in range(passes + 1))
    return paths, paths * steps
