"""The page of one run."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response

from runtime_support import RunRecord
from runtime_support.store import Entry, Site, Timeline

from .display import answered_by
from .drawing import draw
from .pages import Slice, page, paged
from .questions import Draft, OpenQuestion, key_of
from .schemas import Fields, Offset
from .service import RunService

_ROWS_A_PAGE = 300
_NOTES_SHOWN = 50
_QUESTIONS_SHOWN = 50


class RunPageQuery(Fields):
    calls: Offset = 0
    events: Offset = 0
    event: Offset = 0
    """The number of an entry of the trace, to be shown open."""


@dataclass
class StepRow:
    """The model calls of a step, in all its passes."""

    cost: float | None
    calls: int = 0
    tokens: int = 0
    models: dict[str, None] = field(default_factory=dict)


def frame(service: RunService) -> dict[str, object]:
    """What the top of every page says of the server."""
    waiting = service.store.counts_by_status().get("waiting", 0)
    return {"dry": service.catalog.dry, "read_only": service.read_only_ui, "inbox": waiting}


def version_of(run: RunRecord) -> str | None:
    """What changes when a run stops or goes on, so that an old page cannot steer it."""
    return "going" if run.status in ("pending", "running") and not run.abandoned else run.updated_at


def run_page(
    service: RunService,
    request: Request,
    run_id: str,
    query: RunPageQuery,
    code: int = 200,
    notice: str | None = None,
    draft: Draft | None = None,
) -> Response:
    """`notice` and `draft` are for a form that comes back."""
    run = service.require(run_id)
    timeline = service.store.timeline(run.id) or Timeline()
    answers = {each.site: each for each in service.store.load_approvals(run.id) if each.answered_at}
    timeline.add_answers(run, answers)
    entries = timeline.entries
    place = next((at for at, each in enumerate(entries) if each.number == query.event), None)
    first = query.events if place is None else place - place % _ROWS_A_PAGE
    failures = _of_phase(entries, "error")
    questions = [
        OpenQuestion(
            request, run.id, asked, draft if draft and draft.key == key_of(asked) else None
        )
        for asked in service.store.questions(run.id)[:_QUESTIONS_SHOWN]
    ]
    return page(
        request,
        "run.html",
        code,
        **frame(service),
        notice=notice,
        live=run.status != "completed",
        run=run,
        timeline=timeline,
        drawing=draw(run, timeline, service.catalog.modules.get(run.program_name)),
        steps=_step_rows(run, timeline),
        failure=failures[-1] if failures else None,
        caught=_notes(entries, "catch"),
        attached=_notes(entries, "attach"),
        answers=answers,
        bars=_cut(request, "calls", query.calls, timeline.bars),
        events=_cut(request, "events", first, entries),
        opened=query.event,
        questions=questions,
        version=version_of(run),
    )


def _cut(request: Request, name: str, start: int, items: Sequence[object]) -> Slice:
    shown = items[start : start + _ROWS_A_PAGE]
    return paged(request, name, start, shown, _ROWS_A_PAGE, len(items))


def _of_phase(entries: Sequence[Entry], phase: str) -> list[Entry]:
    return [entry for entry in entries if entry.event.phase == phase]


def _notes(entries: Sequence[Entry], phase: str) -> Slice:
    """The first few entries of a kind, one for each site, though each attempt repeats them."""
    found = [*{entry.site: entry for entry in _of_phase(entries, phase)}.values()]
    return Slice(found[:_NOTES_SHOWN], 0, len(found), None, None)


def _step_rows(run: RunRecord, timeline: Timeline) -> dict[str, StepRow]:
    rows: dict[str, StepRow] = {}
    for bar in timeline.bars:
        if bar.kind == "model" and bar.state != "replayed":
            name, usage = Site(bar.site).without_passes, bar.usage or {}
            row = rows.setdefault(name, StepRow(run.metrics.cost_usd_by_step.get(name)))
            row.calls += 1
            row.tokens += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
            if bar.state in ("done", "rejected"):
                row.models[answered_by(bar)] = None
    return rows
