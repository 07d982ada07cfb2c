"""Throughput on Temporal, beside a hand-written workflow with the same three activities.

    python tests/benchmarks/temporal.py HOST:PORT

Both sides run in worker processes with the same settings, outside the SDK's sandbox, and call the
same instant client. Rounds alternate between them, and each side's figure is its median.
"""

import asyncio
import statistics
import sys
import time
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from runtime_support import temporal
from threadlang import compile_source

RUNS = 60
AT_ONCE = 20
ROUNDS = 5

SOURCE = """thread Bench { steps {
  step outline { llm "m" { "Outline: " + inputs.topic } }
  step draft { llm "m" { "Draft: " + steps.outline.output } }
  step polish { llm "m" { "Polish: " + steps.draft.output } }
} emit text { steps.polish.output } }"""


class Instant:
    async def complete(self, model, prompt):
        return prompt.upper()


@activity.defn
async def complete(model: str, prompt: str) -> str:
    return await Instant().complete(model, prompt)


@workflow.defn(sandboxed=False)
class HandWritten:
    @workflow.run
    async def run(self, text: str) -> str:
        for task in ("Outline", "Draft", "Polish"):
            text = await workflow.execute_activity(
                complete,
                args=["m", f"{task}: {text}"],
                start_to_close_timeout=timedelta(hours=24),
                heartbeat_timeout=timedelta(seconds=8),
                retry_policy=RetryPolicy(maximum_attempts=5),
            )
        return text


def _generated():
    module = {"__name__": "bench_flow"}
    exec(compile(compile_source(SOURCE), "bench_flow.py", "exec"), module)
    return module["WORKFLOW"]


async def _serve(address, queue):
    """Serve both sides until standard input closes."""
    client = await temporal.connect(address)
    flow = _generated()
    async with (
        temporal.worker(client, flow, llm_client=Instant(), task_queue=f"{queue}-ours"),
        Worker(
            client,
            task_queue=f"{queue}-theirs",
            workflows=[HandWritten],
            activities=[complete],
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        ),
    ):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def _rate(one_run, runs):
    numbers = iter(range(runs))

    async def caller():
        for number in numbers:
            assert await one_run(f"t{number}") == f"POLISH: DRAFT: OUTLINE: T{number}"

    started = time.perf_counter()
    await asyncio.gather(*[caller() for _ in range(AT_ONCE)])
    return runs / (time.perf_counter() - started)


async def _compare(address, workers):
    client, queue = await temporal.connect(address), f"bench-{uuid.uuid4().hex}"
    flow = _generated()

    async def ours(topic):
        result = await temporal.arun(client, flow, {"topic": topic}, task_queue=f"{queue}-ours")
        return result.output

    def theirs(topic):
        names = {"id": uuid.uuid4().hex, "task_queue": f"{queue}-theirs"}
        return client.execute_workflow(HandWritten.run, topic, **names)

    command = [sys.executable, __file__, address, queue]
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    rates = {ours: [], theirs: []}
    processes = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(workers)]
    try:
        for process in processes:
            if not await process.stdout.readline():
                raise RuntimeError("a worker did not start")
        for side in rates:
            await _rate(side, AT_ONCE)
        for number in range(ROUNDS):
            for side in (ours, theirs) if number % 2 else (theirs, ours):
                rates[side].append(await _rate(side, RUNS))
    finally:
        for process in processes:
            process.stdin.close()
        await asyncio.gather(*[process.wait() for process in processes])
    return {
        "name": f"Temporal, three activities a run, {workers} worker{'s' * (workers > 1)}",
        "unit": "runs/s",
        "ours": statistics.median(rates[ours]),
        "hand_written": statistics.median(rates[theirs]),
    }


def measure(address: str) -> list[dict]:
    return [asyncio.run(_compare(address, workers)) for workers in (1, 2)]


if __name__ == "__main__":
    if len(sys.argv) == 3:
        asyncio.run(_serve(*sys.argv[1:]))
    else:
        for row in measure(sys.argv[1]):
            ours, theirs = row["ours"], row["hand_written"]
            print(f"{row['name']}: {ours:.1f} against {theirs:.1f} runs/s, {ours / theirs:.2f}x")
