"""Who may ask, and what every response carries.

With a token, a request needs it, or a session that was opened with it, which can read and can use
the dashboard's forms. Without one, only programs on this machine can connect: `Host` and `Origin`
keep web pages out, and what a proxy has forwarded is refused.
"""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime_support import is_loopback

from .messages import error_response
from .sessions import Credentials
from .settings import TOKEN_VARIABLE

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="threadlang"'}

OPEN_PATHS = ("/healthz", "/readyz")
SIGN_OUT_PATH = "/ui/sign-out"
_READING = ("GET", "HEAD")
_FORWARDING = ("forwarded", "via", "x-real-ip")
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


def _loopback_port(url: str) -> int | None:
    """The port of an origin on this machine, and None for any other text."""
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.lower() == f"http://{parts.netloc.lower()}" and "@" not in url
        if plain and is_loopback(parts.hostname or ""):
            return parts.port or 80
    return None


def is_page(path: str) -> bool:
    return path in ("/", "/ui") or path.startswith("/ui/")


def _is_forwarded(request: Request) -> bool:
    return any(name in _FORWARDING or name.startswith("x-forwarded-") for name in request.headers)


def _is_from_another_site(request: Request) -> bool:
    """Browsers send `Sec-Fetch-Site` only over HTTPS or to loopback, and else only `Origin`."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if (origin := headers.get("origin")) is None:
        return False
    sender = origin.lower().partition("://")[2]
    hosts = {headers.get(name, "").lower() for name in ("host", "x-forwarded-host")} - {""}
    return not hosts & {sender, sender.rpartition(":")[0]}  # A proxy may leave out the port.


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
        self._form_key = secrets.token_hex(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        credentials = self._credentials
        request.state.needs_token = credentials is not None
        request.state.signed_in = bool(credentials and credentials.has_session(request))
        request.state.form_key = credentials.form_key(request) if credentials else self._form_key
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
            return self._refusal_with_token(request, credentials)
        if _is_forwarded(request):
            return error_response(
                403, f"a server behind a proxy needs a token: start it with {TOKEN_VARIABLE} set"
            )
        port = _loopback_port(f"http://{request.headers.get('host', '')}")
        if port is None:
            return error_response(421, "a server without a token answers only to a loopback Host")
        origin = request.headers.get("origin")
        if request.method not in _READING and origin is not None and _loopback_port(origin) != port:
            return error_response(
                403, "a server without a token takes no requests from another Origin"
            )
        return None

    def _refusal_with_token(self, request: Request, credentials: Credentials) -> ASGIApp | None:
        path, is_action = request.scope["path"], request.method not in _READING
        if path in OPEN_PATHS or credentials.has_token(request):
            return None
        is_form = is_action and path.startswith("/ui/")
        if is_form and _is_from_another_site(request):
            return error_response(
                403, "this form came from another site, or through a proxy that changes `Host`"
            )
        if request.state.signed_in and path != SIGN_OUT_PATH and (is_form or not is_action):
            return None
        needed = "send the server's token as `Authorization: Bearer TOKEN`"
        return self._sign_in(request, credentials) or error_response(401, needed, CHALLENGE)


async def _discard_body(receive: Receive) -> None:
    """Closing on a client that is still sending would reset it before it reads the refusal."""
    with suppress(TimeoutError):
        async with asyncio.timeout(5):
            while (await asyncio.wait_for(receive(), 0.5)).get("more_body"):
                pass
