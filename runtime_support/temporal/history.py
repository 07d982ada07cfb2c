"""Reading what one execution of a run did, from its history on the server.

A run id that failed can be started again. Each start is an execution, with a history of its own.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue

from ..contracts.rules import without_schema
from ..core.calls import SETTINGS
from ..errors import BudgetError, ContractError, WorkflowError
from . import payloads

_OF_THE_MODEL = ("model", "provider", "shared", *SETTINGS)

Call = Mapping[str, Any]
"""What an activity is sent: a request under `model` or `tool`."""
CallId = tuple[str, bytes]
Replies = dict[str, dict[bytes, RawValue | WorkflowError]]
"""By site, the reply to each call's digest, or the error after which a fallback replied.

A site that must ask afresh has none.
"""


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
    """What the executions that have ended leave to the next."""

    def __init__(self) -> None:
        self.replies: Replies = {}
        self.lost: set[CallId] = set()
        """The tool calls that were begun, and have no result."""
        self.repeats: Counter[CallId] = Counter()
        """How often a person had each tool call made again."""
        self.left_a_mark = False
        """Whether a tool call was begun, a person was asked, or the budget was spent."""
        self.spent_turns: dict[str, int] = {}
        """If replies failed the run, how many turns the agent at each site had taken."""

    async def add(self, client: Client, handle: WorkflowHandle[Any, Any]) -> None:
        """Read the next execution's history."""
        scheduled: dict[int, Call] = {}
        turns: dict[str, int] = {}
        errors: Replies = {}
        async for event in handle.fetch_history_events():
            if (sent := event.activity_task_scheduled_event_attributes.input).payloads:
                call = scheduled[event.event_id] = payloads.unpack(await _decoded(client, sent))
                if "tool" in call:
                    self.left_a_mark = True
                    self.lost.add(called := identify(call))
                    self.repeats[called] += "again" in call
            elif (done := event.activity_task_completed_event_attributes).scheduled_event_id:
                call = scheduled.pop(done.scheduled_event_id)
                site, digest = identify(call)
                reply = await _decoded(client, done.result)
                if "model" in call or payloads.LOST not in payloads.unpack(reply):
                    self.replies.setdefault(site, {}).update(errors.pop(site, {}) | {digest: reply})
                    self.lost.discard((site, digest))
                if "messages" in call.get("model", ()):
                    turns[site] = turns.get(site, 0) + 1
            elif (failed := event.activity_task_failed_event_attributes).scheduled_event_id:
                site, digest = identify(call := scheduled.pop(failed.scheduled_event_id))
                if "model" in call and (error := await _error(client, failed.failure)):
                    errors.setdefault(site, {})[digest] = error
            elif event.HasField("workflow_properties_modified_event_attributes"):
                self.left_a_mark = True
            elif event.HasField("workflow_execution_failed_event_attributes"):
                failure = event.workflow_execution_failed_event_attributes.failure
                if error := await _error(client, failure):
                    self._end_with(error, turns)

    def _end_with(self, error: WorkflowError, turns: dict[str, int]) -> None:
        """The step that failed the run tries its first model again, which may have been mended."""
        site = error.site or ""
        had = self.replies.get(site, {})
        self.replies[site] = {key: each for key, each in had.items() if isinstance(each, RawValue)}
        self.left_a_mark |= isinstance(error, BudgetError)
        if site and isinstance(error, ContractError):
            self.spent_turns = turns
            if site not in turns:  # Its replies would only be rejected again.
                self.replies[site] = {}


def identify(call: Call) -> CallId:
    """A call's site and digest. A finished call stands even if the run now has another model."""
    request = {**(call.get("tool") or call["model"]), **dict.fromkeys(_OF_THE_MODEL)}
    if "messages" in request:  # An agent's turn stands whichever of its models took it.
        first, *later = request["messages"]
        request |= {"fallbacks": None, "prompt": first["content"], "messages": later}
    if "model" in call:
        request |= {"prompt": without_schema(request.get("prompt", "")), "schema": None}
    if "tool" in call:  # The repeat of a failed call has that call's number, and its own reply.
        request["number"] = call.get("position", request.get("number", 0))
    return request["site"], hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()


async def _error(client: Client, failure: Failure) -> WorkflowError | None:
    known = payloads.to_error(await client.data_converter.decode_failure(failure))
    return known[0] if known else None


async def _decoded(client: Client, sent: Payloads) -> RawValue:
    value: RawValue = (await client.data_converter.decode(sent.payloads[:1], [RawValue]))[0]
    return value
