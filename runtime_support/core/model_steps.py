"""The steps that ask a model one thing: `llm`, `route` and `emit llm`."""

from abc import abstractmethod
from collections.abc import Coroutine, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ..contracts.files import File
from ..contracts.reasoning import without_reasoning
from ..contracts.rules import Contract, OneOf, Rule, one_of_given
from ..contracts.values import too_long
from ..errors import ContractError, LLMError, ModelSkipped, WorkflowError
from ..limits import DEFAULT_RETRIES, MAX_TEXT_CHARS
from .attachments import flattened
from .calls import Message as Turn
from .calls import ModelRequest, assistant_turn
from .config import Config
from .context import Context
from .events import Attached, Continued, FellBack, Produced, Rejected, Resumed, RouteChose, Unused
from .journal import FellBackEarlier
from .models import Model, address, as_model, checked_settings, replaced
from .sharing import Part, shared_ends
from .site import EMIT, MESSAGES_OF, Site
from .steps import TEXT, Step

if TYPE_CHECKING:  # Only a workflow with a conversation waits for these to load.
    from ..contracts.messages import Message

T = TypeVar("T")


class ModelStep(Step[str, T]):
    """`settings` are the fields of `ModelSettings`. `sharing.py` explains `cacheable_start`.

    `description` is that of the named labels or union that the step `returns`.
    `attaches` names the inputs whose files the step sends, which a run checks before it starts.
    A step that `has_history` is given it by `with_history`. One that `keeps_messages` has them
    read later.
    """

    def __init__(
        self,
        name: str,
        *,
        model: Model | str,
        expect: Sequence[Rule] = (),
        returns: object = None,
        description: str = "",
        retries: int = DEFAULT_RETRIES,
        cacheable_start: Sequence[Part] = (),
        attaches: Sequence[str] = (),
        has_history: bool = False,
        keeps_messages: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(name)
        self.has_history, self.keeps_messages = has_history, keeps_messages
        self.sends_turns = has_history or self.kind == "agent"
        self._models = [*as_model(model).in_turn()]
        self.model = self._models[0].id
        self.settings = checked_settings(settings)
        self.is_plain = isinstance(model, str) and not settings
        """Whether the step says nothing of its model but an id."""
        self.retries, self.attaches = retries, attaches
        self.cacheable_start = cacheable_start
        self.contract = contract = (
            Contract(expect, returns, description) if expect or returns else None
        )
        self.shape = (contract and contract.shape) or TEXT
        self.tools = [check.tool.name for check in contract.checks] if contract else ()
        self._files: Sequence[File] = ()
        self._history: Sequence[Message] = ()
        self._to_mend: str | None = None

    def attach(self, *files: File | Sequence[File | None] | None) -> Self:
        """This step, with files to send beside its prompt."""
        attached = copy(self)
        attached._files = flattened(files)
        return attached

    def with_history(self, history: "Sequence[Message] | None") -> Self:
        """This step, with the turns to send before its prompt."""
        step = copy(self)
        step._history = history or ()
        return step

    def one_of(self, labels: Sequence[str]) -> Self:
        """This step, for one call whose reply must be one of some labels."""
        step, contract = copy(self), self.contract
        others = [*contract.rules, *contract.checks] if contract else []
        step.contract = Contract([one_of_given(labels), *others], None)
        return step

    def checking(self, tool: str, arguments: Mapping[str, object]) -> Self:
        """This step, with the arguments that a `check` tool gets after the output."""
        step = copy(self)
        step.contract = self.contract and self.contract.checking(tool, arguments)
        return step

    def models(self, config: Config) -> Sequence[Model]:
        """The step's model and then its fallbacks, as a run has replaced them."""
        if not config.models:
            return self._models
        return replaced(self._models[0], config.models, config.declared_models)

    def perform(
        self, ctx: Context, site: Site, given: str, system: str | None
    ) -> Coroutine[Any, Any, T]:
        request = self.request(ctx, site, given, system)
        if request.fallbacks:
            return copy(self)._answer_or_blame(ctx, site, request)
        return self.answer(ctx, site, request)

    async def _answer_or_blame(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        """No `catch` takes a fallback's failure if mending an earlier model may avoid it."""
        try:
            return await self.answer_in_turn(ctx, site, request)
        except (LLMError, ContractError) as error:
            if self._to_mend is not None:
                from .outages import forget

                forget(self.name)
                error.args = (f"{error}; the fallback was asked because {self._to_mend}",)
                error.shared = True
            raise

    @abstractmethod
    async def answer(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        """Get the step's output from the model of `request`, with its retries."""

    async def answer_in_turn(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        """The same, from the first of the step's models that gives one."""
        while True:
            try:
                return await self.answer(ctx, site, request)
            except FellBackEarlier as earlier:
                request = self.fall_back(ctx, site, request, earlier.event)
            except (LLMError, ContractError) as error:
                if not request.fallbacks:
                    raise
                request = self.fall_back(ctx, site, request, error)

    def fall_back(
        self,
        ctx: Context,
        site: Site,
        request: ModelRequest,
        why: LLMError | ContractError | FellBack,
    ) -> ModelRequest:
        """The same request for the next model. `why` is an earlier attempt's event, or an error."""
        following = replace(request)
        model = self.models(ctx.executor.config)[-request.fallbacks]
        address(following, model, self.settings, request.fallbacks - 1)
        if isinstance(why, FellBack):
            usage, cause, reason, needs_mending = None, "resumed", why.reason, why.needs_mending
        elif isinstance(why, LLMError):
            cause = "down" if isinstance(why, ModelSkipped) else "error"
            usage, reason, needs_mending = why.usage, str(why), why.needs_mending
        else:
            usage, cause, reason, needs_mending = None, "contract", str(why), False
        if needs_mending:
            self._to_mend = reason
        models = request.model, following.model, following.fallbacks
        ctx.record(FellBack, site, usage, *models, cause, reason, needs_mending)
        return following

    def request(self, ctx: Context, site: Site, prompt: str, system: str | None) -> ModelRequest:
        """The step's first request, with the contract after the prompt."""
        if (len(prompt) + len(system) if system else len(prompt)) > MAX_TEXT_CHARS:
            raise too_long("a text")
        request = ModelRequest(self.model, prompt, self.name, site, system)
        if not self.is_plain or ctx.executor.config.models:
            models = self.models(ctx.executor.config)
            address(request, models[0], self.settings, len(models) - 1)
        if self._files:
            request.files = self._files
            ctx.record(Attached, site, [file.reference() for file in self._files])
        if ctx.scope and (parts := self.cacheable_start):
            request.shared = shared_ends(parts, request, ctx.scope, ctx.levels(), ctx.lookup)
        if self.has_history:
            self._add_history(ctx, site, request)
        if contract := self.contract:
            request.prompt += contract.instructions
            request.options = contract.labels.labels if contract.labels else None
            request.schema = contract.schema
            request.patterns = contract.patterns
            request.max_chars = contract.max_chars
        return request

    def _add_history(self, ctx: Context, site: Site, request: ModelRequest) -> None:
        from .conversation import as_turns, digest

        request.history = as_turns(self._history, request.model)
        if request.history:
            ctx.record(Continued, site, len(request.history), digest(request.history))
            request.shared = [end for end in request.shared if end <= len(request.system or "")]

    def keep_messages(self, ctx: Context, site: Site, prompt: str, replies: Sequence[Turn]) -> None:
        """`prompt` is that of the first request. Only what the step added is stored."""
        from .conversation import MESSAGES, as_messages

        own = prompt.removesuffix(self.contract.instructions if self.contract else "")
        added = as_messages(own, replies, self.models(ctx.executor.config)[0].id)
        if journal := ctx.executor.journal:
            journal.checkpoint(site + MESSAGES_OF, MESSAGES.plain(added))
        ctx.conversations[self.name] = [*self._history, *added]

    def restore_messages(self, ctx: Context, added: object) -> None:
        from .conversation import MESSAGES

        ctx.conversations[self.name] = [*self._history, *MESSAGES.convert(added)]

    def restore(self, ctx: Context, site: Site, saved: object) -> T:
        self._resume_messages(ctx, site)
        return super().restore(ctx, site, saved)

    def _resume_messages(self, ctx: Context, site: Site) -> None:
        if self.keeps_messages and (journal := ctx.executor.journal):
            self.restore_messages(ctx, journal.restore(site + MESSAGES_OF))

    def broken(self, violations: Sequence[str]) -> ContractError:
        replies = "its reply" if self.retries == 0 else f"all {self.retries + 1} replies"
        return ContractError(
            f"step '{self.name}' rejected {replies}; the last violation: {'; '.join(violations)}"
        )


class LLM(ModelStep[T]):
    kind = "llm"

    async def answer(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        contract, first = self.contract, request
        attempt = 1
        while True:
            reply = await ctx.ask(site, request)
            if contract is None:
                output: Any = without_reasoning(reply.text)
                break
            try:
                output, violations = await contract.judge(ctx, self.name, reply.text)
            except WorkflowError:
                if reply.usage:
                    ctx.record(Unused, site, reply.usage)
                raise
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
        if self.keeps_messages:
            self.keep_messages(ctx, site, first.prompt, [assistant_turn(reply)])
        accepted: T = output
        return accepted


class EmitLLM(ModelStep[str]):
    kind = "llm"

    def __init__(self, *, model: Model | str, cacheable_start: Sequence[Part] = ()) -> None:
        super().__init__(EMIT, model=model, cacheable_start=cacheable_start)

    async def answer(self, ctx: Context, site: Site, request: ModelRequest) -> str:
        reply = await ctx.ask(site, request)
        ctx.emit_usage, ctx.emit_reply = reply.usage, reply.text
        return without_reasoning(reply.text)


class Route(ModelStep[T]):
    """`arms` and `otherwise` name their targets for the trace; the caller takes the jump."""

    kind = "route"

    def __init__(
        self,
        name: str,
        *,
        model: Model | str,
        arms: Mapping[str, str],
        otherwise: str | None = None,
        means: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self.choice = OneOf(*arms, means=means)
        super().__init__(name, model=model, expect=[self.choice], **settings)
        self.arms = arms
        self.otherwise = otherwise

    async def answer(self, ctx: Context, site: Site, request: ModelRequest) -> T:
        labels, first = self.choice.labels.labels, request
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
                if request.fallbacks:
                    raise self.broken(["it is not one of the labels"])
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
        if self.keeps_messages:
            self.keep_messages(ctx, site, first.prompt, [assistant_turn(reply)])
        output: T = self.shape.convert(label)
        return output

    def restore(self, ctx: Context, site: Site, saved: object) -> T:
        self._resume_messages(ctx, site)
        label = str(saved)
        ctx.record(Resumed, site, saved, True)
        ctx.record(RouteChose, site, None, label, self.arms.get(label, self.otherwise), True)
        output: T = self.shape.convert(saved)
        return output
