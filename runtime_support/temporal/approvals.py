"""Reading a run's open questions and answering them. Neither needs a worker to be up."""

from functools import partial
from typing import Any

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowHandle
from temporalio.common import RawValue

from ..core.answers import choose_site
from . import payloads
from .history import read_start
from .server import TemporalError, describe_running, translate_errors

ANSWER = "threadlang.answer"
"""The signal, whose one argument is `{"site": ..., "approved": ...}`."""
MEMO_PREFIX = "threadlang.question "


async def open_questions(described: WorkflowExecutionDescription) -> dict[str, str]:
    """The questions in a run's memo, by site."""
    found = {}
    for key in sorted(described.raw_info.memo.fields):
        if key.startswith(MEMO_PREFIX):
            question = await described.memo_value(key, type_hint=RawValue)
            if payloads.size(question):  # Under a codec, a removed key stays, as null.
                found[key.removeprefix(MEMO_PREFIX)] = payloads.unpack(question)
    return found


async def questions(client: Client, run_id: str) -> dict[str, str]:
    """The question at each site where the run waits."""
    with translate_errors(client, run_id):
        described = await client.get_workflow_handle(run_id).describe()
    return {} if described.close_time else await open_questions(described)


async def answer(client: Client, run_id: str, approved: bool, *, site: str | None = None) -> str:
    """Answer the question at `site`, and give the site. A run's first question needs none.

    The first answer counts. Repeating it changes nothing, and contradicting it is an error.
    """
    with translate_errors(client, run_id):
        described = await describe_running(client.get_workflow_handle(run_id))
        handle = client.get_workflow_handle(run_id, run_id=described.run_id)
        questions = await open_questions(described)
        shown, given = await _read_answers(client, handle)
        restarted = site is None and "earlier" in (await read_start(client, handle)).request
        choose = partial(
            choose_site,
            run_id,
            approved=approved,
            waiting={each: text for each, text in questions.items() if each not in given},
            asked_before=lambda: restarted or len(shown) > 1,
            error=TemporalError,
        )
        site = choose(site, answered=given)
        if site not in given:
            await handle.signal(ANSWER, {"site": site, "approved": approved})
            # An earlier answer may have been on its way, or held back by an open workflow task.
            _, given = await _read_answers(client, handle, awaited=site)
    if site not in given:
        raise TemporalError(f"run {run_id} has ended")
    return choose(site, answered=given)


async def _read_answers(
    client: Client, handle: WorkflowHandle[Any, Any], awaited: str | None = None
) -> tuple[set[str], dict[str, bool]]:
    """The memo keys of all questions so far, and the answers that count, acted on or not.

    With `awaited`, it waits until that site has one or the run ends.
    """
    shown: set[str] = set()
    given: dict[str, bool] = {}
    async for event in handle.fetch_history_events(wait_new_event=awaited is not None):
        shown.update(event.workflow_properties_modified_event_attributes.upserted_memo.fields)
        signal = event.workflow_execution_signaled_event_attributes
        if signal.signal_name == ANSWER:
            found = as_answer(await client.data_converter.decode(signal.input.payloads))
            if found and MEMO_PREFIX + found[0] in shown:
                given.setdefault(*found)
                if awaited in given:
                    break
    return shown, given


def as_answer(arguments: object) -> tuple[str, bool] | None:
    """The site and the verdict in a signal's arguments, unless they are malformed."""
    match arguments:
        case [{"site": str(site), "approved": bool(approved)}]:
            return site, approved
    return None
