"""The steps that call a model: `llm`, `route`, `agent` and `emit llm`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from . import trace
from .calls import AgentTurn, Message, ModelRequest, ToolCall
from .contracts import Contract, OneOf, Rule
from .errors import ContractError
from .limits import DEFAULT_AGENT_ITERS, DEFAULT_RETRIES, MAX_TEXT_CHARS
from .reasoning import without_reasoning
from .steps import TEXT, Step
from .values import plain, too_long

if TYPE_CHECKING:
    from .run import Run

T = TypeVar("T")


class ModelStep(Step[T]):
    def __init__(
        self,
        name: str,
        model: str,
        max_tokens: int | None,
        expect: Sequence[Rule] = (),
        returns: object = None,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        self.name = name
        self.model = model
        self.max_tokens = max_tokens
        self.retries = retries
        self.contract = contract = Contract(expect, returns) if expect or returns else None
        self.shape = (contract and contract.shape) or TEXT
        self.tools = [check.tool.name for check in contract.checks] if contract else ()

    def request(self, ctx: Run, prompt: str, system: str | None) -> ModelRequest:
        """The step's first request, with the contract after the prompt."""
        if len(prompt) + len(system or "") > MAX_TEXT_CHARS:
            raise too_long("a text")
        models = ctx.host.models
        model = models.get(self.model, models.get("*", self.model)) if models else self.model
        request = ModelRequest(
            model, prompt, self.name, ctx.site(self.name), system, self.max_tokens
        )
        if contract := self.contract:
            request.prompt += contract.instructions
            request.options = contract.labels.labels if contract.labels else None
            request.schema = contract.schema
            request.patterns = contract.patterns
            request.max_chars = contract.max_chars
        return request

    def broken(self, violations: Sequence[str]) -> ContractError:
        replies = "its reply" if self.retries == 0 else f"all {self.retries + 1} replies"
        return ContractError(
            f"step '{self.name}' rejected {replies}; the last violation: {'; '.join(violations)}"
        )


class LLM(ModelStep[T]):
    def __init__(
        self,
        name: str,
        *,
        model: str,
        expect: Sequence[Rule] = (),
        returns: object = None,
        retries: int = DEFAULT_RETRIES,
        max_tokens: int | None = None,
    ) -> None:
        super().__init__(name, model, max_tokens, expect, returns, retries)

    async def perform(self, ctx: Run, argument: str, system: str | None) -> T:
        name, contract = self.name, self.contract
        request = first = self.request(ctx, argument, system)
        attempt = 1
        while True:
            reply = await ctx.ask(request, (trace.calling, name, request.model, request.prompt))
            if contract is None:
                output: Any = without_reasoning(reply.text)
                break
            output, violations = await contract.judge(ctx, name, reply.text)
            if not violations:
                break
            rejection = (trace.rejected, name, reply.text, violations, attempt)
            ctx.record(trace.billed(rejection, reply.usage))
            if attempt > self.retries:
                raise self.broken(violations)
            attempt += 1
            feedback = contract.feedback(violations, reply.text)
            request = replace(first, prompt=f"{first.prompt}\n\n{feedback}")
        ctx.record(trace.billed((trace.produced, name, plain(output)), reply.usage))
        accepted: T = output
        return accepted


class EmitLLM(ModelStep[str]):
    def __init__(self, *, model: str) -> None:
        super().__init__(trace.EMIT, model, None)

    async def perform(self, ctx: Run, argument: str, system: str | None) -> str:
        request = self.request(ctx, argument, system)
        reply = await ctx.ask(request, (trace.emit_calling, self.name, request.model, argument))
        ctx.emit_usage = reply.usage
        return without_reasoning(reply.text)


