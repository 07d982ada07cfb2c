"""Made-up values that satisfy a contract or a JSON schema."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..errors import LimitError
from ..limits import MAX_REGEX_SECONDS
from ..regex import fullmatch

_TEXT = "dry-run"
_RICH_VALUES, _RICH_DEPTH = 2_000, 40  # past these, lists are empty and nullable values null
_MAX_VALUES, _MAX_DEPTH = 200_000, 200


def matches_all(patterns: Sequence[str], text: str) -> bool:
    """Whether `text` matches every pattern within the time limit."""
    try:
        return all(fullmatch(pattern, text) for pattern in patterns)
    except LimitError:
        return False


def sample_text(patterns: Sequence[str] = (), max_chars: int | None = None) -> str | None:
    """A text with no whitespace at its ends that obeys the rules, or None if none was found.

    The search is bounded and repeatable. It gives the empty text only when it finds no other.
    """
    return _sample_text(tuple(patterns), max_chars)


@lru_cache(maxsize=1024)
def _sample_text(patterns: tuple[str, ...], max_chars: int | None) -> str | None:
    if matches_all(patterns, _TEXT[:max_chars]):
        return _TEXT[:max_chars]
    from .pattern_search import candidates

    time_left = 3 * MAX_REGEX_SECONDS  # only patterns that run into the limit use this up
    for text in candidates(patterns, max_chars):
        started = time.monotonic()
        if matches_all(patterns, text):
            return text
        time_left -= time.monotonic() - started
        if time_left < 0:
            break
    return "" if matches_all(patterns, "") else None


def sample_json(schema: Mapping[str, Any]) -> object:
    """A value of the schema: lists have one item, and nothing is null that need not be.

    Raises `LimitError` if even the smallest value is huge.
    """
    return _Sampler(schema, _RICH_VALUES).value(schema, 0)


def json_replies(
    schema: Mapping[str, Any], patterns: Sequence[str], max_chars: int | None
) -> Iterator[str]:
    """JSON texts that are valid for the schema, best first, for a caller with further rules."""
    values = [sample_json(schema), *schema.get("enum", ())]
    yield from map(_compact, values)
    yield _compact(_Sampler(schema, 0).value(schema, 0))
    from jsonschema import Draft202012Validator

    for shape in ((), (r'"[\w ]*"',)):
        with suppress(ValueError):
            text = sample_text([*patterns, *shape], max_chars) or ""
            if Draft202012Validator(schema).is_valid(json.loads(text)):
                yield text


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class _Sampler:
    def __init__(self, root: Mapping[str, Any], rich_values: int) -> None:
        self._root = root
        self._rich_values = rich_values
        self._made = 0

    def value(self, schema: Mapping[str, Any], depth: int) -> object:
        self._made += 1
        if self._made > _MAX_VALUES or depth > _MAX_DEPTH:
            raise LimitError(
                f"the smallest value of this type has more than {_MAX_VALUES:,} parts "
                f"or {_MAX_DEPTH} levels"
            )
        rich = self._made <= self._rich_values and depth <= _RICH_DEPTH
        depth += 1
        if "$ref" in schema:
            return self.value(self._resolve(schema["$ref"]), depth)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return min(schema["enum"], key=lambda member: (member is None) == rich)
        kind = schema.get("type")
        if isinstance(kind, list):
            schema = {"anyOf": [{**schema, "type": each} for each in kind]}
        if "anyOf" in schema:
            arm = min(schema["anyOf"], key=lambda arm: (arm.get("type") == "null") == rich)
            return self.value(arm, depth)
        match kind:
            case "object":
                fields = schema.get("properties", {})
                names = [*(fields if rich else ()), *schema.get("required", ())]
                return {key: self.value(fields.get(key, {}), depth) for key in dict.fromkeys(names)}
            case "array":
                return [self.value(schema.get("items", {}), depth)] if rich else []
            case "integer":
                return 0
            case "number":
                return 0.0
            case "boolean":
                return False
            case "null":
                return None
        return _TEXT if rich else ""

    def _resolve(self, reference: str) -> Mapping[str, Any]:
        from urllib.parse import unquote

        target = self._root
        for key in unquote(reference).split("/")[1:]:
            target = target[key.replace("~1", "/").replace("~0", "~")]
        return target
