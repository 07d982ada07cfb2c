"""Starting a run on Temporal, and waiting for what a local run would give."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypedDict, TypeVar, Unpack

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
from temporalio.common import RawValue, WorkflowIDReusePolicy

from .. import trace
from ..background import wait_for
from ..errors import SetupError, WorkflowError
from ..hosts import BlockingHost
from ..limits import DEFAULT_CONCURRENCY
from ..result import Result
from ..steps import Approval, InputsT
from ..store.durable import refuse_unrepeatable
from ..workflow import Options, Workflow, configure
from . import wire
from .approvals import asked
from .execution import Outcome, request_for, to_events, to_result, workflow_class
from .host import declared_tools
from .routing import AnyWorkflow, all_steps, task_queue
from .server import Cancelled, TemporalError, cancel, connect, explained

OutputT = TypeVar("OutputT")
StepsT = TypeVar("StepsT")

logger = logging.getLogger("threadlang.temporal")

_LOOK_SECONDS = 2.0
_BUSY_SECONDS = 15.0
"""A lost worker stays on the server's list for minutes, so a long wait is reported regardless."""


class StartOptions(TypedDict, total=False):
    run_id: str | None
    dry_run: bool
    models: Mapping[str, str] | None
    max_concurrency: int
    task_queue: str | None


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
    ) -> Result[OutputT, StepsT]:
        """Wait for the end. `on_question` gets each approval's site and question, and `on_notice`
        any other reason why the run stands still.
        """

        def log_question(site: str, _question: str) -> None:
            on_notice(f"run {self.run_id} waits for approval at {site}")

        ending = asyncio.create_task(self._outcome())
        try:
            with explained(self._client, self.run_id):
                await self._watch(ending, on_question or log_question, on_notice)
                outcome = await ending
        finally:
            ending.cancel()
        if isinstance(outcome, WorkflowError):
            outcome.run_id = self.run_id
            raise outcome
        return outcome

    async def _outcome(self) -> Outcome:
        try:
            sent = wire.unpack(await self.handle.result())
        except WorkflowFailureError as failure:
            if not (known := wire.to_error(failure.cause)):
                return self._stopped(failure.cause)
            error, sent = known
            if "trace" not in sent:
                return await self._replayed()
            error.trace = to_events(sent)
            return error
        if "trace" not in sent:
            return await self._replayed()
        return to_result(self._flow, sent, self.run_id)

    def _stopped(self, cause: BaseException) -> TemporalError:
        error: TemporalError
        if isinstance(cause, exceptions.CancelledError):
            error = Cancelled(f"run {self.run_id} was cancelled")
        else:
            error = TemporalError(f"Temporal ended run {self.run_id}: {cause}")
        error.trace = [trace.failed("", error)]
        return error

    async def _replayed(self) -> Outcome:
        """An outcome that was too large to send, worked out again from the history."""
        from temporalio.worker import Replayer

        client, found = self._client, list[Outcome]()
        replayer = Replayer(
            workflows=[workflow_class(self._flow, dry_run=self.dry_run, on_outcome=found.append)],
            namespace=client.namespace,
            data_converter=client.data_converter,
        )
        history = await self.handle.fetch_history()
        replay = await replayer.replay_workflow(history, raise_on_replay_failure=False)
        if replay.replay_failure or not found:
            problem = f"run {self.run_id} has ended, but its history does not replay here"
            return TemporalError(f"{problem}: {replay.replay_failure}")
        return found[0]

    async def _watch(
        self,
        ending: asyncio.Task[Outcome],
        on_question: Callable[[str, str], object],
        on_notice: Callable[[str], object],
    ) -> None:
        asks = any(isinstance(step, Approval) for step in all_steps(self._flow))
        delay = _LOOK_SECONDS / 10 if asks else _LOOK_SECONDS
        shown: set[str] = set()
        noticed, last, since = False, (0, False), time.monotonic()
        while not (await asyncio.wait([ending], timeout=delay))[0]:
            delay = min(1.5 * delay, _LOOK_SECONDS)
            described = await self.handle.describe()
            if described.close_time:
                return
            for site, question in (await asked(described)).items():
                if site not in shown:
                    shown.add(site)
                    on_question(site, question)
            state = described.history_length, _is_held_up(described)
            if state != last and last != (0, False):
                noticed, since = False, time.monotonic()
            last, waited = state, time.monotonic() - since
            if state[1] and not noticed and (notice := await self._why(described, waited)):
                noticed = True
                on_notice(notice)

    async def _why(self, described: WorkflowExecutionDescription, waited: float) -> str | None:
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


