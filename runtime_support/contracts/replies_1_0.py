"""How version 1.0 read a typed reply. Runs on Temporal replay it, so none of it may change."""

import re
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import msgspec

from .annotations import bare, non_null
from .labels import LabelSet
from .shapes import Mismatch, Shape
from .values import compact

_SCALAR = re.compile(r"(?i)[*`]*+(true|false|-?[0-9]++(?:\.[0-9]++)?)[*`.]*+")
_FENCE = re.compile(r"(?m)^[ \t]*```[^`\n]*$")
_OPENING = re.compile(r"[{\[]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[{}\[\]]')


def read_as_1_0(reply: str, shape: Shape) -> Any:
    """The one value of this type that the reply holds: whole, in a code fence, or in prose."""
    malformed = ""
    for candidates in ([_undecorated(reply, shape)], _FENCE.split(reply)[1::2], _bracketed(reply)):
        values: list[Any] = []
        mismatch, longest = None, -1
        for text in candidates:
            try:
                value = shape.convert(msgspec.json.decode(text))
            except Mismatch as error:
                if len(text) > longest:
                    mismatch, longest = error, len(text)
            except (ValueError, RecursionError) as error:
                malformed = f" ({error})" if text.lstrip()[:1] in ("{", "[") else malformed
            else:
                if values and value != values[0][0]:
                    raise Mismatch("reply holds more than one JSON value; give exactly one")
                values.append((value, len(text)))
        if values and max(size for _, size in values) >= longest:
            return values[0][0]
        if mismatch:
            raise mismatch
    raise Mismatch(f"reply holds no valid JSON{malformed}")


def _undecorated(reply: str, shape: Shape) -> str:
    """The JSON for a reply such as `High.`, `True` or `**42**`, and any other as it is."""
    wanted = bare(shape.annotation)
    if reply == "null" and non_null(shape.annotation):
        return reply
    if get_origin(wanted) is Literal:
        label = LabelSet(get_args(wanted)).match(reply)
        return reply if label is None else compact(label)
    if wanted in (bool, int, float) and (scalar := _SCALAR.fullmatch(reply)):
        return scalar[1].lower()
    return reply


def _bracketed(reply: str) -> Iterator[str]:
    """Each outermost pair of brackets."""
    position = 0
    while first := _OPENING.search(reply, position):
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(reply, first.start()):
            depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0][0], 0)
            if depth == 0:
                position = token.end()
                yield reply[first.start() : position]
                break
        else:
            return
