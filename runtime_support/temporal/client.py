"""Starting a run on Temporal, or finding one that was started earlier."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypedDict, TypeVar, Unpack

from temporalio import exceptions
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import RawValue, WorkflowIDReusePolicy

from ..core.background import wait_for
from ..core.config import Config
from ..core.fitness import require_prices
from ..core.result import Result
from ..core.workflow import AnyWorkflow, InputsT, Options, Workflow, mark_refused
from ..errors import SetupError, WorkflowError
from ..limits import DEFAULT_CONCURRENCY
from ..prices import Prices
from . import codec, payloads
from .execution import replay, workflow_class
from .executor import TemporalExecutor
from .history import Past, Start, read_start
from .remote_run import RemoteRun
from .routing import task_queue
from .server import check_namespace, connect, translate_errors

OutputT = TypeVar("OutputT")
StepsT = TypeVar("StepsT")

_NOT_RESTARTED = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED)


class StartOptions(TypedDict, total=False):
    run_id: str | None
    dry_run: bool
    models: Mapping[str, str] | None
    max_concurrency: int
    prices: Prices | None
    max_cost: float | None
    task_queue: str | None


async def start(
    client: Client,
    flow: Workflow[InputsT, OutputT, StepsT],
    inputs: InputsT,
    **options: Unpack[StartOptions],
) -> RemoteRun[OutputT, StepsT]:
    """Start a run. If `run_id` is running or has completed, that run is given instead.

    One that failed or was cancelled starts again, and repeats no tool call that it finished.
    """
    if unknown := options.keys() - StartOptions.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    run_id, dry_run = options.get("run_id"), options.get("dry_run", False)
    settings: Options = {
        "models": options.get("models"),
        "max_concurrency": options.get("max_concurrency", DEFAULT_CONCURRENCY),
    }
    costs: Options = {"prices": options.get("prices"), "max_cost": options.get("max_cost")}
    try:
        config = flow.with_options(Config(), {**settings, **costs, "run_id": run_id})
        if config.prices:
            settings["prices"] = config.prices
        if config.max_cost is not None and not dry_run:
            require_prices(config, flow.model_steps)
            settings["max_cost"] = config.max_cost
        checked: Any = flow.inputs.plain(flow.inputs.check(inputs))
        flow.check_files(checked)
        request = {"inputs": checked, "options": settings}
        packed = payloads.pack(request, "the run's input")
        size = await codec.encoded_size(
            packed, client.data_converter, client.namespace, run_id or ""
        )
        codec.require_fit(size, "the run's input")
    except WorkflowError as error:
        mark_refused(error, run_id)
        raise
    run_id, version = run_id or os.urandom(16).hex(), task_queue(flow, dry_run=dry_run)

    async def begin(sent: dict[str, Any], reuse: WorkflowIDReusePolicy) -> str | None:
        """The id of the new execution, or None if the run's id is taken."""
        with suppress(exceptions.WorkflowAlreadyStartedError):
            handle = await client.start_workflow(
                version,
                payloads.pack(sent, "the run's input"),
                id=run_id,
                task_queue=options.get("task_queue") or version,
                result_type=RawValue,
                id_reuse_policy=reuse,
            )
            return handle.result_run_id
        return None

    with translate_errors(client, run_id):
        if flow.tools:
            request["key_scope"] = await _key_scope(client, checked)
        execution = await begin(request, WorkflowIDReusePolicy.REJECT_DUPLICATE)
        if execution is None:
            latest = await client.get_workflow_handle(run_id).describe()
            if latest.status not in _NOT_RESTARTED:
                request |= await _carried_over(client, flow, latest, dry_run, checked)
                execution = await begin(request, WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY)
        if execution is None:
            found = await attach(client, flow, run_id, dry_run=dry_run)
            started = await read_start(client, found.handle)
            _require_same_run(flow, run_id, started, dry_run, checked)
            return found
    pinned = client.get_workflow_handle(run_id, run_id=execution, result_type=RawValue)
    return RemoteRun(client, flow, pinned, dry_run)


async def _key_scope(client: Client, inputs: Mapping[str, object]) -> str:
    """What tells a run's idempotency keys from those of another run with the same id.

    An id can come round in another namespace or server, or once retention has removed its run.
    """
    text = json.dumps([await check_namespace(client), inputs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


async def _carried_over(
    client: Client,
    flow: AnyWorkflow,
    ended: WorkflowExecutionDescription,
    dry_run: bool,
    inputs: Mapping[str, object],
) -> dict[str, object]:
    """What a new execution's request takes from one that failed, if that left a mark outside."""
    handle = client.get_workflow_handle(ended.id, run_id=ended.run_id)
    started = await read_start(client, handle)
    before, past = started.request, Past()
    await past.add(client, handle)
    if not ("earlier" in before or past.left_a_mark):
        return {}
    _require_same_run(flow, ended.id, started, dry_run, inputs)
    # What a `try` caught is in no event, and a cancelled or terminated run has no outcome.
    replayed: list[TemporalExecutor] = []
    await replay(client, handle, workflow_class(flow, dry_run=dry_run, on_start=replayed.append))
    return {
        "key_scope": before.get("key_scope"),
        "earlier": [*before.get("earlier", ()), ended.run_id],
        "spent_turns": before.get("spent_turns", {}) | past.spent_turns,
        "caught": replayed[0].caught if replayed else before.get("caught", {}),
    }


async def attach(
    client: Client,
    flow: Workflow[Any, OutputT, StepsT],
    run_id: str,
    *,
    dry_run: bool = False,
    inputs: Mapping[str, object] | None = None,
) -> RemoteRun[OutputT, StepsT]:
    """A run that was started earlier, with this version of the workflow and any `inputs` given."""
    with translate_errors(client, run_id):
        latest = (await client.get_workflow_handle(run_id).describe()).run_id
        handle = client.get_workflow_handle(run_id, run_id=latest, result_type=RawValue)
        started = await read_start(client, handle)
    whole = {**started.request.get("inputs", {}), **inputs} if inputs else None
    _require_same_run(flow, run_id, started, dry_run, whole)
    return RemoteRun(client, flow, handle, dry_run)


def _require_same_run(
    flow: AnyWorkflow,
    run_id: str,
    started: Start,
    dry_run: bool,
    inputs: Mapping[str, object] | None,
) -> None:
    before = started.request.get("inputs", {})
    if started.version == task_queue(flow, dry_run=not dry_run):
        problem = f"it is a {'real' if dry_run else 'dry'} run, which this is not"
    elif started.version != task_queue(flow, dry_run=dry_run):
        problem = f"it belongs to another workflow or version ({started.version})"
    elif inputs is not None and flow.inputs.check(before) != flow.inputs.check(inputs):
        problem = "it was started with other inputs"
    else:
        return
    error = SetupError(f"run {run_id} exists, and {problem}")
    error.run_id = run_id
    raise error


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
