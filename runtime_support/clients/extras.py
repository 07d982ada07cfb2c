"""The `headers` and `extra_body` that an application adds to every request."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..errors import LLMError

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|pass|credential|signature|jwt|session")
_KEY_HEADERS = frozenset({"authorization", "api-key", "x-api-key"})
_FRAMING_HEADERS = frozenset({"content-length", "transfer-encoding"})
_SET_BY_THE_STEP = ("model", "messages", "input", "stream")


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """The headers, with their names in lower case. No error repeats a value."""
    if not isinstance(headers, Mapping | None):
        raise LLMError(f"headers must map names to values, not be a {type(headers).__name__}")
    checked = {}
    for name, value in (headers or {}).items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise LLMError("headers has a name that HTTP does not allow; write one as 'api-key'")
        if name.lower() in _FRAMING_HEADERS:
            raise LLMError(f"the header {name} is worked out for each request; leave it out")
        if not isinstance(value, str):
            raise LLMError(f"the header {name} must be a string, not {type(value).__name__}")
        if not (value.strip().isascii() and value.strip().isprintable()):
            raise LLMError(f"the header {name} has a line break or a character outside ASCII")
        checked[name.lower()] = value.strip()
    return checked


def secret_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Those whose names say that they are secret, each without a scheme such as `Bearer`."""
    return {
        name: value.split()[-1]
        for name, value in headers.items()
        if value and _SECRET_HEADER.search(name)
    }


def has_key(headers: Mapping[str, str] | None) -> bool:
    """Whether the headers take the place of an API key, as Azure's `api-key` does."""
    return not _KEY_HEADERS.isdisjoint(checked_headers(headers))


def checked_body(extra_body: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy, which later changes to the application's own do not reach."""
    if not isinstance(extra_body, Mapping | None):
        raise LLMError(f"extra_body must map names to values, not be a {type(extra_body).__name__}")
    try:
        body: dict[str, Any] = json.loads(json.dumps(dict(extra_body or {}), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise LLMError(f"extra_body must be JSON: {error}") from None
    for name in _SET_BY_THE_STEP:
        if name in body:
            raise LLMError(f"extra_body cannot set {name!r}, which comes from each step")
    return body


def merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged and lists are joined, so that a step keeps its schema and its tools."""
    whole = dict(body)
    for name, value in extra.items():
        if isinstance(own := body.get(name), dict) and isinstance(value, dict):
            value = merged(own, value)
        elif isinstance(own, list) and isinstance(value, list):
            value = own + [item for item in value if item not in own]
        whole[name] = value
    return whole
