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
from typing import Any, Self

from temporalio import activity
from temporalio.api.common.v1 import Payloads
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from ..core.calls import SETTINGS
from ..errors import BudgetError, ContractError
from . import payloads

_CACHE_SECONDS = 60
_OF_THE_MODEL = ("model", "provider", "shared", *SETTINGS)

Call = Mapping[str, Any]
"""What an activity is sent: a request under `model` or `tool`."""
CallId = tuple[str, bytes]
Replies = dict[str, dict[bytes, RawValue]]
"""By site, the reply to each call's digest. A site that must ask afresh has none."""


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


class Past:
    """What an execution that has ended leaves to the next."""

    def __init__(self) -> None:
        self.replies: Replies = {}
        self.lost: set[CallId] = set()
        """The tool calls that it began, unless it has their results."""
        self.left_a_mark = False
        """Whether it began a tool call or put a question to a person, or spent its budget."""
        self.spent_turns: dict[str, int] = {}
        """If replies failed the run, how many turns the agent at each site had taken."""
        self.caught: dict[str, Any] = {}
        """By the site of each `try`, the failure that it caught."""

    @classmethod
    async def read(cls, client: Client, handle: WorkflowHandle[Any, Any]) -> Self:
        past = cls()
        scheduled: dict[int, Call] = {}
        turns: dict[str, int] = {}
        async for event in handle.fetch_history_events():
            if (sent := event.activity_task_scheduled_event_attributes.input).payloads:
                call = scheduled[event.event_id] = payloads.unpack(await _decoded(client, sent))
                if "tool" in call:
                    past.left_a_mark = True
                    past.lost.add(_identify(call))
            elif (done := event.activity_task_completed_event_attributes).scheduled_event_id:
                call = scheduled.pop(done.scheduled_event_id)
                site, digest = _identify(call)
                reply = await _decoded(client, done.result)
                if "model" in call or payloads.unpack(reply) != payloads.LOST:
                    past.replies.setdefault(site, {})[digest] = reply
                    past.lost.discard((site, digest))
                if "messages" in call.get("model", ()):
                    turns[site] = turns.get(site, 0) + 1
            elif event.HasField("workflow_properties_modified_event_attributes"):
                past.left_a_mark = True
            elif event.HasField("workflow_execution_failed_event_attributes"):
                failure = event.workflow_execution_failed_event_attributes.failure
                known = payloads.to_error(await client.data_converter.decode_failure(failure))
                past.caught = known[1].get("caught", {}) if known else {}
                past.left_a_mark |= bool(known and isinstance(known[0], BudgetError))
                if known and isinstance(known[0], ContractError) and (blamed := known[0].site):
                    past.spent_turns = turns
                    if blamed not in turns:  # Its replies would only be rejected again.
                        past.replies[blamed] = {}
        return past


class EarlierReplies:
    """A worker's view of the calls that earlier executions finished."""

    def __init__(self) -> None:
        self._loaded: dict[str | None, asyncio.Task[Past]] = {}

    async def find(self, call: Call) -> RawValue | None:
        """Inside an activity: the reply that this call has had before, if any."""
        if not call.get("earlier"):
            return None
        site, digest = _identify(call)
        return (await self._past(call["earlier"])).replies.get(site, {}).get(digest)

    async def lost(self, call: Call) -> bool:
        """Inside an activity: whether this tool call began before, and has no reply."""
        earlier = call.get("earlier")
        return _identify(call) in (await self._past(earlier)).lost if earlier else False

    async def _past(self, earlier: Sequence[str]) -> Past:
        info = activity.info()
        loading = self._loaded.get(info.workflow_run_id)
        if loading is None or (loading.done() and loading.exception()):
            loading = asyncio.create_task(_load(activity.client(), info.workflow_id or "", earlier))
            self._loaded[info.workflow_run_id] = loading
            loop = asyncio.get_running_loop()
            loop.call_later(_CACHE_SECONDS, self._loaded.pop, info.workflow_run_id, None)
        return await asyncio.shield(loading)


async def _load(client: Client, run_id: str, executions: Sequence[str]) -> Past:
    whole = Past()
    for execution in executions:
        try:
            past = await Past.read(client, client.get_workflow_handle(run_id, run_id=execution))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:  # Retention has removed it.
                continue
            raise
        for site, found in past.replies.items():
            whole.replies[site] = whole.replies.get(site, {}) | found if found else {}
        whole.lost |= past.lost
    return whole


def _identify(call: Call) -> CallId:
    """A call's site and digest. A finished call stands even if the run now has another model."""
    request = {**(call.get("tool") or call["model"]), **dict.fromkeys(_OF_THE_MODEL)}
    if "messages" in request:  # An agent's turn stands whichever of its models took it.
        request["fallbacks"] = None
    if "tool" in call:  # The repeat of a failed call has that call's number, and its own reply.
        request["number"] = call.get("position", request.get("number", 0))
    return request["site"], hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()


async def _decoded(client: Client, sent: Payloads) -> RawValue:
    value: RawValue = (await client.data_converter.decode(sent.payloads[:1], [RawValue]))[0]
    return value
