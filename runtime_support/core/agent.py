"""The `agent` step: a model and its tools, in turn."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

from ..contracts.reasoning import without_reasoning
from ..errors import ContractError, LLMError
from ..limits import DEFAULT_AGENT_ITERS
from ..tools.forms import DeclaredTool
from .calls import Message, ModelRequest, ToolCall, assistant_turn
from .context import Context
from .events import AgentFinished, AgentReplied, AgentStarted, Rejected, ToolDenied
from .model_steps import ModelStep
from .site import Site
from .together import in_groups, use_together

T = TypeVar("T")


class Agent(ModelStep[T]):
    """A tool loop of at most `max_iters` turns, and one more for each answer that is retried.

    A stored conversation never starts again, since its tools may have written. If it failed the
    run by using up its turns or retries, it goes on with a new allowance of both. A fallback
    takes the conversation over where it stands, with the turns that are left and its own retries.
    """

    kind = "agent"

    def __init__(
        self,
        name: str,
        *,
        tools: Sequence[str] = (),
        approve: Sequence[DeclaredTool | str] = (),
        max_iters: int = DEFAULT_AGENT_ITERS,
        **model_step: Any,
    ) -> None:
        super().__init__(name, **model_step)
        self.offered = tools
        """The tools that the model may call. A `check` tool is the step's alone."""
        self.tools = [*tools, *self.tools]
        self.max_iters = max_iters
        self.approve: Mapping[str, DeclaredTool | None] = dict(
            (tool, None) if isinstance(tool, str) else (tool.name, tool) for tool in approve
        )
        """The tools whose calls wait for a person, each with its declaration if it has one."""
        self._conditions: Mapping[str, Callable[..., bool]] = {}

    def approve_if(self, tool: str, condition: Callable[..., bool]) -> Self:
        """This step, asking about a call of `tool` only if `condition` holds for its arguments."""
        step = copy(self)
        step._conditions = {**self._conditions, tool: condition}
        return step

    async def answer_in_turn(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        return await self.answer(ctx, site, request)

    async def answer(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        contract, has_fallback = self.contract, request.fallbacks > 0
        request.tools = [ctx.executor.tool_spec(tool) for tool in self.offered]
        asked = request.model, request.prompt, request.system
        ctx.record(AgentStarted, site, *asked, self.offered, self.max_iters)

        messages: list[Message] = [{"role": "user", "content": request.prompt}]
        ids: set[str] = set()
        spent = ctx.executor.spent_turns(site)
        turn = rejections = retries = earlier_retries = 0
        while turn < spent + self.max_iters + retries:
            request = replace(request, messages=[*messages])
            while earlier := ctx.earlier_fallback(request, turn):
                request, earlier_retries = self.fall_back(ctx, site, request, earlier), retries
            kept = ctx.recall(request)
            try:
                reply = kept or await ctx.call_model(request)
            except LLMError as error:
                if not request.fallbacks:
                    raise
                request, earlier_retries = self.fall_back(ctx, site, request, error), retries
                continue
            said = reply.text, reply.tool_calls
            model = request.model if has_fallback and not kept else None
            ctx.record(AgentReplied, site, reply.usage, turn, *said, kept is not None, model)
            turn += 1
            calls = _with_distinct_ids(reply.tool_calls, ids)
            messages.append(assistant_turn(reply, calls))
            results = await self._results(ctx, site, calls, turn)
            for call, result in zip(calls, results, strict=True):
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if calls:
                continue
            if contract is None:
                output: Any = without_reasoning(reply.text)
            else:
                output, violations = await contract.judge(ctx, self.name, reply.text)
                if violations:
                    rejections += 1
                    retries += turn > spent
                    ctx.record(Rejected, site, None, reply.text, rejections, violations)
                    if retries - earlier_retries > self.retries:
                        if not request.fallbacks:
                            raise self.broken(violations)
                        request = self.fall_back(ctx, site, request, self.broken(violations))
                        earlier_retries = retries
                    messages.append({"role": "user", "content": contract.feedback(violations)})
                    continue
            ctx.record(AgentFinished, site, turn, self.shape.snapshot(output))
            if self.keeps_messages:
                self.keep_messages(ctx, site, request.prompt, messages[1:])
            accepted: T = output
            return accepted
        raise ContractError(
            f"agent step '{self.name}' was still calling tools at its max_iters of {self.max_iters}"
        )

    async def _results(
        self, ctx: Context, site: Site, calls: Sequence[ToolCall], turn: int
    ) -> list[str]:
        """What the model is told of each call. Neighbours that have no effects run together."""

        def may_overlap(call: ToolCall) -> bool:
            is_free = call.name in self.offered and call.name not in self.approve
            return is_free and ctx.executor.is_effect_free(site, call.name)

        results: list[str] = []
        for group in in_groups(calls, may_overlap):
            if len(group) > 1:
                results += await use_together(ctx, self.name, group)
            else:
                own = site.of_call(len(results) + 1, turn)
                results.append(await self._result(ctx, site, own, group[0]))
        return results

    async def _result(self, ctx: Context, site: Site, own: Site, call: ToolCall) -> str:
        """`own` is where a person is asked about this call, if one must be."""
        if call.name in self.approve:
            from .tool_approval import use_if_approved

            rule = self.approve[call.name], self._conditions.get(call.name)
            return await use_if_approved(ctx, own, call, *rule)
        if call.name in self.offered:
            request = ctx.tool_request(self.name, call.name, call.arguments, for_model=True)
            return str(ctx.trace_tool(request, *await ctx.tool_result(request, own)))
        code = "tool-not-allowed"
        denial = f"error: {code}: tool '{call.name}' is not available to this agent"
        ctx.record(ToolDenied, site, call.name, call.arguments, code, denial)
        return denial


def _with_distinct_ids(calls: Sequence[ToolCall], used: set[str]) -> tuple[ToolCall, ...]:
    """The calls of a turn, with a new id for each whose own is empty or repeats in the turn."""
    used.update(call.id for call in calls)
    distinct: dict[str, ToolCall] = {}
    for call in calls:
        if not call.id or call.id in distinct:
            number = len(used)
            while f"call_{number}" in used:
                number += 1
            call = replace(call, id=f"call_{number}")
            used.add(call.id)
        distinct[call.id] = call
    return tuple(distinct.values())
