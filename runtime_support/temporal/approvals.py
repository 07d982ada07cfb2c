"""Reading a run's open questions and answering them. Neither needs a worker to be up."""

from typing import Any

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowHandle
from temporalio.common import RawValue

from . import wire
from .server import TemporalError, explained, running

ANSWER = "threadlang.answer"
"""The signal, whose one argument is `{"site": ..., "approved": ...}`."""
MEMO_PREFIX = "threadlang.question "

_SITES_NAMED = 20


async def asked(described: WorkflowExecutionDescription) -> dict[str, str]:
    """The questions in a run's memo, by site."""
    found = {}
    for key in sorted(described.raw_info.memo.fields):
        if key.startswith(MEMO_PREFIX):
            question = await described.memo_value(key, type_hint=RawValue)
            if wire.size(question):  # Under a codec, a removed key stays, as null.
                found[key.removeprefix(MEMO_PREFIX)] = wire.unpack(question)
    return found


async def questions(client: Client, run_id: str) -> dict[str, str]:
    """The question at each site where the run waits."""
    with explained(client, run_id):
        described = await client.get_workflow_handle(run_id).describe()
    return {} if described.close_time else await asked(described)


async def answer(client: Client, run_id: str, approved: bool, *, site: str | None = None) -> str:
    """Answer the question at `site`, or the only open one, and give its site.

    The first answer counts. Repeating it changes nothing, and contradicting it is an error.
    """
    with explained(client, run_id):
        described = await running(client.get_workflow_handle(run_id))
        handle = client.get_workflow_handle(run_id, run_id=described.run_id)
        given = await _answers(client, handle)
        if site is None or site not in given:
            site = _chosen(run_id, site, [s for s in await asked(described) if s not in given])
            await handle.signal(ANSWER, {"site": site, "approved": approved})
            # An earlier answer may have been on its way, or held back by an open workflow task.
            given = await _answers(client, handle, awaited=site)
    if site not in given:
        raise TemporalError(f"run {run_id} has ended")
    if given[site] != approved:
        verdict = "approved" if given[site] else "rejected"
        raise TemporalError(f"{site} of run {run_id} was {verdict} already")
    return site


def _chosen(run_id: str, site: str | None, sites: list[str]) -> str:
    listed = ", ".join(sites[:_SITES_NAMED]) + (", ..." if len(sites) > _SITES_NAMED else "")
    if not sites:
        raise TemporalError(f"run {run_id} waits for no approval")
    if site is None and len(sites) > 1:
        raise TemporalError(f"run {run_id} waits at {len(sites)} sites; name one of: {listed}")
    if site is not None and site not in sites:
        raise TemporalError(f"run {run_id} does not wait at {site!r}, but at: {listed}")
    return site or sites[0]


async def _answers(
    client: Client, handle: WorkflowHandle[Any, Any], awaited: str | None = None
) -> dict[str, bool]:
    """The answers that count, whether or not a worker has acted on them yet.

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
    return given


def as_answer(arguments: object) -> tuple[str, bool] | None:
    """The site and the verdict in a signal's arguments, unless they are malformed."""
    match arguments:
        case [{"site": str(site), "approved": bool(approved)}]:
            return site, approved
    return None
