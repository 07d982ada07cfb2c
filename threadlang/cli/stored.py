"""`threadlang runs` and `show`."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

from runtime_support import show as as_text
from runtime_support import show_cost
from runtime_support.store import (
    STATUSES,
    ApprovalRecord,
    Bar,
    Filter,
    RunPreview,
    RunRecord,
    RunStore,
    Timeline,
    check_filter,
)

from ..terminal import as_json, moment, note, printable, shortened, table, write_result
from .commands import Argument, Option, UsageError, as_bad_usage

RunId = Annotated[str, Argument(metavar="RUN_ID", help="The run.")]
StorePath = Annotated[str, Option(metavar="PATH", help="The store.")]
AsJSON = Annotated[bool, Option("--json", help="Print JSON.")]

_BAR_WIDTH = 24


def runs(
    store: StorePath,
    status: Annotated[str | None, Option(help="Only this status.", choices=STATUSES)] = None,
    workflow: Annotated[str | None, Option(metavar="NAME", help="Only this workflow's.")] = None,
    search: Annotated[
        str | None, Option(metavar="WORDS", help="Words in a run's values, or the start of its id.")
    ] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="From this day or time.")] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="Up to and with this one.")] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="The most runs to list.")] = 100,
    offset: Annotated[int, Option(metavar="N", min=0, help="How many runs to skip.")] = 0,
    in_json: AsJSON = False,
) -> None:
    """List stored runs, newest first."""
    only = Filter(status=status, workflow=workflow, search=search, since=since, until=until)
    with as_bad_usage(ValueError):
        check_filter(only)
    with open_store(store) as stored:
        found = stored.list_previews(limit=limit + 1, offset=offset, **only)
        if in_json:
            whole = stored.iter_runs(limit=limit, offset=offset, **only)
            write_result(as_json([run.to_dict() for run in whole]))
        elif found:
            heading = "RUN", "WORKFLOW", "STATUS", "CREATED", "INPUT", "RESULT"
            write_result("\n".join(table([heading, *map(_cells, found[:limit])])))
        else:
            note("no runs")
    if len(found) > limit:
        note(f"there are more: add --offset {offset + limit}, or a higher --limit")


def show(run_id: RunId, store: StorePath, in_json: AsJSON = False) -> None:
    """Print a stored run, with a timeline of its calls."""
    with open_store(store) as stored:
        run, timeline = stored.get_run(run_id), stored.timeline(run_id)
        if run is None or timeline is None:
            raise UsageError(f"{store} has no run {run_id!r}")
        approvals = stored.load_approvals(run_id)
        if in_json:
            details = {
                "step_outputs": stored.load_step_outputs(run_id),
                "approvals": [asdict(each) for each in approvals],
                "metrics": run.metrics.to_dict(),
                "timeline": timeline.to_dict(),
                "trace": [asdict(event) for event in stored.load_events(run_id)],
            }
            write_result(as_json(run.to_dict() | details))
            return
    metrics = run.metrics
    tokens = "" if metrics.total_tokens is None else f", {metrics.total_tokens:,} tokens"
    facts = [
        ("run", run.id),
        ("workflow", run.program_name),
        ("status", _status(run)),
        ("created", moment(run.created_at or "")),
        ("calls", f"{metrics.model_calls} model, {metrics.tool_calls} tool{tokens}"),
    ]
    if metrics.cost_usd_by_step:
        facts.append(("cost", show_cost(metrics.cost_usd)))
    facts += [("input", f"{name} = {_brief(value, 200)}") for name, value in run.inputs.items()]
    for each in approvals:
        facts += _question_facts(each)
    timeline.add_answers(run, {each.site: each for each in approvals if each.answered_at})
    lines = [*table(facts), *_drawn(timeline)]
    if run.status == "completed":
        lines += ["", "output", printable(as_text(run.output))]
    elif run.error:
        lines += ["", "error", printable(run.error)]
    write_result("\n".join(lines))


def open_store(path: str) -> RunStore:
    if not os.path.exists(path):
        raise UsageError(f"there is no store at {path}")
    return RunStore(path, create=False)


def _question_facts(asked: ApprovalRecord) -> Iterator[tuple[str, str]]:
    if asked.is_approval:
        kind, verdict = "approval", "approved" if asked.approved else "rejected"
    else:
        kind, verdict = "question", "answered"
    state = f"{verdict} {moment(asked.answered_at)}" if asked.answered_at else "waits"
    yield kind, f"{asked.site} {state}: {asked.question}"
    if asked.is_approval:
        return
    if asked.answered_at:
        yield "answer", _brief(asked.value, 200)
    else:
        yield from ((key, as_text(part)) for key, part in asked.details.items() if part is not None)


def _status(run: RunRecord | RunPreview) -> str:
    status = f"{run.status} (owner died)" if run.abandoned else run.status
    if status == "waiting" and not run.waiting:
        status = "waiting (to be resumed)"
    return f"{status} (dry)" if run.dry else status


def _cells(run: RunPreview) -> tuple[str, ...]:
    outcome = run.error or ", ".join(run.waiting) or run.output
    facts = run.id, run.program_name, _status(run), moment(run.created_at or "")
    return *facts, _brief(run.input, 30), _brief(outcome, 60)


def _brief(value: object, width: int) -> str:
    return shortened(as_text(value), width)


def _drawn(timeline: Timeline) -> Iterator[str]:
    def cells(bar: Bar) -> list[str]:
        scale = _BAR_WIDTH / (timeline.duration_ms or 1)
        start = min(int(bar.start_ms * scale), _BAR_WIDTH - 1)
        length = max(1, int(bar.end_ms * scale) - start)
        state = f"{bar.state}: {_brief(bar.detail, 80)}" if bar.detail else bar.state
        drawing = ("." * start + "#" * length).ljust(_BAR_WIDTH, ".")
        took = f"{bar.end_ms - bar.start_ms:,.1f} ms"
        return [bar.site, f"{bar.kind} {bar.name}", drawing, took, state]

    attempt = 0
    for bar, line in zip(timeline.bars, table([*map(cells, timeline.bars)]), strict=True):
        if bar.attempt != attempt:
            attempt = bar.attempt
            yield from ("", f"attempt {attempt}, {moment(timeline.attempts[attempt - 1])}")
        yield f"  {line}"
