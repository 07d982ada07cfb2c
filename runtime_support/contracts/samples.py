"""Made-up values that satisfy a contract or a JSON schema."""

import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..errors import LimitError
from ..limits import MAX_REGEX_SECONDS
from ..regex.match import fullmatch
from .schemas import referred
from .values import compact

_TEXT = "dry-run"
_RICH_VALUES, _RICH_DEPTH = 2_000, 40  # past these, lists are empty and nullable values null
_MAX_VALUES, _MAX_DEPTH = 200_000, 200
_CHARS_IN_A_PART = 100  # a long text counts as several values
_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT1S",
    "email": "dry-run@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "ipvanyaddress": "192.0.2.1",
}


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
    from ..regex.search import candidates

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


def sample_arguments(schema: Mapping[str, Any]) -> dict[str, object]:
    """A value within its limits for each argument that a tool requires."""
    sampler, fields = _Sampler(schema, _RICH_VALUES), schema.get("properties", {})
    values = {name: sampler.value(fields.get(name, {}), 0) for name in schema.get("required", ())}
    return {name: 0 if each == 0 and each is not False else each for name, each in values.items()}


def json_replies(
    schema: Mapping[str, Any], patterns: Sequence[str], max_chars: int | None
) -> Iterator[str]:
    """JSON texts that are valid for the schema, best first, for a caller with further rules."""
    values = [sample_json(schema), *schema.get("enum", ())]
    yield from map(compact, values)
    yield compact(_Sampler(schema, 0).value(schema, 0))
    import json

    from jsonschema import Draft202012Validator

    for shape in ((), (r'"[\w ]*"',)):
        with suppress(ValueError):
            text = sample_text([*patterns, *shape], max_chars) or ""
            if Draft202012Validator(schema).is_valid(json.loads(text)):
                yield text


class _Sampler:
    def __init__(self, root: Mapping[str, Any], rich_values: int) -> None:
        self._root = root
        self._rich_values = rich_values
        self._made = 0
        self._inside: list[str] = []
        """The references being filled in. One that comes up again gets its smallest value."""
        self._smallest: dict[tuple[int, int, int], tuple[object, int, object]] = {}
        """Each is made once, so a type that multiplies reaches the limit at once. With the value
        are its number of parts, and its schema, so that no other can get the same `id`."""

    def value(self, schema: Mapping[str, Any] | bool, depth: int, variant: int = 0) -> object:
        """Values of different `variant`s differ where they can, for a list without repeats."""
        schema = {} if isinstance(schema, bool) else schema
        rich = self._made < self._rich_values and depth <= _RICH_DEPTH
        if rich and len(set(self._inside)) == len(self._inside):
            return self._new(schema, depth, variant, rich=True)
        key, before = (id(schema), depth, variant), self._made
        if key not in self._smallest:
            found = self._new(schema, depth, variant, rich=False)
            self._smallest[key] = found, self._made - before, schema
        found, parts, _ = self._smallest[key]
        self._made = before + parts
        self._require_room(0, depth)
        return found

    def _new(self, schema: Mapping[str, Any], depth: int, variant: int, rich: bool) -> object:
        self._made += 1 + schema.get("minLength", 0) // _CHARS_IN_A_PART
        self._require_room(0, depth)
        depth += 1
        if "$ref" in schema:
            self._inside.append(schema["$ref"])
            found = self.value(referred(self._root, schema["$ref"]) or {}, depth, variant)
            self._inside.pop()
            return found
        if "const" in schema:
            return schema["const"]
        if schema.get("examples") and not variant:
            return schema["examples"][0]
        if "enum" in schema:
            members = sorted(schema["enum"], key=lambda member: (member is None) == rich)
            return members[variant % len(members)]
        kind = schema.get("type")
        arms = [{"type": each} for each in kind] if isinstance(kind, list) else None
        if arms := arms or schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            arm = min(arms, key=lambda arm: (arm.get("type") == "null") == rich)
            shared = {key: each for key, each in schema.items() if not key.endswith("Of")}
            return self.value({**shared, **arm}, depth, variant)
        match kind:
            case "object":
                fields, other = schema.get("properties", {}), schema.get("additionalProperties", {})
                names = dict.fromkeys([*(fields if rich else ()), *schema.get("required", ())])
                self._require_room(schema.get("minProperties", 0), depth)
                more = [f"key{n}" for n in range(len(names), schema.get("minProperties", 0))]
                return {
                    name: self.value(fields.get(name, other), depth, variant)
                    for name in (*names, *more)
                }
            case "array":
                first, unique = schema.get("prefixItems", ()), schema.get("uniqueItems", False)
                count = max(schema.get("minItems", 0), min(int(rich), schema.get("maxItems", 1)))
                self._require_room(count, depth)
                return [
                    self.value(
                        first[n] if n < len(first) else schema.get("items", {}),
                        depth,
                        variant + n * unique,
                    )
                    for n in range(count)
                ]
            case "integer":
                return int(_number(schema, variant, schema.get("multipleOf", 1)))
            case "number":
                return float(_number(schema, variant, schema.get("multipleOf")))
            case "boolean":
                return bool(variant % 2)
            case "null":
                return None
        return _text(schema, (_TEXT if rich else "") + str(variant or ""))

    def _require_room(self, parts: int, depth: int) -> None:
        if self._made + parts > _MAX_VALUES or depth > _MAX_DEPTH:
            raise LimitError(
                f"the smallest value of this type has more than {_MAX_VALUES:,} parts "
                f"or {_MAX_DEPTH} levels"
            )


def _number(schema: Mapping[str, Any], variant: int, step: float | None) -> float:
    """A number within the limits: 0, or else a round one next to the nearer limit."""
    low = max(
        schema.get("minimum", -math.inf),
        math.nextafter(schema.get("exclusiveMinimum", -math.inf), math.inf),
    )
    high = min(
        schema.get("maximum", math.inf),
        math.nextafter(schema.get("exclusiveMaximum", math.inf), -math.inf),
    )
    unit = step or 1
    if high <= 0:
        found = (math.floor(high / unit) - variant) * unit
    else:
        found = (math.ceil(max(low, 0) / unit) + variant) * unit
    return round(found, 12) if low <= found <= high else (low + high) / 2


def _text(schema: Mapping[str, Any], usual: str) -> str:
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    least, most = schema.get("minLength", 0), schema.get("maxLength")
    if "pattern" in schema:
        length = [f".{{{least},}}"] if least else []
        with suppress(re.error):  # The pattern may be in another dialect.
            # A schema's pattern need only match a part of the text.
            for pattern in (schema["pattern"], f"(?:{schema['pattern']}).*"):
                if (found := sample_text([pattern, *length], most)) is not None:
                    return found
    return usual.ljust(least, "x")[:most]