class Route(ModelStep[T]):
    """`arms` and `otherwise` name their targets for the trace; the caller takes the jump."""

    def __init__(
        self,
        name: str,
        *,
        model: str,
        arms: Mapping[str, str],
        otherwise: str | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self.choice = OneOf(*arms)
        super().__init__(name, model, max_tokens, [self.choice])
        self.arms = arms
        self.otherwise = otherwise

    async def perform(self, ctx: Run, argument: str, system: str | None) -> T:
        name, labels = self.name, self.choice.labels
        request = self.request(ctx, argument, system)
        attempt = 1
        while True:
            event = (trace.route_calling, name, request.model, request.prompt, self.arms, attempt)
            reply = await ctx.ask(request, event)
            if (label := labels.find(reply.text)) is not None:
                ctx.record(trace.billed(self._chose(label, resumed=False), reply.usage))
                break
            rejection = (trace.route_rejected, name, reply.text, self.arms, attempt)
            ctx.record(trace.billed(rejection, reply.usage))
            if attempt > self.retries:
                if self.otherwise is None:
                    raise ContractError(
                        f"route step '{name}' got none of its labels ({', '.join(self.arms)}) in "
                        f"two replies, and has no else; the last was {reply.text[:200]!r}"
                    )
                label = without_reasoning(reply.text).strip()
                ctx.record(self._chose(label, resumed=False))
                break
            attempt += 1
            feedback = "Your previous reply was not one of the allowed labels."
            prompt = f"{request.prompt}\n\n{feedback} {self.choice.instruction}"
            request = replace(request, prompt=prompt)
        output: T = self.shape.convert(label)
        return output

    def restore(self, ctx: Run, saved: object) -> T:
        ctx.record((trace.resumed, self.name, "route", saved))
        ctx.record(self._chose(str(saved), resumed=True))
        output: T = self.shape.convert(saved)
        return output

    def _chose(self, output: str, *, resumed: bool) -> trace.Entry:
        target = self.arms.get(output, self.otherwise)
        return (trace.route_chose, self.name, output, target, resumed)


class Agent(ModelStep[T]):
    """A tool loop of at most `max_iters` turns, and one more for each answer that is retried."""

    def __init__(
        self,
        name: str,
        *,
        model: str,
        tools: Sequence[str] = (),
        max_iters: int = DEFAULT_AGENT_ITERS,
        returns: object = None,
        retries: int = DEFAULT_RETRIES,
        max_tokens: int | None = None,
    ) -> None:
        super().__init__(name, model, max_tokens, (), returns, retries)
        self.tools = tools
        self.max_iters = max_iters

    async def perform(self, ctx: Run, argument: str, system: str | None) -> T:
        name, contract = self.name, self.contract
        request = self.request(ctx, argument, system)
        request.tools = [ctx.host.tools[tool].spec for tool in self.tools]
        started = (trace.agent_started, name, request.model, request.prompt)
        ctx.record(trace.noting((*started, self.tools, self.max_iters), system=system))
        messages: list[Message] = [{"role": "user", "content": request.prompt}]
        ids: set[str] = set()
        turn = rejections = 0
        while turn < self.max_iters + rejections:
            asked = replace(request, messages=[*messages])
            replayed = ctx.recall(asked)
            reply = replayed or await ctx.pay(asked)
            event = trace.noting((trace.agent_turn, name, turn, reply), replayed=bool(replayed))
            ctx.record(trace.billed(event, reply.usage))
            turn += 1
            calls = _with_distinct_ids(reply.tool_calls, ids)
            messages.append(_assistant_message(reply, calls))
            for call in calls:
                result = await self._observe(ctx, call)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
            if calls:
                continue
            if contract is None:
                output: Any = without_reasoning(reply.text)
            else:
                output, violations = await contract.judge(ctx, name, reply.text)
                if violations:
                    rejections += 1
                    ctx.record((trace.rejected, name, reply.text, violations, rejections))
                    if rejections > self.retries:
                        raise self.broken(violations)
                    messages.append({"role": "user", "content": contract.feedback(violations)})
                    continue
            ctx.record((trace.agent_finished, name, turn, plain(output)))
            accepted: T = output
            return accepted
        raise ContractError(
            f"agent step '{name}' was still calling tools at its max_iters of {self.max_iters}"
        )

    async def _observe(self, ctx: Run, call: ToolCall) -> str:
        if call.name in self.tools:
            observation: str = await ctx.use_tool(
                self.name, call.name, call.arguments, for_model=True
            )
            return observation
        code = "tool-not-allowed"
        denial = f"error: {code}: tool '{call.name}' is not available to this agent"
        ctx.record((trace.tool_denied, self.name, call, code, denial))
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


def _assistant_message(reply: AgentTurn, calls: Sequence[ToolCall]) -> Message:
    message = {"role": "assistant", "text": reply.text, "tool_calls": calls}
    if reply.provider_state is not None:
        message["provider_state"] = reply.provider_state
    return message
