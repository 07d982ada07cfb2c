"""A worker's view of what the earlier executions of a run finished.

A later execution names the earlier ones in its request, and a worker looks its calls and questions
up in their histories. So the run comes to the same writes, and repeats no call and no question.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from ..core.once import question_about
from ..tools.calls import ToolRequest
from .approvals import answered_questions
from .history import Call, Past, identify

_CACHE_SECONDS = 60


class _Loaded(NamedTuple):
    past: Past
    answers: dict[str, list[tuple[object, object]]]
    """By site, each question as a memo holds it, with its answer."""


class Earlier:
    """Its methods work inside an activity."""

    def __init__(self) -> None:
        self._loaded: dict[str | None, asyncio.Task[_Loaded]] = {}

    async def reply(self, call: Call) -> RawValue | None:
        """The reply that this call has had before, if any. An error that stands is raised."""
        if not call.get("earlier"):
            return None
        site, digest = identify(call)
        found = (await self._load(call["earlier"])).past.replies.get(site, {}).get(digest)
        if isinstance(found, Exception):
            raise found
        return found

    async def lost_tries(self, call: Call) -> int:
        """How often this tool call, which has no reply, began before."""
        if not call.get("earlier"):
            return 0
        past, called = (await self._load(call["earlier"])).past, identify(call)
        return 1 + past.repeats[called] if called in past.lost else 0

    async def refused(self, call: Call, request: ToolRequest) -> bool:
        """Whether a person has said no to repeating a call of this tool with these arguments."""
        if not call.get("earlier"):
            return False
        answers, no = (await self._load(call["earlier"])).answers, (question_about(request), False)
        return any(no in each for each in answers.values())

    async def answer(self, executions: Sequence[str], site: str, memo: object) -> dict[str, Any]:
        """The answer that this very question has had, under `value`, or else nothing."""
        answers = (await self._load(executions)).answers.get(site, ())
        return next(({"value": value} for asked, value in answers if asked == memo), {})

    async def _load(self, executions: Sequence[str]) -> _Loaded:
        info = activity.info()
        loading = self._loaded.get(info.workflow_run_id)
        if loading is None or (loading.done() and loading.exception()):
            work = _read(activity.client(), info.workflow_id or "", executions)
            loading = self._loaded[info.workflow_run_id] = asyncio.create_task(work)
            loop = asyncio.get_running_loop()
            loop.call_later(_CACHE_SECONDS, self._loaded.pop, info.workflow_run_id, None)
        return await asyncio.shield(loading)


async def _read(client: Client, run_id: str, executions: Sequence[str]) -> _Loaded:
    loaded = _Loaded(Past(), {})
    for execution in executions:
        handle = client.get_workflow_handle(run_id, run_id=execution)
        try:
            await loaded.past.add(client, handle)
            for site, pair in (await answered_questions(client, handle)).items():
                loaded.answers.setdefault(site, []).append(pair)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # Else retention has removed it.
                raise
    return loaded
