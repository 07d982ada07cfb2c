"""The worker's side: the client and the tools, behind activities named for their steps."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from ..asyncio_host import AsyncioHost
from ..calls import ToolRequest
from ..errors import WorkflowError
from ..hosts import Host
from ..model_steps import ModelStep
from ..regex import afullmatch
from ..store.durable import refuse_unrepeatable
from . import payloads
from .execution import workflow_class
from .history import EarlierReplies
from .routing import MATCHES, AnyWorkflow, activity_name, all_steps, task_queue

logger = logging.getLogger("threadlang.temporal")

_HEARTBEAT_SECONDS = 1.0


class Registration:
    """The `workflows` and `activities` to give a `Worker` of the application's own."""

    def __init__(
        self, *flows: AnyWorkflow, llm_client: object = None, tools: object = None
    ) -> None:
        self.workflows: list[type] = []
        self._hosts: dict[str, Host] = {}
        self._earlier = EarlierReplies()
        names: set[str] = set()
        for flow in flows:
            host = AsyncioHost()
            flow.equip(host, llm_client, tools)
            refuse_unrepeatable(host)
            self._hosts[task_queue(flow, dry_run=host.dry)] = host
            self.workflows.append(workflow_class(flow, dry_run=host.dry, concurrent=host.overlaps))
            calling = (s for s in all_steps(flow) if isinstance(s, ModelStep) or s.tools)
            names.update(activity_name(step.name) for step in calling)
        self.task_queues = [*self._hosts]
        """Where each workflow's runs go, unless their caller names another queue."""
        self.activities: list[Callable[..., Any]] = [_matches, *map(self._named, sorted(names))]

    def _named(self, name: str) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def perform(sent: RawValue) -> RawValue:
            with _heartbeats(), _final_errors():
                call = payloads.unpack(sent)
                reply = await self._earlier.find(call)
                return reply or await _perform(self._host(call.get("key_scope")), call)

        return perform

    def _host(self, key_scope: str | None) -> Host:
        info = activity.info()
        if (prepared := self._hosts.get(info.workflow_type or "")) is None:
            raise ApplicationError(f"this worker does not have {info.workflow_type}")
        host = AsyncioHost()
        vars(host).update(vars(prepared))
        host.run_id = info.workflow_id
        if key_scope:  # A run that 1.0 started has none, and keeps its keys.
            host.identity = f"{key_scope}:{host.identity}"
        return host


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


async def _perform(host: Host, sent: dict[str, Any]) -> RawValue:
    if "model" in sent:
        turn = await host.model(payloads.to_request(sent["model"], host.tools))
        return payloads.pack(payloads.non_default_fields(turn), "the model's reply")
    request = ToolRequest(**sent["tool"])
    reply = {"result": await host.tool(request), "skipped": host.skips(request.tool)}
    return payloads.pack(reply, f"the result of tool '{request.tool}'")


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
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        timer = loop.call_later(_HEARTBEAT_SECONDS, beat)
        activity.heartbeat()

    timer = loop.call_later(_HEARTBEAT_SECONDS, beat)
    try:
        yield
    finally:
        timer.cancel()
