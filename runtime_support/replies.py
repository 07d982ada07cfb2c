"""Reading a model's reply: which label it names, and which JSON it holds."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from .shapes import Mismatch, Shape, non_null
from .values import compact

_PUNCTUATION = "\"'`.,:;!"
_DECORATION = _PUNCTUATION + "*_“”‘’„«»‹›「」『』。，：；！、 \t\r\n"
_SCALAR = re.compile(r"(?i)[*`]*+(true|false|-?[0-9]++(?:\.[0-9]++)?)[*`.]*+")


class LabelSet:
    """The labels of a route or `one_of`."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = tuple(labels)
        self._whole = {label.casefold(): label for label in labels}
        self._trimmed: list[tuple[str, dict[str, str | None]]] = []
        for noise in (_PUNCTUATION, _DECORATION):
            owners: dict[str, str | None] = {}
            for label in labels:
                if key := _trim(label, noise):
                    owners[key] = None if key in owners else label
            self._trimmed.append((noise, owners))

    def find(self, reply: str) -> str | None:
        """The label that the reply is, ignoring ever more noise, or None if not just one."""
        for whole in (reply.casefold(), reply.strip().casefold()):
            if whole in self._whole:
                return self._whole[whole]
        for noise, owners in self._trimmed:
            if (key := _trim(reply, noise)) in owners:
                return owners[key]
        return None


def _trim(text: str, noise: str) -> str:
    return text.strip().strip(noise).strip().casefold()


def parse_typed(reply: str, shape: Shape) -> Any:
    """The one value of this type that the reply holds: whole, in a code fence, or in prose."""
    import msgspec

    malformed = ""
    for candidates in ([_undecorated(reply, shape)], _fenced(reply), _bracketed(reply)):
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
        # A short aside that happens to fit, such as `[]`, must not stand in for a wrong answer.
        if values and max(size for _, size in values) >= longest:
            return values[0][0]
        if mismatch:
            raise mismatch
    raise Mismatch(f"reply holds no valid JSON{malformed}")


def _undecorated(reply: str, shape: Shape) -> str:
    """The JSON for a reply such as `High.`, `True` or `**42**`, and any other as it is."""
    wanted = non_null(shape.annotation) or shape.annotation
    if reply == "null" and wanted is not shape.annotation:
        return reply
    if get_origin(wanted) is Literal:
        label = LabelSet(get_args(wanted)).find(reply)
        return reply if label is None else compact(label)
    if wanted in (bool, int, float) and (scalar := _SCALAR.fullmatch(reply)):
        return scalar[1].lower()
    return reply


def _fenced(reply: str) -> Iterator[str]:
    """The code blocks. A JSON string has no line break, so it cannot hold a fence line."""
    yield from re.split(r"(?m)^[ \t]*```[^`\n]*$", reply)[1::2]


def _bracketed(reply: str) -> Iterator[str]:
    """Each outermost pair of brackets, so that a part of broken JSON is never taken for all."""
    opening = re.compile(r"[{\[]")
    inside = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[{}\[\]]')
    position = 0
    while first := opening.search(reply, position):
        depth = 0
        for token in inside.finditer(reply, first.start()):
            depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0][0], 0)
            if depth == 0:
                position = token.end()
                yield reply[first.start() : position]
                break
        else:
            return
