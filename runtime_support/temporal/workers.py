"""The worker's side: the client and the tools, behind activities named for their steps."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from ..core.asyncio_executor import AsyncioExecutor
from ..core.config import Config, process_observers
from ..core.model_steps import ModelStep
from ..core.workflow import AnyWorkflow
from ..errors import WorkflowError
from ..regex.match import afullmatch
from ..tools.calls import OutcomeUnknown, ToolRequest
from . import codec, payloads
from .earlier import Earlier
from .execution import workflow_class
from .routing import MATCHES, MEASURE, PREVIEW, RECALL, activity_name, task_queue

logger = logging.getLogger("threadlang.temporal")

_HEARTBEAT_SECONDS = 1.0


class Registration:
    """The `workflows` and `activities` to give a `Worker` of the application's own."""

    def __init__(
        self, *flows: AnyWorkflow, llm_client: object = None, tools: object = None
    ) -> None:
        self.workflows: list[type] = []
        self._served: dict[str, tuple[AnyWorkflow, Config]] = {}
        self._earlier = Earlier()
        names: set[str] = set()
        for flow in flows:
            config = flow.configure(llm_client, tools, {}, durable=True)
            dry, concurrent = config.client.dry_run, config.client.concurrent
            self._served[task_queue(flow, dry_run=dry)] = flow, config
            self.workflows.append(workflow_class(flow, dry_run=dry, concurrent=concurrent))
            calling = (s for s in flow.all_steps if isinstance(s, ModelStep) or s.tools)
            names.update(activity_name(step.name) for step in calling)
        self.task_queues = [*self._served]
        """Where each workflow's runs go, unless their caller names another queue."""
        self.activities: list[Callable[..., Any]] = [
            _matches,
            _measure,
            self._preview,
            self._recall,
            *map(self._named, sorted(names)),
        ]

    def _named(self, name: str) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def perform(sent: RawValue) -> RawValue:
            with _heartbeats(), _final_errors():
                call = payloads.unpack(sent)
                if reply := await self._earlier.reply(call):
                    return reply
                executor = self._executor(call)
                if not (tries := await self._lost_tries(executor, call)):
                    with suppress(OutcomeUnknown):
                        reply = await _perform(executor, call)
                        codec.require_fit(await codec.size_on_this_worker(reply), "the reply")
                        return reply
                return payloads.pack({payloads.LOST: tries or 1}, "the reply")

        return perform

    async def _lost_tries(self, executor: AsyncioExecutor, call: dict[str, Any]) -> int:
        """How often a lost worker or a failed start began this call, if it must not be repeated."""
        if "tool" not in call:
            return 0
        request = ToolRequest(**call["tool"])
        if not (executor.at_most_once(request) or await self._earlier.refused(call, request)):
            return 0
        earlier = 0 if "again" in call else await self._earlier.lost_tries(call)
        return earlier or int(activity.info().attempt > 1)

    @activity.defn(name=PREVIEW)
    async def _preview(self, sent: RawValue) -> RawValue:
        with _final_errors():
            call = payloads.unpack(sent)
            value, failed, _ = await self._executor(call).preview(ToolRequest(**call["tool"]))
            return payloads.pack([value, failed], "the question")

    @activity.defn(name=RECALL)
    async def _recall(self, sent: RawValue) -> RawValue:
        return payloads.pack(await self._earlier.answer(*payloads.unpack(sent)), "the answer")

    def _executor(self, call: dict[str, Any]) -> AsyncioExecutor:
        info = activity.info()
        if (served := self._served.get(info.workflow_type or "")) is None:
            raise ApplicationError(f"this worker does not have {info.workflow_type}")
        flow, config = served
        observers = tuple(process_observers)
        prices, key_scope = call.get("prices"), call.get("key_scope")
        executor = AsyncioExecutor(
            config._replace(run_id=info.workflow_id, observers=observers, prices=prices)
        )
        scope = f"{key_scope}:" if key_scope else ""  # A run that 1.0 started has none.
        executor.identity = f"{scope}{flow.fingerprint}:{info.workflow_id}"
        return executor


def worker(
    client: Client,
    flow: AnyWorkflow,
    *,
    llm_client: object = None,
    tools: object = None,
    **options: Any,
) -> Worker:
    """A worker for one workflow, on its own task queue. `options` are those of `Worker`."""
    registered = Registration(flow, llm_client=llm_client, tools=tools)
    defaults: dict[str, Any] = {
        "task_queue": registered.task_queues[0],
        # How soon a lost worker's runs move on, and how soon a call learns of its cancellation.
        "sticky_queue_schedule_to_start_timeout": timedelta(seconds=2),
        "max_heartbeat_throttle_interval": timedelta(seconds=_HEARTBEAT_SECONDS),
        "graceful_shutdown_timeout": timedelta(seconds=30),
    }
    return Worker(
        client,
        workflows=registered.workflows,
        activities=registered.activities,
        **defaults | options,
    )


async def _perform(executor: AsyncioExecutor, sent: dict[str, Any]) -> RawValue:
    if "model" in sent:
        tools = executor.config.tools
        turn = await executor.model(asked := payloads.to_request(sent["model"], tools))
        # A null usage tells the reply from one that a worker of 1.0 sent.
        reply = payloads.non_default_fields(turn) | {"usage": turn.usage or None}
        if len(turn.tool_calls) > 1:  # Only a worker has the tools, and can tell which may overlap.
            reply["effect_free"] = [t.name for t in asked.tools if tools[t.name].effect_free]
        return payloads.pack(reply, "the model's reply")
    request = ToolRequest(**sent["tool"])
    result, failed, skipped = await executor.tool(request)
    reply = {"result": result, "failed": failed, "skipped": skipped}
    return payloads.pack(reply, f"the result of tool '{request.tool}'")


@activity.defn(name=MEASURE)
async def _measure(sent: RawValue) -> int:
    return await codec.size_on_this_worker(sent)


@activity.defn(name=MATCHES)
async def _matches(sent: RawValue) -> bool:
    with _final_errors():
        return await afullmatch(*payloads.unpack(sent))


@contextmanager
def _final_errors() -> Iterator[None]:
    try:
        yield
    except WorkflowError as error:
        logger.warning("run %r: %r", activity.info().workflow_id, error)
        # Its causes stay here: they may quote a key.
        raise payloads.from_error(error) from None


@contextmanager
def _heartbeats() -> Iterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
