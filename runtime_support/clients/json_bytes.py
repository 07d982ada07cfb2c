"""The JSON of a request and of a reply, as bytes.

msgspec takes a fraction of the standard library's time. But it is strict, and a call should not
fail over a lone surrogate in a prompt, or over a byte order mark, a stray byte or `NaN` in a reply.
"""

import json
from typing import Any

import msgspec


def encode(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except (UnicodeError, TypeError):  # The second is for a subclass of `str`.
        return json.dumps(body, separators=(",", ":")).encode()


def decode(data: bytearray) -> Any:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return json.loads(data.decode("utf-8-sig", "replace"))
