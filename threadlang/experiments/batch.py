"""Running a workflow over many rows, each as a durable run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from runtime_support.hosts import BlockingHost
from runtime_support.store.durable import is_dry, refuse_unrepeatable

from .many import Outcome, Runner, run_in_order
from .reruns import Batch, Plan
from .rows import Row


def prepare(
    runner: Runner,
    source: str,
    settings: Mapping[str, str | None],
    earlier: Literal["rerun", "keep"] | None,
) -> Batch:
    """Check once, and not for each row, that the client and the tools will do."""
    host = BlockingHost()
    runner.workflow.equip(host, runner.client, runner.tools)
    refuse_unrepeatable(host)
    read_only = {name: tool.effect_free for name, tool in host.tools.items()}
    return Batch(runner, source, settings, is_dry(runner.workflow, host), read_only, earlier)


async def run_batch(
    runner: Runner,
    plan: Plan,
    rows: Iterable[Row],
    concurrency: int,
    deliver: Callable[[Row, Outcome], object],
    on_busy: Callable[[], object],
) -> None:
    """Deliver each row's outcome, in row order."""

    async def run(row: Row) -> Outcome:
        if row.inputs is None or row.line in plan.problems:
            return Outcome(None, "invalid", error=plan.problems[row.line])
        return await runner.finish(plan.runs[row.line].run_id, row.inputs, on_busy)

    await run_in_order(rows, run, deliver, concurrency)
