"""The ASGI application: its routes, and the status of each kind of error."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from runtime_support import StoreError, WorkflowError
from runtime_support.store import QueueFull, RunBusy, RunMismatch, RunNotFound, WrongState

from ..source import DiagnosticError
from .api import ROUTES
from .dashboard import PAGES
from .guard import Guard, is_page
from .messages import error_response
from .pages import page, wants_page
from .routes import to_starlette
from .service import RunService
from .sessions import Credentials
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


def create_app(service: RunService, token: str | None, root_path: str = "") -> ASGIApp:
    app = Starlette(
        routes=to_starlette([*ROUTES, *PAGES], service),
        exception_handlers=dict.fromkeys([*_STATUSES, HTTPException, Exception], _explain),
    )
    app.router.redirect_slashes = False
    return _under(root_path, Guard(app, None if token is None else Credentials(token), sign_in))


def _under(root_path: str, app: ASGIApp) -> ASGIApp:
    """Serve an app whose addresses a proxy puts under a prefix.

    A request that still has the prefix works too, unless that is also the start of a route.
    """
    starts = {route.path.split("/")[1] for route in (*ROUTES, *PAGES)}
    may_be_kept = root_path and root_path.split("/")[1] not in starts

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if may_be_kept and f"{path}/".startswith(f"{root_path}/"):
            path = path.removeprefix(root_path) or "/"
        if is_page(path) and scope["raw_path"].endswith(b"/"):  # Not a `%2F` of a run's id.
            path = path[:-1] or "/"
        await app({**scope, "path": path, "app_root_path": root_path}, receive, send)

    return serve


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        message = "the server failed; its log has the cause" if status == 500 else str(error)
        headers = {"Retry-After": "1"} if status in (429, 503) else None
    if wants_page(request):
        return page(request, "error.html", status, headers, status=status, message=message)
    return error_response(status, message[:_MESSAGE_CHARS], headers)
