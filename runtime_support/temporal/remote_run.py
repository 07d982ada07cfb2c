"""Waiting for a run on Temporal, to give what a local run would."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from temporalio import exceptions
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowFailureError,
    WorkflowHandle,
)
from temporalio.common import RawValue

from ..core.agent import Agent
from ..core.calls import Question
from ..core.result import Result
from ..core.steps import Ask
from ..core.workflow import Workflow, mark_refused
from ..errors import WorkflowError
from ..trace import TraceEvent, wanted_by
from . import payloads
from .approvals import questions_in
from .execution import ResultOrError, replay, workflow_class
from .server import Cancelled, TemporalError, cancel, translate_errors

OutputT = TypeVar("OutputT")
StepsT = TypeVar("StepsT")

logger = logging.getLogger("threadlang.temporal")

_LOOK_SECONDS = 2.0
_BUSY_SECONDS = 15.0
"""A lost worker stays on the server's list for minutes, so a long wait is reported regardless."""


class RemoteRun(Generic[OutputT, StepsT]):
    """A run on the server. It goes on whether or not anybody waits for it."""

    def __init__(
        self,
        client: Client,
        flow: Workflow[Any, OutputT, StepsT],
        handle: WorkflowHandle[Any, RawValue],
        dry_run: bool,
    ) -> None:
        self.run_id = handle.id
        self.dry_run = dry_run
        self.handle = handle
        self._client = client
        self._flow = flow

    async def cancel(self) -> None:
        await cancel(self._client, self.run_id)

    async def result(
        self,
        *,
        on_question: Callable[[str, str], object] | None = None,
        on_notice: Callable[[str], object] = logger.warning,
        on_waiting: Callable[[Question], object] | None = None,
    ) -> Result[OutputT, StepsT]:
        """Wait for the end. `on_question` gets each question's site and text, or `on_waiting` the
        whole of it. `on_notice` gets any other reason why the run stands still.
        """

        def tell(question: Question) -> None:
            if on_waiting:
                on_waiting(question)
            elif on_question:
                on_question(question.site, question.question)
            else:
                wanted = wanted_by(question.details)
                on_notice(f"run {self.run_id} waits for {wanted} at {question.site}")

        ending = asyncio.create_task(self._outcome())
        try:
            with translate_errors(self._client, self.run_id):
                await self._watch(ending, tell, on_notice)
                outcome = await ending
        finally:
            ending.cancel()
        if isinstance(outcome, WorkflowError):
            outcome.run_id = self.run_id
            raise outcome
        return outcome

    async def _outcome(self) -> ResultOrError:
        error = None
        try:
            sent = payloads.unpack(await self.handle.result())
        except WorkflowFailureError as failure:
            if not (known := payloads.to_error(failure.cause)):
                return self._stopped(failure.cause)
            error, sent = known
        if "trace" not in sent:
            return await self._replayed()
        trace = [TraceEvent(**event) for event in sent["trace"]]
        if error:
            error.trace = trace
            return error
        return self._flow.result_from_json(sent["output"], sent["steps"], trace, self.run_id)

    def _stopped(self, cause: BaseException) -> TemporalError:
        error: TemporalError
        if isinstance(cause, exceptions.CancelledError):
            error = Cancelled(f"run {self.run_id} was cancelled")
        else:
            error = TemporalError(f"Temporal ended run {self.run_id}: {cause}")
        mark_refused(error, self.run_id)
        return error

    async def _replayed(self) -> ResultOrError:
        """An outcome that was too large to send, worked out again from the history."""
        found = list[ResultOrError]()
        made = workflow_class(self._flow, dry_run=self.dry_run, on_outcome=found.append)
        if (failure := await replay(self._client, self.handle, made)) or not found:
            problem = f"run {self.run_id} has ended, but its history does not replay here"
            return TemporalError(f"{problem}: {failure}")
        return found[0]

    async def _watch(
        self,
        ending: asyncio.Task[ResultOrError],
        tell: Callable[[Question], object],
        on_notice: Callable[[str], object],
    ) -> None:
        asks = any(
            isinstance(step, Ask) or (isinstance(step, Agent) and step.approve)
            for step in self._flow.all_steps
        )
        delay = _LOOK_SECONDS / 10 if asks else _LOOK_SECONDS
        shown: set[str] = set()
        noticed, last, since = False, (0, False), time.monotonic()
        while not (await asyncio.wait([ending], timeout=delay))[0]:
            delay = min(1.5 * delay, _LOOK_SECONDS)
            described = await self.handle.describe()
            if described.close_time:
                return
            for site, question in (await questions_in(described)).items():
                if site not in shown:
                    shown.add(site)
                    tell(question)
            state = described.history_length, _is_held_up(described)
            if state != last and last != (0, False):
                noticed, since = False, time.monotonic()
            last, waited = state, time.monotonic() - since
            if (
                state[1]
                and not noticed
                and (notice := await self._reason_for_delay(described, waited))
            ):
                noticed = True
                on_notice(notice)

    async def _reason_for_delay(
        self, described: WorkflowExecutionDescription, waited: float
    ) -> str | None:
        queue = described.task_queue
        if described.raw_description.pending_workflow_task.attempt > 2:
            return f"workers fail to advance run {self.run_id}; see their logs. Still waiting"
        if waited > _BUSY_SECONDS:
            return f"no worker is free on task queue {queue}: all are busy or gone. Still waiting"
        if waited < _LOOK_SECONDS / 2:
            return None
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        if (await self._client.workflow_service.describe_task_queue(request, retry=True)).pollers:
            return None
        return (
            f"no worker is serving task queue {queue}: start `threadlang worker"
            f"{' --dry-run' if self.dry_run else ''}` on this version of {self._flow.name}. "
            "Still waiting"
        )


def _is_held_up(described: WorkflowExecutionDescription) -> bool:
    """Whether the run has work that no worker is getting on with."""
    raw = described.raw_description
    task = raw.pending_workflow_task
    calls = {call.state for call in raw.pending_activities}
    return (
        task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
        or task.attempt > 2
        or calls == {PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED}
    )
