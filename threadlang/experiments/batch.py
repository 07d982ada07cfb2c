"""Running a workflow over many rows, each as a durable run."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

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
    config = runner.workflow.configure(runner.client, runner.tools, runner.options, durable=True)
    read_only = {name: tool.effect_free for name, tool in config.tools.items()}
    return Batch(runner, source, settings, runner.workflow.is_dry(config), read_only, earlier)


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
