"""Who may ask, and what every response carries.

With a token, a request needs it, or for reading a session that was opened with it. Without one,
only programs on this machine can connect, and `Host` and `Origin` keep web pages out.
"""

import asyncio
import hmac
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .messages import error_response
from .settings import SESSION_SECONDS

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="threadlang"'}

OPEN_PATHS = ("/healthz", "/readyz")
_READING = ("GET", "HEAD")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _loopback_port(url: str) -> int | None:
    """The port of an origin on this machine, and None for any other text."""
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.lower() == f"http://{parts.netloc.lower()}" and "@" not in url
        if plain and is_loopback(parts.hostname or ""):
            return parts.port or 80
    return None


class Credentials:
    """The token, and the sessions of browsers that gave it. A restart ends every session."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        self._key = secrets.token_bytes(32)

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._token)

    def admit(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.is_token(given)
        session = request.cookies.get(_cookie_name(request), "")
        expiry = session.partition(".")[0]
        genuine = hmac.compare_digest(session.encode(), self._session(expiry).encode())
        return request.method in _READING and genuine and int(expiry) > time.time()

    def open_session(self, request: Request, response: Response) -> None:
        response.set_cookie(
            _cookie_name(request),
            self._session(str(int(time.time()) + SESSION_SECONDS)),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.headers.get("origin", "").startswith("https:"),
        )

    def _session(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._key, expiry.encode(), 'sha256').hexdigest()}"


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host."""
    return f"threadlang-{request.scope['server'][1]}"


class Guard:
    """`sign_in` gives the app that deals with a browser's request that lacks credentials."""

    def __init__(
        self,
        app: ASGIApp,
        credentials: Credentials | None,
        sign_in: Callable[[Request, Credentials], ASGIApp | None],
    ) -> None:
        self._app = app
        self._credentials = credentials
        self._sign_in = sign_in

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        request.state.needs_token = self._credentials is not None
        headers = request.headers
        unread = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        coming = "expect" not in headers

        async def reading() -> Message:
            nonlocal unread, coming
            message = await receive()
            unread, coming = message.get("more_body", False), True
            return message

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                if unread and coming:
                    await _discard_body(receive)
            await send(message)

        await (self._refusal_for(request) or self._app)(scope, reading, sending)

    def _refusal_for(self, request: Request) -> ASGIApp | None:
        if credentials := self._credentials:
            if request.scope["path"] in OPEN_PATHS or credentials.admit(request):
                return None
            needed = "send the server's token as `Authorization: Bearer TOKEN`"
            return self._sign_in(request, credentials) or error_response(401, needed, CHALLENGE)
        port = _loopback_port(f"http://{request.headers.get('host', '')}")
        if port is None:
            return error_response(421, "a server without a token answers only to a loopback Host")
        origin = request.headers.get("origin")
        if request.method not in _READING and origin is not None and _loopback_port(origin) != port:
            return error_response(
                403, "a server without a token takes no requests from another Origin"
            )
        return None


async def _discard_body(receive: Receive) -> None:
    """Closing on a client that is still sending would reset it before it reads the refusal."""
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            while (await asyncio.wait_for(receive(), 0.5)).get("more_body"):
                pass
