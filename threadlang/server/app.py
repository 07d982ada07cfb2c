"""The ASGI application: its routes, and the status of each kind of error."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from runtime_support import StoreError, WorkflowError
from runtime_support.store import QueueFull, RunBusy, RunMismatch, RunNotFound, WrongState

from ..source import DiagnosticError
from .api import ROUTES
from .dashboard import PAGES
from .guard import Credentials, Guard
from .messages import error_response
from .pages import error_page, wants_page
from .routes import to_starlette
from .service import RunService
from .sign_in import sign_in

_STATUSES: dict[type[Exception], int] = {
    RunNotFound: 404,
    RunBusy: 409,
    RunMismatch: 409,
    WrongState: 409,
    QueueFull: 429,
    StoreError: 503,
    WorkflowError: 400,
    DiagnosticError: 400,
}
"""The first that fits applies."""
_MESSAGE_CHARS = 20_000


def create_app(service: RunService, token: str | None) -> ASGIApp:
    app = Starlette(
        routes=to_starlette([*ROUTES, *PAGES], service),
        exception_handlers=dict.fromkeys([*_STATUSES, HTTPException, Exception], _explain),
    )
    app.router.redirect_slashes = False
    return Guard(app, None if token is None else Credentials(token), sign_in)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        message = "the server failed; its log has the cause" if status == 500 else str(error)
        headers = {"Retry-After": "1"} if status in (429, 503) else None
    if wants_page(request):
        return error_page(request, status, message, headers)
    return error_response(status, message[:_MESSAGE_CHARS], headers)