async def start(
    client: Client,
    flow: Workflow[InputsT, OutputT, StepsT],
    inputs: InputsT,
    **options: Unpack[StartOptions],
) -> RemoteRun[OutputT, StepsT]:
    """Start a run. If `run_id` is running or has completed, that run is given instead."""
    for name in options.keys() - StartOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{name}'")
    run_id, dry_run = options.get("run_id"), options.get("dry_run", False)
    settings: Options = {
        "models": options.get("models"),
        "max_concurrency": options.get("max_concurrency", DEFAULT_CONCURRENCY),
    }
    try:
        host = BlockingHost()
        host.tools = declared_tools(flow)
        configure(host, {**settings, "run_id": run_id})
        refuse_unrepeatable(host)
        request = request_for(flow, inputs, settings)
    except WorkflowError as error:
        error.trace, error.run_id = [trace.failed("", error)], run_id
        raise
    run_id, version = run_id or os.urandom(16).hex(), task_queue(flow, dry_run=dry_run)
    with explained(client, run_id):
        try:
            handle = await client.start_workflow(
                version,
                request,
                id=run_id,
                task_queue=options.get("task_queue") or version,
                result_type=RawValue,
                id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
            )
        except exceptions.WorkflowAlreadyStartedError:
            given = wire.unpack(request)["inputs"]
            return await attach(client, flow, run_id, dry_run=dry_run, inputs=given)
    pinned = client.get_workflow_handle(run_id, run_id=handle.result_run_id, result_type=RawValue)
    return RemoteRun(client, flow, pinned, dry_run)


async def attach(
    client: Client,
    flow: Workflow[Any, OutputT, StepsT],
    run_id: str,
    *,
    dry_run: bool = False,
    inputs: Mapping[str, object] | None = None,
) -> RemoteRun[OutputT, StepsT]:
    """A run that was started earlier, with this version of the workflow and any `inputs` given."""
    with explained(client, run_id):
        latest = (await client.get_workflow_handle(run_id).describe()).run_id
        handle = client.get_workflow_handle(run_id, run_id=latest, result_type=RawValue)
        first = await anext(handle.fetch_history_events(page_size=1))
    started = first.workflow_execution_started_event_attributes
    problem = _other_version(flow, started.workflow_type.name, dry_run)
    if inputs and not problem:
        (request,) = await client.data_converter.decode(started.input.payloads, [RawValue])
        before = wire.unpack(request).get("inputs", {})
        if flow.inputs.check(before) != flow.inputs.check({**before, **inputs}):
            problem = "it was started with other inputs"
    if problem:
        error = SetupError(f"run {run_id} exists, and {problem}")
        error.run_id = run_id
        raise error
    return RemoteRun(client, flow, handle, dry_run)


def _other_version(flow: AnyWorkflow, found: str, dry_run: bool) -> str | None:
    if found == task_queue(flow, dry_run=dry_run):
        return None
    if found == task_queue(flow, dry_run=not dry_run):
        return f"it is a {'real' if dry_run else 'dry'} run, which this is not"
    return f"it belongs to another workflow or version ({found})"


async def arun(
    server: Client | str,
    flow: Workflow[InputsT, OutputT, StepsT],
    inputs: InputsT,
    **options: Unpack[StartOptions],
) -> Result[OutputT, StepsT]:
    """Start a run and wait for its result. `server` is a client, or HOST:PORT."""
    client = await connect(server) if isinstance(server, str) else server
    return await (await start(client, flow, inputs, **options)).result()


def run(
    server: Client | str,
    flow: Workflow[InputsT, OutputT, StepsT],
    inputs: InputsT,
    **options: Unpack[StartOptions],
) -> Result[OutputT, StepsT]:
    """`arun` for blocking code."""
    return wait_for(arun(server, flow, inputs, **options))
