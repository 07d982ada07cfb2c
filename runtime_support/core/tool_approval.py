"""An agent's tool call that waits for a person's yes."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..contracts.values import compact, plain
from ..tools.arguments import typed_arguments
from ..tools.calls import ToolRequest, ToolResult
from ..tools.forms import DeclaredTool
from .calls import ToolCall
from .context import Context
from .events import ToolDenied
from .site import Site

_REFUSED = ToolResult(
    "error: not-approved: a person refused this call, and it was not made", failed=True
)


async def use_if_approved(
    ctx: Context,
    site: Site,
    call: ToolCall,
    declared: DeclaredTool | None,
    condition: Callable[..., bool] | None,
) -> str:
    """What the model is told of a call whose question, if it needs one, is asked at `site`.

    The arguments are validated first. The condition, the person and the tool all get the result.
    """
    arguments, typed, refusal = call.arguments, {}, _REFUSED
    try:
        typed = typed_arguments(declared, arguments)
        given = {name: value for name, value in typed.items() if name in arguments}
        arguments = plain(given, tags=declared.tags if declared else None)
    except ValueError as error:
        refusal = ToolResult(f"error: InvalidArguments: {error}", failed=True)
    request = ctx.tool_request(site.step, call.name, arguments, for_model=True)
    journal, is_valid = ctx.executor.journal, refusal is _REFUSED
    if kept := journal.recall(request) if journal else None:
        result: ToolResult = kept
    elif is_valid and await _may_call(
        ctx, site, request, not condition or condition(*typed.values())
    ):
        result = await ctx.call_tool(request)
    else:
        result = refusal
        if journal:
            journal.keep(request, result)
    if result != _REFUSED:
        return str(ctx.trace_tool(request, result, kept is not None))
    ctx.note_failure(request)
    ctx.record(ToolDenied, Site(request.site), call.name, arguments, "not-approved", result.value)
    return str(result.value)


async def _may_call(ctx: Context, site: Site, request: ToolRequest, needs_approval: bool) -> bool:
    assert isinstance(request.arguments, Mapping)
    text = f"Call the tool '{request.tool}' with {compact(request.arguments)}?"
    question = replace(ctx.question_at(site, text), tool=request.tool, arguments=request.arguments)
    if journal := ctx.executor.journal:
        if journal.lost_tries(request):  # It has begun, so it was allowed.
            return True
        needs_approval |= (
            journal.answer(question) is False
        )  # An edited condition undoes no refusal.
    return not needs_approval or bool(await ctx.ask_person(question))
