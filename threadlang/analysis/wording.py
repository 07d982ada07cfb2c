"""Values, written as the source would write them, for labels and reports."""

from typing import assert_never

from runtime_support import compact

from ..execir import values as v
from ..syntax.build import PRECEDENCE

_TIGHTEST = PRECEDENCE["!"]


def written(value: v.Value, within: int = 0) -> str:
    match value:
        case v.Lit(constant):
            return compact(constant)
        case v.Ref(path):
            return ".".join(path) + (".output" if path[0].startswith(v.STEP) else "")
        case v.Field(base, name):
            return f"{written(base, _TIGHTEST)}.{name}"
        case v.Leaf(inner):
            return written(inner, within)
        case v.Not(inner):
            return f"!{written(inner, _TIGHTEST)}"
        case v.Call(function, arguments):
            return f"{function}({', '.join(map(written, arguments))})"
        case v.ListOf(items):
            return f"[{', '.join(map(written, items))}]"
        case v.RecordOf(record, fields):
            given = ", ".join(f"{name} = {written(item)}" for name, item in fields.items())
            return f"{record.name}({given})"
        case v.IfRan(_, v.Ref() as step, v.Lit("" | None)):
            return f"{written(step)}?"
        case v.IfRan(_, inner, v.Lit(None)):
            return written(inner, within)
        case v.IfRan(_, first, second):
            return _chain("??", [first, second], within)
        case v.BinOp(op, left, right):
            return _chain(op, [left, right], within)
        case v.Join(parts):
            return _chain("+", [*parts], within)
    assert_never(value)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _chain(op: str, operands: list[v.Value], within: int) -> str:
    own = PRECEDENCE[op]
    text = f" {op} ".join(written(each, own + (own == PRECEDENCE["=="])) for each in operands)
    return f"({text})" if own < within else text
