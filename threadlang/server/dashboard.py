"""The read-only pages. Each is one response: its policy allows only its own style and script."""

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Generic, TypeVar
from urllib.parse import parse_qs, quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route, request_response
from starlette.types import ASGIApp

from runtime_support.store import STATUSES, Timeline

from . import display
from .guard import CHALLENGE, Credentials
from .plane import Plane
from .wire import number, read_body, run_filter

T = TypeVar("T")

_RUNS_A_PAGE = 50
_ROWS_A_PAGE = 300
_WORKFLOWS_SHOWN = 8
_FORM_BYTES = 16 * 1024
_PARAMETERS = ("status", "workflow", "offset", "calls", "events")
_LIVE = ("pending", "running", "waiting")

_STYLE, _SCRIPT = (
    (files(__package__) / "static" / name).read_text("utf-8") for name in ("style.css", "live.js")
)


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {each.__name__: each for each in display.FILTERS}
_templates.filters["segment"] = partial(quote, safe="")
_templates.globals |= {"style": Markup(_STYLE), "script": Markup(_SCRIPT), "live": False}


def _page(
    template: str, code: int = 200, headers: Mapping[str, str] | None = None, /, **values: object
) -> Response:
    html = _templates.get_template(template).render(values).encode("utf-8", "backslashreplace")
    return Response(
        html, code, {**(headers or {}), "Content-Security-Policy": _POLICY}, "text/html"
    )


def _link(request: Request, **changes: object) -> str:
    """This page with some of its query changed."""
    known = {name: request.query_params.get(name) for name in _PARAMETERS} | changes
    return "?" + urlencode({name: value for name, value in known.items() if value})


@dataclass
class Slice(Generic[T]):
    """One page of a list, with the links to its neighbours."""

    items: Sequence[T]
    start: int
    total: int
    before: str | None
    after: str | None


def _paged(request: Request, name: str, items: Sequence[T], size: int, total: int) -> Slice[T]:
    start = number(request, name, 0, 0)
    before = _link(request, **{name: max(0, min(start, total) - size)}) if start else None
    after = _link(request, **{name: start + size}) if start + size < total else None
    return Slice(items, start, total, before, after)


def _cut(request: Request, name: str, items: Sequence[T]) -> Slice[T]:
    start = number(request, name, 0, 0)
    return _paged(request, name, items[start : start + _ROWS_A_PAGE], _ROWS_A_PAGE, len(items))


class Dashboard:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self._store = plane.store

    def routes(self) -> list[Route]:
        pages = {"/": self._runs, "/ui": self._runs, "/ui/runs/{run_id:path}": self._run}
        return [Route(path, partial(self._render, page)) for path, page in pages.items()]

    async def _render(self, page: Callable[[Request], Response], request: Request) -> Response:
        return await self._plane.storage.on_thread(lambda: page(request))

    def _runs(self, request: Request) -> Response:
        status, workflow = run_filter(request)
        offset = number(request, "offset", 0, 0)
        totals = self._store.aggregate_metrics()
        counts = self._store.counts_by_status(workflow=workflow)
        matching = counts.get(status, 0) if status else sum(counts.values())
        runs = self._store.list_runs(
            limit=_RUNS_A_PAGE, offset=offset, status=status, workflow=workflow
        )
        busiest = sorted(totals.by_program.items(), key=lambda item: -item[1]["runs"])
        return _page(
            "runs.html",
            live=any(totals.by_status.get(each) for each in _LIVE),
            dry=self._plane.catalog.dry,
            totals=totals,
            workflows=busiest[:_WORKFLOWS_SHOWN],
            counts={each: counts.get(each, 0) for each in STATUSES},
            status=status,
            workflow=workflow,
            runs=_paged(request, "offset", runs, _RUNS_A_PAGE, matching),
            narrowed=partial(_link, request, offset=None),
        )

    def _run(self, request: Request) -> Response:
        run = self._plane.require(request.path_params["run_id"])
        timeline = self._store.timeline(run.id) or Timeline()
        return _page(
            "run.html",
            live=run.status in _LIVE,
            dry=self._plane.catalog.dry,
            run=run,
            timeline=timeline,
            bars=_cut(request, "calls", timeline.bars),
            events=_cut(request, "events", self._store.load_events(run.id)),
        )


def wants_page(request: Request) -> bool:
    """Whether a browser is asking for a page of the dashboard."""
    path = request.scope["path"]
    is_page = path in ("/", "/ui") or path.startswith("/ui/")
    return is_page and "text/html" in request.headers.get("accept", "")


def error_page(status: int, message: str, headers: Mapping[str, str] | None) -> Response:
    return _page("error.html", status, headers, status=status, message=message)


def sign_in(request: Request, credentials: Credentials) -> ASGIApp | None:
    """The form that stands in for any page, and is posted back to that page's address."""
    if not wants_page(request):
        return None
    if request.method != "POST":
        return _page("sign_in.html", 401, CHALLENGE, refused=False)

    async def check(request: Request) -> Response:
        try:
            form = parse_qs((await read_body(request, _FORM_BYTES)).decode("latin-1"))
        except HTTPException:
            form = {}
        if not credentials.is_token(form.get("token", [""])[0]):
            return _page("sign_in.html", 401, CHALLENGE, refused=True)
        address = quote(request.scope["path"]) + _link(request).rstrip("?")
        response = RedirectResponse(address, 303)
        credentials.open_session(request, response)
        return response

    return request_response(check)
