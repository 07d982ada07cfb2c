"""The steps that ask a model one thing: `llm`, `route` and `emit llm`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ..contracts.reasoning import without_reasoning
from ..contracts.rules import Contract, OneOf, Rule
from ..contracts.values import too_long
from ..errors import ContractError
from ..limits import DEFAULT_RETRIES, MAX_TEXT_CHARS
from .calls import ModelRequest, ModelSettings
from .context import Context
from .events import Produced, Rejected, Resumed, RouteChose
from .site import EMIT, Site
from .steps import TEXT, Step

T = TypeVar("T")


class ModelStep(Step[str, T]):
    """`settings` are the fields of `ModelSettings`."""

    def __init__(
        self,
        name: str,
        *,
        model: str,
        expect: Sequence[Rule] = (),
        returns: object = None,
        retries: int = DEFAULT_RETRIES,
        **settings: Any,
    ) -> None:
        super().__init__(name)
        self.model = model
        self.settings = ModelSettings(**settings)
        self.retries = retries
        self.contract = contract = Contract(expect, returns) if expect or returns else None
        self.shape = (contract and contract.shape) or TEXT
        self.tools = [check.tool.name for check in contract.checks] if contract else ()
        self._stated = settings

    def request(self, ctx: Context, site: Site, prompt: str, system: str | None) -> ModelRequest:
        """The step's first request, with the contract after the prompt."""
        if (len(prompt) + len(system) if system else len(prompt)) > MAX_TEXT_CHARS:
            raise too_long("a text")
        models = ctx.executor.config.models
        model = models.get(self.model, models.get("*", self.model)) if models else self.model
        request = ModelRequest(model, prompt, self.name, site, system)
        if self._stated:
            for name, value in self._stated.items():
                setattr(request, name, value)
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
    kind = "llm"

    async def perform(self, ctx: Context, site: Site, given: str, system: str | None) -> T:
        contract = self.contract
        request = first = self.request(ctx, site, given, system)
        attempt = 1
        while True:
            reply = await ctx.ask(site, request)
            if contract is None:
                output: Any = without_reasoning(reply.text)
                break
            output, violations = await contract.judge(ctx, self.name, reply.text)
            if not violations:
                break
            ctx.record(Rejected, site, reply.usage, reply.text, attempt, violations)
            if attempt > self.retries:
                raise self.broken(violations)
            attempt += 1
            feedback = contract.feedback(violations, reply.text)
            request = replace(first, prompt=f"{first.prompt}\n\n{feedback}")
        traced = output if type(output) is str else self.shape.snapshot(output)
        ctx.record(Produced, site, reply.usage, traced, reply.text)
        accepted: T = output
        return accepted


class EmitLLM(ModelStep[str]):
    kind = "llm"

    def __init__(self, *, model: str) -> None:
        super().__init__(EMIT, model=model)

    async def perform(self, ctx: Context, site: Site, given: str, system: str | None) -> str:
        reply = await ctx.ask(site, self.request(ctx, site, given, system))
        ctx.emit_usage, ctx.emit_reply = reply.usage, reply.text
        return without_reasoning(reply.text)


class Route(ModelStep[T]):
    """`arms` and `otherwise` name their targets for the trace; the caller takes the jump."""

    kind = "route"

    def __init__(
        self,
        name: str,
        *,
        model: str,
        arms: Mapping[str, str],
        otherwise: str | None = None,
        **settings: Any,
    ) -> None:
        self.choice = OneOf(*arms)
        super().__init__(name, model=model, expect=[self.choice], **settings)
        self.arms = arms
        self.otherwise = otherwise

    async def perform(self, ctx: Context, site: Site, given: str, system: str | None) -> T:
        labels = self.choice.labels.labels
        request = self.request(ctx, site, given, system)
        attempt = 1
        while True:
            reply = await ctx.ask(site, request, labels, attempt)
            if (label := self.choice.labels.find(reply.text)) is not None:
                ctx.record(
                    RouteChose, site, reply.usage, label, self.arms[label], False, reply.text
                )
                break
            ctx.record(Rejected, site, reply.usage, reply.text, attempt, (), labels)
            if attempt > self.retries:
                if self.otherwise is None:
                    raise ContractError(
                        f"route step '{self.name}' got none of its labels ({', '.join(labels)}) "
                        f"in two replies, and has no else; the last was {reply.text[:200]!r}"
                    )
                label = without_reasoning(reply.text).strip()
                ctx.record(RouteChose, site, None, label, self.otherwise, False)
                break
            attempt += 1
            feedback = "Your previous reply was not one of the allowed labels."
            prompt = f"{request.prompt}\n\n{feedback} {self.choice.instruction}"
            request = replace(request, prompt=prompt)
        output: T = self.shape.convert(label)
        return output

    def restore(self, ctx: Context, site: Site, saved: object) -> T:
        label = str(saved)
        ctx.record(Resumed, site, saved, True)
        ctx.record(RouteChose, site, None, label, self.arms.get(label, self.otherwise), True)
        output: T = self.shape.convert(saved)
        return output
