"""The Temporal workflow that runs a module's flow, and the form of its outcome.

An outcome carries its trace only if that is small. For the rest, the caller replays the history,
which holds every call already.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from temporalio import workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.common import RawValue
from temporalio.worker import Replayer

from ..contracts.values import Tags, plain
from ..core.config import Config
from ..core.result import Result
from ..core.workflow import AnyWorkflow, checked_concurrency
from ..errors import InputError, LimitError, WorkflowError, describe_error
from ..limits import MAX_TEMPORAL_PAYLOAD_BYTES
from . import payloads
from .approvals import ANSWER, as_answer
from .executor import TemporalExecutor
from .routing import task_queue
from .server_limits import Overrun

ResultOrError = Result[Any, Any] | WorkflowError

_INLINE_CHARS = 200_000


class Execution:
    flow: ClassVar[AnyWorkflow]
    concurrent: ClassVar[bool]
    on_outcome: ClassVar[Callable[[ResultOrError], object] | None]
    on_start: ClassVar[Callable[[TemporalExecutor], object] | None]
    _executor: TemporalExecutor | None = None

    @workflow.run
    async def run(self, request: RawValue) -> RawValue:
        outcome: ResultOrError
        try:
            outcome = await self._execute(request)
        except WorkflowError as error:
            outcome = error
        except Exception as error:  # Temporal would retry this workflow task for ever.
            outcome = WorkflowError(f"the run broke: {describe_error(error)}")
        if listener := type(self).on_outcome:
            listener(outcome)
        if isinstance(outcome, WorkflowError):
            details = _if_small({"trace": outcome.trace})
            if isinstance(outcome, Overrun) and not details:  # Its history does not replay.
                details = _if_small({"trace": outcome.trace[-1:]})
            raise payloads.from_error(outcome, **details)
        whole = {"output": outcome.output, "steps": outcome.step_outputs, "trace": outcome.trace}
        parts = {"output": self.flow.output.tags, "steps": self.flow.step_tags}
        tags = Tags({key: each for key, each in parts.items() if each}, {})
        with suppress(WorkflowError):
            output = _if_small(whole, tags) or plain(
                {"output": outcome.output}, MAX_TEMPORAL_PAYLOAD_BYTES, tags
            )
            sent = payloads.pack(output, "the result")
            if self._executor:
                await self._executor.checked_size(sent, "the result")
            return sent
        return payloads.pack({}, "the result")

    async def _execute(self, request: RawValue) -> Result[Any, Any]:
        flow, given = self.flow, payloads.unpack(request)
        if not isinstance(given, dict):
            raise InputError('a run starts with one JSON object, such as {"inputs": {...}}')
        options = given.get("options", {})
        config = Config(
            run_id=workflow.info().workflow_id,
            models=options.get("models"),
            declared_models=flow.declared_models,
            max_concurrency=checked_concurrency(options),
            prices=options.get("prices"),
            max_cost=options.get("max_cost"),
        )
        self._executor = TemporalExecutor(config, given, self.concurrent)
        if listener := type(self).on_start:
            listener(self._executor)
        return await flow.execute(self._executor, flow.inputs.check(given.get("inputs", {})))

    @workflow.signal(name=ANSWER)
    def answer(self, *sent: Any) -> None:
        if self._executor and (found := as_answer(sent)):
            self._executor.answer(*found)


def workflow_class(
    flow: AnyWorkflow,
    *,
    dry_run: bool = False,
    concurrent: bool = False,
    on_outcome: Callable[[ResultOrError], object] | None = None,
    on_start: Callable[[TemporalExecutor], object] | None = None,
) -> type:
    """The workflow as a `Worker` or a `Replayer` takes it.

    It runs outside the SDK's sandbox, which would import the module again for every run: the core
    does no I/O and reads no clock.
    """
    members = {
        "flow": flow,
        "concurrent": concurrent,
        "on_outcome": on_outcome,
        "on_start": on_start,
    }
    # The SDK wants the run method on the class itself, under the name that defined it.
    made = type(Execution.__name__, (Execution,), {**members, "run": Execution.run})
    made.__module__ = __name__
    return workflow.defn(name=task_queue(flow, dry_run=dry_run), sandboxed=False)(made)


async def replay(client: Client, handle: WorkflowHandle[Any, Any], made: type) -> Exception | None:
    """Take a class of `workflow_class` through an execution's history, and give what stopped it."""
    replayer = Replayer(
        workflows=[made], namespace=client.namespace, data_converter=client.data_converter
    )
    history = await handle.fetch_history()
    return (await replayer.replay_workflow(history, raise_on_replay_failure=False)).replay_failure


def _if_small(value: dict[str, Any], tags: Tags | None = None) -> dict[str, Any]:
    try:
        small: dict[str, Any] = plain(value, _INLINE_CHARS, tags)
        payloads.pack(small, "the trace", 2 * _INLINE_CHARS)
    except LimitError:
        return {}
    return small
