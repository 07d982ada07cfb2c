"""The dashboard's routes, with the list of runs and the inbox."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from runtime_support.store import STATUSES

from .actions import act
from .pages import link, page, paged
from .questions import OpenQuestion
from .routes import Route
from .run_page import RunPageQuery, frame, run_page
from .schemas import Fields, Offset, RunFilter
from .service import RunService

_RUNS_A_PAGE = 50
_WORKFLOWS_SHOWN = 8
_WAITING_A_PAGE = 20
_QUESTIONS_A_RUN = 5


class InboxQuery(Fields):
    offset: Offset = 0


def _runs_page(service: RunService, request: Request, query: RunFilter) -> Response:
    store, only = service.store, query.filter()
    totals = store.aggregate_metrics(**only)
    counts = store.counts_by_status(**only | {"status": None}) if query.status else totals.by_status
    everything = store.aggregate_metrics() if any(only.values()) else totals
    runs = store.list_previews(limit=_RUNS_A_PAGE, offset=query.offset, **only)
    busiest = sorted(totals.by_program.items(), key=lambda item: -item[1]["runs"])
    return page(
        request,
        "runs.html",
        **frame(service),
        live=True,
        query=query,
        totals=totals,
        everything=everything,
        workflows=busiest[:_WORKFLOWS_SHOWN],
        counts={each: counts.get(each, 0) for each in STATUSES},
        runs=paged(request, "offset", query.offset, runs, _RUNS_A_PAGE, totals.total_runs),
        narrowed=partial(link, request, offset=None),
    )


def _inbox_page(service: RunService, request: Request, query: InboxQuery) -> Response:
    """The oldest run comes first, so a new one does not move what a person is about to press."""
    store = service.store
    total = store.counts_by_status().get("waiting", 0)
    left = max(total - query.offset, 0)
    size = min(left, _WAITING_A_PAGE)
    waiting = []
    for run in reversed(store.list_previews(limit=size, offset=left - size, status="waiting")):
        asked = store.questions(run.id)[:_QUESTIONS_A_RUN]
        waiting.append((run, [OpenQuestion(request, run.id, each) for each in asked]))
    runs = paged(request, "offset", query.offset, waiting, _WAITING_A_PAGE, total)
    return page(request, "inbox.html", **frame(service), live=True, runs=runs)


PAGES = [
    Route("GET", "/", _runs_page, query=RunFilter),
    Route("GET", "/ui", _runs_page, query=RunFilter),
    Route("GET", "/ui/inbox", _inbox_page, query=InboxQuery),
    Route("GET", "/ui/runs/{run_id}", run_page, query=RunPageQuery),
    Route("POST", "/ui/runs/{run_id}", act, is_form=True),
]
