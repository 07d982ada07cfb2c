"""Making an agent's tool calls at the same time, with the trace and keys of calls made in order."""

from collections.abc import Callable, Iterator, Sequence

from ..tools.calls import ToolResult
from .calls import ToolCall
from .context import Context
from .parallel import Branch, fan_out


def in_groups(
    calls: Sequence[ToolCall], may_overlap: Callable[[ToolCall], bool]
) -> Iterator[list[ToolCall]]:
    """The calls of a turn in their order, cut into groups that may each run together.

    A call that repeats another waits for it, since its idempotency key depends on whether that
    one failed, and a store tells their results apart only by their order.
    """
    import json

    group: dict[str, ToolCall] = {}
    for call in calls:
        alone = len(calls) == 1 or not may_overlap(call)
        text = "" if alone else json.dumps([call.name, call.arguments], sort_keys=True, default=str)
        if group and (alone or text in group):
            yield [*group.values()]
            group = {}
        if alone:
            yield [call]
        else:
            group[text] = call
    if group:
        yield [*group.values()]


async def use_together(ctx: Context, step: str, calls: Sequence[ToolCall]) -> list[str]:
    """What the model is told of each call. A call is traced once those before it have been."""
    import threading

    requests = [ctx.tool_request(step, c.name, c.arguments, for_model=True) for c in calls]
    finished: dict[int, tuple[ToolResult, bool]] = {}
    told: list[str] = []
    tracing = threading.Lock()

    async def make(branch: Context, index: int) -> None:
        finished[index] = await branch.tool_result(requests[index])
        with tracing:
            while (first := len(told)) in finished:
                told.append(ctx.trace_tool(requests[first], *finished.pop(first)))

    await fan_out(ctx, [Branch(make, (index,)) for index in range(len(calls))])
    return told
