"""Running a workflow over many rows, each as a durable run.

A row's run id comes from what the row holds and not from its line. So the same batch finds its
runs again, also after rows were added, mended or moved.
"""

import asyncio
import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from runtime_support import InputError, Options, StoreError, Suspended, Workflow, WorkflowError
from runtime_support.hosts import BlockingHost
from runtime_support.store import RunBusy, RunCancelled, RunMismatch
from runtime_support.store.durable import is_dry, refuse_unrepeatable
from runtime_support.store.log import canonical
from runtime_support.values import plain

Outcome = dict[str, Any]

_AHEAD = 64
"""How many results each worker may hold while an earlier row is still running."""


@dataclass(frozen=True, slots=True)
class Row:
    """A line's inputs, or why it has none."""

    line: int
    inputs: Mapping[str, object] | None = None
    problem: str = ""


async def run_batch(
    workflow: Workflow[Any, Any, Any],
    rows: Iterable[Row],
    client: object,
    tools: object,
    options: Options,
    *,
    concurrency: int,
    deliver: Callable[[Outcome], object],
) -> None:
    """Deliver each row's outcome, in row order. A store that cannot be used stops the batch."""
    host = BlockingHost()
    workflow.equip(host, client, tools)
    refuse_unrepeatable(host)
    batch = workflow.fingerprint, is_dry(workflow, host), options.get("models")
    seen: Counter[bytes] = Counter()
    places = asyncio.Semaphore(concurrency)

    def identify(inputs: Mapping[str, object]) -> str:
        content = hashlib.sha256(canonical([batch, inputs]).encode()).digest()[:16]
        seen[content] += 1  # Equal rows are separate runs, as when sampling.
        return content.hex() + (f"-{seen[content]}" if seen[content] > 1 else "")

    async def run(row: Row) -> Outcome:
        try:
            if row.inputs is None:
                raise InputError(row.problem)
            workflow.inputs.check(row.inputs)
        except WorkflowError as error:
            return {"line": row.line, "run_id": None, "status": "invalid", "error": str(error)}
        outcome: Outcome = {"line": row.line, "run_id": identify(row.inputs)}
        try:
            own: Options = {**options, "run_id": outcome["run_id"]}
            result = await workflow.arun(row.inputs, client, tools, own)
        except Suspended as waits:
            return outcome | {"status": "waiting", "waiting": waits.waiting}
        except WorkflowError as error:
            own_fault = isinstance(error, RunBusy | RunCancelled | RunMismatch)
            if isinstance(error, StoreError) and not own_fault:
                broken.append(error)
            return outcome | {"status": "failed", "error": str(error)}
        return outcome | {"status": "completed", "output": plain(result.output)}

    async def deliver_first() -> None:
        outcome = await started[0]
        started.popleft()
        if broken:
            raise broken[0]
        deliver(outcome)

    broken: list[StoreError] = []
    started: deque[asyncio.Task[Outcome]] = deque()
    try:
        for row in rows:
            await places.acquire()
            while started and (broken or started[0].done() or len(started) >= concurrency * _AHEAD):
                await deliver_first()
            started.append(asyncio.create_task(run(row)))
            started[-1].add_done_callback(lambda _: places.release())
        while started:
            await deliver_first()
    finally:
        for task in started:
            task.cancel()
        await asyncio.gather(*started, return_exceptions=True)
