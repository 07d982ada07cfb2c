"""Reading a run's open questions and answering them. Neither needs a worker to be up."""

from contextlib import suppress
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowHandle
from temporalio.common import RawValue

from ..core.answers import choose_site, fitted_answer, require_same
from ..core.calls import Question
from ..core.site import Site
from ..errors import WrongAnswer
from ..trace import is_approval
from . import payloads
from .history import read_start
from .server import TemporalError, describe_running, translate_errors

ANSWER = "threadlang.answer"
"""The signal, whose one argument is `{"site": ..., "value": ...}`, or has `approved` for a bool."""
MEMO_PREFIX = "threadlang.question "


def as_memo(question: Question) -> object:
    """A question as a run's memo holds it: its text alone, unless it has details."""
    return (
        {"question": question.question, **question.details}
        if question.details
        else question.question
    )


def _from_memo(site: str, run_id: str, held: RawValue) -> Question:
    found = payloads.unpack(held)
    members = {"question": found} if isinstance(found, str) else found
    return Question(
        **members,
        step=Site(site).step,
        site=site,
        run_id=run_id,
        is_approval=is_approval(members),
    )


async def questions_in(described: WorkflowExecutionDescription) -> dict[str, Question]:
    """The questions in a run's memo, by site."""
    found = {}
    for key in sorted(described.raw_info.memo.fields):
        if key.startswith(MEMO_PREFIX):
            held, site = (
                await described.memo_value(key, type_hint=RawValue),
                key.removeprefix(MEMO_PREFIX),
            )
            if payloads.size(held):  # Under a codec, a removed key stays, as null.
                found[site] = _from_memo(site, described.id, held)
    return found


async def open_questions(client: Client, run_id: str) -> dict[str, Question]:
    """The whole question at each site where the run waits."""
    with translate_errors(client, run_id):
        described = await client.get_workflow_handle(run_id).describe()
    return {} if described.close_time else await questions_in(described)


async def questions(client: Client, run_id: str) -> dict[str, str]:
    """The text of the question at each site where the run waits."""
    return {site: each.question for site, each in (await open_questions(client, run_id)).items()}


async def answer(client: Client, run_id: str, approved: object, *, site: str | None = None) -> str:
    """Answer the question at `site`, and give the site. A run's first question needs none.

    `approved` is a yes or a no, or the value for an `ask`. A misfit is a `WrongAnswer`.
    The first answer counts. Repeating it changes nothing, and contradicting it is an error.
    """
    with translate_errors(client, run_id):
        described = await describe_running(client.get_workflow_handle(run_id))
        handle = client.get_workflow_handle(run_id, run_id=described.run_id)
        waiting = await questions_in(described)
        shown, given = await _read_answers(client, handle)
        restarted = site is None and "earlier" in (await read_start(client, handle)).request
        site = choose_site(
            run_id,
            site,
            waiting={at: each.question for at, each in waiting.items() if at not in given},
            answered=given,
            asked_before=lambda: restarted or len(shown) > 1,
            error=TemporalError,
        )
        question = waiting.get(site) or await _decoded(client, run_id, site, shown[site])
        value = fitted_answer(site, question.details, approved)
        if site not in given:
            payloads.pack(value, "the answer")  # It refuses one that is too large.
            key = "approved" if question.is_approval else "value"
            await handle.signal(ANSWER, {"site": site, key: value})
            # An earlier answer may have been on its way, or held back by an open workflow task.
            _, given = await _read_answers(client, handle, awaited=site)
    if site not in given:
        raise TemporalError(f"run {run_id} has ended")
    require_same(run_id, site, given[site], value, TemporalError)
    return site


async def answered_questions(
    client: Client, handle: WorkflowHandle[Any, Any]
) -> dict[str, tuple[object, object]]:
    """By site, each answered question of one execution, as in its memo, and the answer."""
    shown, given = await _read_answers(client, handle)
    return {
        site: (as_memo(await _decoded(client, handle.id, site, shown[site])), value)
        for site, value in given.items()
    }


async def _decoded(client: Client, run_id: str, site: str, held: Payload) -> Question:
    return _from_memo(site, run_id, (await client.data_converter.decode([held], [RawValue]))[0])


async def _read_answers(
    client: Client, handle: WorkflowHandle[Any, Any], awaited: str | None = None
) -> tuple[dict[str, Payload], dict[str, Any]]:
    """By site, all questions so far, and the answers that count, acted on or not.

    With `awaited`, it waits until that site has one or the run ends.
    """
    shown: dict[str, Payload] = {}
    given: dict[str, Any] = {}
    async for event in handle.fetch_history_events(wait_new_event=awaited is not None):
        memo = event.workflow_properties_modified_event_attributes.upserted_memo.fields
        for key, held in memo.items():
            shown.setdefault(key.removeprefix(MEMO_PREFIX), held)
        signal = event.workflow_execution_signaled_event_attributes
        if signal.signal_name == ANSWER:
            found = as_answer(await client.data_converter.decode(signal.input.payloads))
            if found and (site := found[0]) in shown and site not in given:
                question = await _decoded(client, handle.id, site, shown[site])
                with suppress(WrongAnswer):
                    given[site] = fitted_answer(site, question.details, found[1])
                if awaited in given:
                    break
    return shown, given


def as_answer(arguments: object) -> tuple[str, object] | None:
    """The site and the value in a signal's arguments, unless they are malformed."""
    match arguments:
        case [{"site": str(site), "approved": bool(value)} | {"site": str(site), "value": value}]:
            return site, value
    return None
