"""The server's token, and the sessions of browsers that gave it.

A session is a cookie that is signed with a key made from the token. So it holds on every server
that has that token, and across a restart, and a new token ends all sessions.
"""

import hashlib
import hmac
import secrets
import time

from starlette.requests import Request
from starlette.responses import Response

from .settings import SESSION_SECONDS

_COOKIE = "threadlang-"
_SIGNED_OUT = "signed-out"
_COOKIE_SECONDS = 30 * 24 * 60 * 60
"""The cookie outlasts its session, so that the form can say why it is shown."""


class Credentials:
    def __init__(self, token: str) -> None:
        self._token = token.encode()
        # It is slow to make, so that a cookie is of little use for guessing the token.
        self._key = hashlib.pbkdf2_hmac("sha256", self._token, b"threadlang sessions", 50_000)
        # Browsers share cookies between the ports of a host, where other tokens may be in use.
        self._cookie = _COOKIE + self._sign("cookie")[:8]
        self._closed: set[str] = set()

    def is_token(self, text: str) -> bool:
        return hmac.compare_digest(text.strip().encode(), self._token)

    def has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def has_session(self, request: Request) -> bool:
        return self._cookie in request.cookies and not self.why_no_session(request)

    def why_no_session(self, request: Request) -> str | None:
        """What became of this browser's session. None if it holds, or if there never was one."""
        session = request.cookies.get(self._cookie)
        if session is None:
            others = any(name.startswith(_COOKIE) for name in request.cookies)
            return "This server's token is not the one that you signed in with." if others else None
        if session == _SIGNED_OUT or session in self._closed:
            return "You have signed out."
        facts = session.rpartition(".")[0]
        if not hmac.compare_digest(session.encode(), self._session(facts).encode()):
            return "Your session is not valid."
        if _has_expired(session):
            return f"Your session has expired. One lasts {SESSION_SECONDS // 3600} hours."
        return None

    def form_key(self, request: Request) -> str:
        """What a page's forms carry, and another site cannot know."""
        return self._sign(f"form {request.cookies.get(self._cookie)}")

    def open_session(self, request: Request, response: Response) -> None:
        facts = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(8)}"
        self._set_cookie(request, response, self._session(facts))

    def close_session(self, request: Request, response: Response) -> None:
        if self.has_session(request):
            self._closed = {each for each in self._closed if not _has_expired(each)}
            self._closed.add(request.cookies[self._cookie])
        self._set_cookie(request, response, _SIGNED_OUT)

    def _set_cookie(self, request: Request, response: Response, value: str) -> None:
        response.set_cookie(
            self._cookie,
            value,
            max_age=60 if value == _SIGNED_OUT else _COOKIE_SECONDS,
            path=request.scope.get("app_root_path") or "/",
            httponly=True,
            samesite="lax",
            secure=request.headers.get("origin", "").startswith("https:")
            or request.headers.get("x-forwarded-proto") == "https",
        )

    def _session(self, facts: str) -> str:
        return f"{facts}.{self._sign(f'session {facts}')}"

    def _sign(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), "sha256").hexdigest()


def _has_expired(session: str) -> bool:
    return int(session.partition(".")[0]) <= time.time()
