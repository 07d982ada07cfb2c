"""Reading a request's query and body into their types, and writing JSON responses."""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from ..source import quote
from ..strict_json import InvalidJSON, read_json
from .schemas import Fields
from .settings import BODY_SECONDS, SMALL_BODY_BYTES

T = TypeVar("T")
F = TypeVar("F", bound=Fields)

_PART_BYTES = 256 * 1024
_KINDS = {"string": "a string", "object": "an object", "boolean": "true or false"}


def _encode(value: object) -> bytes:
    """No other thread runs meanwhile, so a large value needs the quickest encoder."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Only as an escape does a lone surrogate get through.
        return json.dumps(value, separators=(",", ":")).encode()


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(_encode(value), status, headers, "application/json")


def json_list_response(name: str, items: Iterable[object], **rest: object) -> Response:
    """An object with one long list, which is sent as it is read. Call this off the event loop."""

    def parts() -> Iterator[bytes]:
        part = bytearray(b"{%s:[" % _encode(name))
        for index, item in enumerate(items):
            if len(part) > _PART_BYTES:
                yield bytes(part)
                part.clear()
            part += b"," * bool(index) + _encode(item)
        yield b"%s],%s" % (part, _encode(rest)[1:])

    later = parts()
    first = next(later)  # An error up to here still gets its own status.
    return StreamingResponse(chain([first], later), media_type="application/json")


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return json_response({"error": message}, status, headers)


def read_query(request: Request, kind: type[F]) -> F:
    """A parameter that is empty, as a form sends it, has its default."""
    given = request.query_params
    _refuse_unknown("query parameter", given, kind)
    for name in given:
        if len(given.getlist(name)) > 1:
            raise HTTPException(400, f"the query parameter {quote(name)} appears twice")
    return _convert({name: text for name, text in given.items() if text}, kind, strict=False)


async def read_bytes(request: Request, limit: int) -> bytes:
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


async def read_body(request: Request, kind: type[F], limit: int, *, required: bool) -> F:
    headers = request.headers
    sent = "content-length" in headers or "transfer-encoding" in headers
    if not sent and "content-type" in headers and kind is not Fields:
        # HTTP takes such a body for the next request, and a rejection would become an approval.
        raise HTTPException(400, "a request with a Content-Type needs a Content-Length")
    body = await read_bytes(request, limit) if sent else b""
    if not (body or required):
        return kind()
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "the body must be JSON, with Content-Type: application/json")
    request.state.large = len(body) > SMALL_BODY_BYTES
    return await in_thread_if_large(request, lambda: _parse(body, kind))


async def in_thread_if_large(request: Request, work: Callable[[], T]) -> T:
    """Do work that grows with the body, without holding up the event loop."""
    return await asyncio.to_thread(work) if request.state.large else work()


def _parse(body: bytes, kind: type[F]) -> F:
    try:
        value = read_json(body)
    except InvalidJSON as error:
        raise HTTPException(400, f"the body {error}") from None
    if not isinstance(value, dict):
        raise HTTPException(400, "the body must be a JSON object")
    _refuse_unknown("key", value, kind)
    return _convert(value, kind, strict=True)


def _refuse_unknown(what: str, names: Iterable[str], kind: type[Fields]) -> None:
    for name in names:
        if name not in kind.__struct_fields__:
            known = ", ".join(kind.__struct_fields__) or "none"
            raise HTTPException(400, f"unknown {what} {quote(name)}; this route takes: {known}")


def _convert(given: dict[str, Any], kind: type[F], *, strict: bool) -> F:
    values = {}
    for name, value in given.items():
        annotation = _annotations(kind)[name]
        try:
            values[name] = msgspec.convert(value, annotation, strict=strict)
        except ValueError:
            raise HTTPException(400, f"`{name}` must be {_describe(annotation)}") from None
    return kind(**values)


@cache
def _annotations(kind: type[Fields]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


def _describe(annotation: object) -> str:
    schema = msgspec.json.schema(annotation)
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return f"one of: {', '.join(filter(None, schema['enum']))}"
    if "minimum" in schema:
        return f"a whole number from {schema['minimum']} to {schema['maximum']}"
    return _KINDS[schema["type"]]
