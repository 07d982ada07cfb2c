"""Signing in and out: the form that takes the server's token from a person."""

import re
from urllib.parse import parse_qsl, quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from .guard import CHALLENGE, SIGN_OUT_PATH
from .messages import read_bytes
from .pages import address, link, page, wants_page
from .sessions import Credentials

_FORM_BYTES = 16 * 1024
_PAGE = re.compile(r"/(ui(/[!-~]*)?)?(\?[!-~]*)?")


def sign_in(request: Request, credentials: Credentials) -> ASGIApp | None:
    """The form that stands in for any page. It is posted to the first page, and leads back."""
    path = request.scope["path"]
    if path == SIGN_OUT_PATH:
        response = RedirectResponse(address(request, "/"), 303)
        if request.method == "POST":
            credentials.close_session(request, response)
        return response
    if not wants_page(request):
        return None
    here = quote(path) + link(request).rstrip("?")
    reason = credentials.why_no_session(request)

    def form(back: str, problem: str | None = None) -> Response:
        values = {"back": back, "reason": reason, "problem": problem}
        return page(request, "sign_in.html", 401, CHALLENGE, **values)

    async def check(request: Request) -> Response:
        try:
            given = dict(parse_qsl((await read_bytes(request, _FORM_BYTES)).decode("latin-1")))
        except HTTPException:
            given = {}
        back = given["back"] if _PAGE.fullmatch(given.get("back", "")) else here
        if "token" not in given and path.startswith("/ui/runs/"):  # One of a run's own forms.
            return form(here, "Nothing was done. Sign in, and try again.")
        if not credentials.is_token(given.get("token", "")):
            return form(back, "That is not the token.")
        response = RedirectResponse(address(request, back), 303)
        credentials.open_session(request, response)
        return response

    return request_response(check) if request.method == "POST" else form(here)
