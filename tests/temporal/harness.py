"""Workers in the test's own process, each on a task queue that no other test uses."""

import asyncio
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client
from temporalio.worker import Replayer

import runtime_support as rt
from runtime_support import temporal
from tests.support import load_module


def unique():
    return uuid.uuid4().hex[:12]


def flow_of(source):
    return load_module(source).WORKFLOW


def within(seconds, coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, seconds))


async def until(probe):
    """The first true value of an async function."""
    while not (found := await probe()):
        await asyncio.sleep(0.03)
    return found


class Echo:
    def __init__(self):
        self.prompts = []

    async def complete(self, model, prompt):
        self.prompts.append(prompt)
        return f"<{prompt}>"


@dataclass
class Served:
    client: Client
    flow: rt.Workflow
    queue: str
    dry_run: bool

    async def start(self, inputs=None, **options):
        options = {"task_queue": self.queue, "dry_run": self.dry_run} | options
        return await temporal.start(self.client, self.flow, inputs or {}, **options)

    async def run(self, inputs=None, **options):
        return await (await self.start(inputs, **options)).result()

    async def questions(self, run, count=1):
        async def probe():
            found = await temporal.questions(self.client, run.run_id)
            return len(found) == count and found

        return await until(probe)


@asynccontextmanager
async def serving(server, flow, llm_client=None, tools=None, *, queue=None, **options):
    client = await temporal.connect(server) if isinstance(server, str) else server
    queue = queue or f"test-{unique()}"
    options |= {"task_queue": queue, "graceful_shutdown_timeout": timedelta()}
    async with temporal.worker(client, flow, llm_client=llm_client, tools=tools, **options):
        yield Served(client, flow, queue, getattr(llm_client, "dry_run", False))


async def ending(awaitable):
    """All that a user can see of how a run ended."""
    try:
        result = await awaitable
    except rt.WorkflowError as error:
        return type(error), str(error), error.step, error.site, repr(error.trace)
    return repr(result.output), repr(result.step_outputs), repr(result.trace)


async def events(run, kind):
    wanted = EventType.Value(f"EVENT_TYPE_{kind.upper()}")
    history = await run.handle.fetch_history()
    return [
        getattr(event, f"{kind}_event_attributes")
        for event in history.events
        if event.event_type == wanted
    ]


async def replay(flow, history, **options):
    await Replayer(workflows=[temporal.workflow_class(flow, **options)]).replay_workflow(history)
