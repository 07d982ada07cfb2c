"""Reading JSON that a user wrote: inputs, rows, requests and Workflow IR.

Python's own reader keeps the last of two equal keys, and takes `NaN` and `1e999` for numbers.
This one refuses all three.
"""

import json
import math
from collections import Counter
from typing import Any

from .source import quote


class InvalidJSON(ValueError):
    """The message follows the document's name, as in f"the body {error}"."""


class RepeatedKey(InvalidJSON):
    def __init__(self, key: str, path: str) -> None:
        super().__init__(f"is not valid JSON: the key {quote(key)} appears twice in {path}")
        self.key = key
        self.path = path


def read_json(document: str | bytes, *, numbers_as_text: bool = False) -> Any:
    """The document's value. With `numbers_as_text`, `3.10` is read as the string "3.10"."""
    repeats: list[tuple[object, str]] = []

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            repeats.append((members, Counter(key for key, _ in pairs).most_common(1)[0][0]))
        return members

    try:
        value = json.loads(
            document,
            object_pairs_hook=as_object,
            parse_int=str if numbers_as_text else None,
            parse_float=str if numbers_as_text else _finite,
            parse_constant=_finite,
        )
    except UnicodeDecodeError as error:
        raise InvalidJSON(f"is not UTF-8 text: see byte {error.start + 1}") from None
    except RecursionError:
        raise InvalidJSON("is nested too deeply") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidJSON(f"is not valid JSON: {error.msg}: {place}") from None
    except InvalidJSON:
        raise
    except ValueError:
        raise InvalidJSON("has a number with too many digits") from None
    if repeats:
        holder, key = repeats[-1]  # An earlier one may be in a value that a repeat replaced.
        raise RepeatedKey(key, _path_to(holder, value))
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise InvalidJSON(f"is not valid JSON: {quote(text)} is not a finite number")
    return number


def _path_to(wanted: object, root: Any) -> str:
    """Each place links to its parent's, so that long keys are not copied for every value."""
    pending: list[tuple[Any, Any]] = []
    place, value = None, root
    while value is not wanted:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        pending += [((place, key), item) for key, item in items if isinstance(item, dict | list)]
        place, value = pending.pop()
    parts = []
    while place:
        place, key = place
        parts.append(f"[{key}]" if isinstance(key, int) else f".{key}")
    return "$" + "".join(reversed(parts))
