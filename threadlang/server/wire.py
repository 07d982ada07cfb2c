"""Reading a request's JSON and query, and writing JSON."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from runtime_support.limits import MAX_REQUEST_BYTES
from runtime_support.store import STATUSES

from ..source import quote
from .settings import BODY_SECONDS, MAX_OFFSET

T = TypeVar("T")

_LARGE_BYTES = 64 * 1024
_KINDS = {str: "a string", dict: "an object", bool: "true or false"}

# ASCII escapes let any text through, lone surrogates included.
_encode = json.JSONEncoder(separators=(",", ":")).encode


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, "application/json")


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply({"error": message}, status, headers)


async def read_body(request: Request, limit: int = MAX_REQUEST_BYTES) -> bytes:
    def refuse_over(size: int) -> None:
        if size > limit:
            raise HTTPException(413, f"the request is over the limit of {limit:,} bytes")

    refuse_over(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                refuse_over(len(body))
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive in {BODY_SECONDS} seconds") from None
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(body)


async def read_object(request: Request, *, optional: bool = False) -> dict[str, Any]:
    body = await read_body(request)
    if optional and not body:
        return {}
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HTTPException(415, "the body must be JSON, with Content-Type: application/json")
    request.state.large = len(body) > _LARGE_BYTES
    return await sized(request, lambda: _parse(body))


async def sized(request: Request, work: Callable[[], T]) -> T:
    """Do work that grows with the body: off the event loop, if the body is large."""
    return await asyncio.to_thread(work) if request.state.large else work()


def _parse(body: bytes) -> dict[str, Any]:
    try:
        value = _decode(body.decode("utf-8-sig"))
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
    if not isinstance(value, dict):
        raise HTTPException(400, "the body must be a JSON object")
    return value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {quote(key)} appears twice")
        members[key] = value
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{quote(text)} is not a finite number")
    return number


_decode = json.JSONDecoder(
    object_pairs_hook=_without_duplicates, parse_float=_finite, parse_constant=_finite
).decode


def member(body: Mapping[str, object], name: str, kind: type[T], default: T | None = None) -> T:
    value = body.get(name, default)
    if not isinstance(value, kind):
        raise HTTPException(400, f"`{name}` must be {_KINDS[kind]}")
    return value


def number(request: Request, name: str, default: int, low: int, high: int = MAX_OFFSET) -> int:
    if not (text := request.query_params.get(name)):
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 20 and low <= int(text) <= high):
        raise HTTPException(400, f"`{name}` must be a whole number from {low} to {high}")
    return int(text)


def run_filter(request: Request) -> tuple[str | None, str | None]:
    """The status and the workflow that a list is narrowed to."""
    status = request.query_params.get("status") or None
    if status and status not in STATUSES:
        raise HTTPException(400, f"`status` must be one of: {', '.join(STATUSES)}")
    return status, request.query_params.get("workflow") or None
