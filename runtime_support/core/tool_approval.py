"""An agent's tool call that waits for a person's yes."""

from collections.abc import Callable
from dataclasses import replace

from ..contracts.values import compact, plain
from ..tools.arguments import typed_arguments
from ..tools.calls import ToolRequest, ToolResult
from ..tools.forms import DeclaredTool
from .calls import ToolCall
from .context import Context
from .events import ToolDenied
from .once import NOT_REPEATED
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

    The arguments are validated first, by the declaration and then by the tool's own hints.
    """
    arguments, typed, invalid = call.arguments, {}, None
    try:
        typed = typed_arguments(declared, arguments)
        given = {name: value for name, value in typed.items() if name in arguments}
        arguments = plain(given, tags=declared.tags if declared else None)
    except ValueError as error:
        invalid = ToolResult(f"error: InvalidArguments: {error}", failed=True)
    request = ctx.tool_request(site.step, call.name, arguments, for_model=True)
    journal = ctx.executor.journal
    if kept := journal.recall(request) if journal else None:
        result: ToolResult = kept
    elif refusal := invalid or await _refusal(
        ctx, site, request, not condition or condition(*typed.values())
    ):
        result = refusal
        if journal:
            journal.keep(request, result)
    else:
        result = await ctx.call_tool(request, site)
    if result != _REFUSED:
        return str(ctx.trace_tool(request, result, kept is not None))
    ctx.note_failure(request)
    ctx.record(ToolDenied, Site(request.site), call.name, arguments, "not-approved", result.value)
    return str(result.value)


async def _refusal(
    ctx: Context, site: Site, request: ToolRequest, needs_approval: bool
) -> ToolResult | None:
    """What the model is told in place of a result, unless the call may be made."""
    journal = ctx.executor.journal
    if journal and journal.lost_tries(request):  # It has begun, so it was allowed.
        return None
    if ctx.may_not_repeat(request):
        return NOT_REPEATED
    if not (needs_approval or journal):
        return None
    await ctx.commit()
    preview = await ctx.executor.preview(request)
    if preview.failed:
        return preview
    text = f"Call the tool '{request.tool}' with {compact(preview.value)}?"
    question = replace(ctx.question_at(site, text), tool=request.tool, arguments=preview.value)
    # An edited condition undoes no refusal.
    if needs_approval or (journal and journal.answer(question) is False):
        return None if await ctx.ask_person(question) else _REFUSED
    return None
