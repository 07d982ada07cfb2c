"""Reading what one execution of a run did, from its history on the server.

A run id that failed can be started again. Each start is an execution, with a history of its own.
A later execution names the earlier ones in its request, and a worker answers its calls from their
histories, so that the run comes to the same questions and writes, and repeats none that finished.
"""

import asyncio
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from temporalio import activity
from temporalio.api.common.v1 import Payloads
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from ..errors import ContractError
from . import payloads

_CACHE_SECONDS = 60

Call = Mapping[str, Any]
"""What an activity is sent: a request under `model` or `tool`."""
Replies = dict[str, dict[bytes, RawValue]]
"""By site, the reply to each call's digest."""


@dataclass
class Start:
    """How an execution was started."""

    version: str
    request: dict[str, Any]


async def read_start(client: Client, handle: WorkflowHandle[Any, Any]) -> Start:
    first = await anext(handle.fetch_history_events(page_size=1))
    started = first.workflow_execution_started_event_attributes
    request = (
        payloads.unpack(await _decoded(client, started.input)) if started.input.payloads else {}
    )
    return Start(started.workflow_type.name, request if isinstance(request, dict) else {})


async def used_tool_or_asked(client: Client, handle: WorkflowHandle[Any, Any]) -> bool:
    """Whether the execution began a tool call or put a question to a person."""
    async for event in handle.fetch_history_events():
        if event.HasField("workflow_properties_modified_event_attributes"):
            return True
        sent = event.activity_task_scheduled_event_attributes.input
        if sent.payloads and "tool" in payloads.unpack(await _decoded(client, sent)):
            return True
    return False


class EarlierReplies:
    """A worker's view of the calls that earlier executions finished."""

    def __init__(self) -> None:
        self._loaded: dict[str | None, asyncio.Task[Replies]] = {}

    async def find(self, call: Call) -> RawValue | None:
        """Inside an activity: the reply that this call has had before, if any."""
        if not (earlier := call.get("earlier")):
            return None
        info = activity.info()
        loading = self._loaded.get(info.workflow_run_id)
        if loading is None or (loading.done() and loading.exception()):
            loading = asyncio.create_task(_load(activity.client(), info.workflow_id or "", earlier))
            self._loaded[info.workflow_run_id] = loading
            loop = asyncio.get_running_loop()
            loop.call_later(_CACHE_SECONDS, self._loaded.pop, info.workflow_run_id, None)
        site, digest = _identify(call)
        return (await asyncio.shield(loading)).get(site, {}).get(digest)


async def _load(client: Client, run_id: str, executions: Sequence[str]) -> Replies:
    replies: Replies = {}
    for execution in executions:
        try:
            await _add_replies(
                client, client.get_workflow_handle(run_id, run_id=execution), replies
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # Retention has removed it.
                raise
    return replies


async def _add_replies(client: Client, handle: WorkflowHandle[Any, Any], replies: Replies) -> None:
    scheduled: dict[int, Call] = {}
    rejectable: dict[str, list[bytes]] = {}  # By site, the calls since its agent last used a tool.
    async for event in handle.fetch_history_events():
        if (sent := event.activity_task_scheduled_event_attributes.input).payloads:
            scheduled[event.event_id] = payloads.unpack(await _decoded(client, sent))
        elif (done := event.activity_task_completed_event_attributes).scheduled_event_id:
            call = scheduled.pop(done.scheduled_event_id)
            site, digest = _identify(call)
            replies.setdefault(site, {})[digest] = await _decoded(client, done.result)
            rejectable.setdefault(site, []).append(digest)
            if call.get("tool", {}).get("for_model"):
                del rejectable[site]
        elif event.HasField("workflow_execution_failed_event_attributes"):
            failure = event.workflow_execution_failed_event_attributes.failure
            known = payloads.to_error(await client.data_converter.decode_failure(failure))
            if known and isinstance(known[0], ContractError) and (blamed := known[0].site):
                for digest in rejectable.get(blamed, ()):  # They would only be rejected again.
                    replies[blamed].pop(digest, None)


def _identify(call: Call) -> tuple[str, bytes]:
    """A call's site and digest. A finished call stands even if the run now has another model."""
    request: dict[str, Any] = {**(call.get("tool") or call["model"]), "model": None}
    return request["site"], hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()


async def _decoded(client: Client, sent: Payloads) -> RawValue:
    value: RawValue = (await client.data_converter.decode(sent.payloads[:1], [RawValue]))[0]
    return value
