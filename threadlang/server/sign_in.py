"""The form that takes the server's token from a person."""

from urllib.parse import parse_qs, quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from .guard import CHALLENGE, Credentials
from .messages import read_bytes
from .pages import address, link, page, wants_page

_FORM_BYTES = 16 * 1024


def sign_in(request: Request, credentials: Credentials) -> ASGIApp | None:
    """The form that stands in for any page, and is posted back to that page's address."""
    if not wants_page(request):
        return None
    if request.method != "POST":
        return page(request, "sign_in.html", 401, CHALLENGE, refused=False)

    async def check(request: Request) -> Response:
        try:
            form = parse_qs((await read_bytes(request, _FORM_BYTES)).decode("latin-1"))
        except HTTPException:
            form = {}
        if not credentials.is_token(form.get("token", [""])[0]):
            return page(request, "sign_in.html", 401, CHALLENGE, refused=True)
        back = address(request, quote(request.scope["path"])) + link(request).rstrip("?")
        response = RedirectResponse(back, 303)
        credentials.open_session(request, response)
        return response

    return request_response(check)
