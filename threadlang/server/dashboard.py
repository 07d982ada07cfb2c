"""The read-only pages. Each is one response: its policy allows only its own style and script."""

import base64
import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from urllib.parse import parse_qs, quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import request_response
from starlette.types import ASGIApp

from runtime_support.store import STATUSES, Timeline

from . import display
from .guard import CHALLENGE, Credentials
from .messages import read_bytes
from .routes import Route
from .schemas import Fields, Offset, RunFilter
from .service import RunService
from .settings import TOKEN_VARIABLE

_RUNS_A_PAGE = 50
_ROWS_A_PAGE = 300
_WORKFLOWS_SHOWN = 8
_FORM_BYTES = 16 * 1024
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
    known = {**request.query_params, **changes}
    return "?" + urlencode({name: value for name, value in known.items() if value})


@dataclass
class Slice:
    """One page of a list, with the links to its neighbours."""

    items: Sequence[object]
    start: int
    total: int
    before: str | None
    after: str | None


def _paged(
    request: Request, name: str, start: int, items: Sequence[object], size: int, total: int
) -> Slice:
    before = _link(request, **{name: max(0, min(start, total) - size)}) if start else None
    after = _link(request, **{name: start + size}) if start + size < total else None
    return Slice(items, start, total, before, after)


def _cut(request: Request, name: str, start: int, items: Sequence[object]) -> Slice:
    shown = items[start : start + _ROWS_A_PAGE]
    return _paged(request, name, start, shown, _ROWS_A_PAGE, len(items))


def _answer_command(request: Request, run_id: str, site: str, approved: bool) -> str:
    url = f"{request.base_url}runs/{quote(run_id, safe='')}/approve"
    body = json.dumps({"site": site, "approved": approved})
    command = shlex.join(["curl", url, "-H", "Content-Type: application/json", "-d", body])
    token = f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"'
    return command + token if request.state.needs_token else command


class RunPageQuery(Fields):
    calls: Offset = 0
    events: Offset = 0


def _runs_page(service: RunService, request: Request, query: RunFilter) -> Response:
    status, workflow, offset = query.status, query.workflow, query.offset
    totals = service.store.aggregate_metrics()
    counts = service.store.counts_by_status(workflow=workflow)
    matching = counts.get(status, 0) if status else sum(counts.values())
    runs = service.store.list_runs(
        limit=_RUNS_A_PAGE, offset=offset, status=status, workflow=workflow
    )
    busiest = sorted(totals.by_program.items(), key=lambda item: -item[1]["runs"])
    return _page(
        "runs.html",
        live=any(totals.by_status.get(each) for each in _LIVE),
        dry=service.catalog.dry,
        totals=totals,
        workflows=busiest[:_WORKFLOWS_SHOWN],
        counts={each: counts.get(each, 0) for each in STATUSES},
        status=status,
        workflow=workflow,
        runs=_paged(request, "offset", offset, runs, _RUNS_A_PAGE, matching),
        narrowed=partial(_link, request, offset=None),
    )


def _run_page(service: RunService, request: Request, run_id: str, query: RunPageQuery) -> Response:
    run = service.require(run_id)
    timeline = service.store.timeline(run.id) or Timeline()
    return _page(
        "run.html",
        live=run.status in _LIVE,
        dry=service.catalog.dry,
        run=run,
        timeline=timeline,
        bars=_cut(request, "calls", query.calls, timeline.bars),
        events=_cut(request, "events", query.events, service.store.load_events(run.id)),
        answer_command=partial(_answer_command, request, run.id),
    )


PAGES = [
    Route("GET", "/", _runs_page, query=RunFilter),
    Route("GET", "/ui", _runs_page, query=RunFilter),
    Route("GET", "/ui/runs/{run_id}", _run_page, query=RunPageQuery),
]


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
            form = parse_qs((await read_bytes(request, _FORM_BYTES)).decode("latin-1"))
        except HTTPException:
            form = {}
        if not credentials.is_token(form.get("token", [""])[0]):
            return _page("sign_in.html", 401, CHALLENGE, refused=True)
        address = quote(request.scope["path"]) + _link(request).rstrip("?")
        response = RedirectResponse(address, 303)
        credentials.open_session(request, response)
        return response

    return request_response(check)
