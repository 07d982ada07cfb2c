"""The pages that list runs and show one."""

import json
import shlex
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from runtime_support.store import STATUSES, Timeline

from .pages import Slice, link, page, paged
from .routes import Route
from .schemas import Fields, Offset, RunFilter
from .service import RunService
from .settings import TOKEN_VARIABLE

_RUNS_A_PAGE = 50
_ROWS_A_PAGE = 300
_WORKFLOWS_SHOWN = 8
_LIVE = ("pending", "running", "waiting")


def _cut(request: Request, name: str, start: int, items: Sequence[object]) -> Slice:
    shown = items[start : start + _ROWS_A_PAGE]
    return paged(request, name, start, shown, _ROWS_A_PAGE, len(items))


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
    return page(
        request,
        "runs.html",
        live=any(totals.by_status.get(each) for each in _LIVE),
        dry=service.catalog.dry,
        totals=totals,
        workflows=busiest[:_WORKFLOWS_SHOWN],
        counts={each: counts.get(each, 0) for each in STATUSES},
        status=status,
        workflow=workflow,
        runs=paged(request, "offset", offset, runs, _RUNS_A_PAGE, matching),
        narrowed=partial(link, request, offset=None),
    )


def _run_page(service: RunService, request: Request, run_id: str, query: RunPageQuery) -> Response:
    run = service.require(run_id)
    timeline = service.store.timeline(run.id) or Timeline()
    return page(
        request,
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
