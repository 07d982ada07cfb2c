"""Executors: all that one run does to the world.

The core is written once, as coroutines that touch no event loop, clock or socket, and leaves every
call and wait to an executor. `LocalExecutor` calls the application's code in this process.
"""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from ..contracts.values import too_long
from ..errors import (
    BudgetError,
    LLMError,
    SetupError,
    Suspended,
    ToolError,
    WorkflowError,
    WrongAnswer,
    describe_error,
)
from ..limits import MAX_TEXT_CHARS
from ..prices import is_loaded, load, priced
from ..tools.calls import OutcomeUnknown, ToolRequest, ToolResult, ToolSpec
from ..tools.idempotency import CURRENT_CALL
from ..trace import Usage
from .adapter import checked_turn, unwrapped
from .answers import fitted_answer
from .attachments import file_problem
from .budget import Budget
from .calling import STOP_ITERATION
from .calls import AgentTurn, ModelRequest, Question
from .config import Config, Subject
from .journal import MISSING, Journal
from .site import EMIT

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, None]]

WORKERS_PER_CALL = 16
"""Nested loops multiply workers, so a run has at most this many for each call it may make."""
_SHORTEST_KEY = 12
"""Anything shorter is a placeholder for a local server, and may be an ordinary word."""


class Executor(ABC):
    identity = ""
    """What tells this run's idempotency keys from those of every other."""
    stopped: BaseException | None = None
    """The interruption that one branch met, which ends the others before their next call."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.client, self.observers = config.client, config.observers
        self.journal: Journal | None = None
        self.budget: Budget | None = None
        if config.max_cost is not None:
            self.budget = config.budget or Budget(config.max_cost, config.prices)
            self.client = self.budget.limiting(config.client)

    @abstractmethod
    async def model(self, request: ModelRequest) -> AgentTurn: ...

    @abstractmethod
    async def tool(self, request: ToolRequest) -> ToolResult:
        """It raises `OutcomeUnknown` only if `lost_tries` will then count this try."""

    @abstractmethod
    def lost_tries(self, request: ToolRequest) -> int:
        """How often a call was tried, if the last try has no result."""

    @abstractmethod
    def tool_spec(self, name: str) -> ToolSpec:
        """A tool as it goes into an agent's request."""

    @abstractmethod
    def is_effect_free(self, site: str, tool: str) -> bool:
        """Whether a tool that the agent at `site` has just asked for is known to change nothing."""

    @abstractmethod
    async def ask_person(self, question: Question) -> Any:
        """The answer, as JSON that fits the question."""

    @abstractmethod
    async def matches(self, pattern: str, text: str) -> bool: ...

    @abstractmethod
    async def gather(self, work: Work, workers: int) -> None:
        """Run up to `workers` copies of `work` together. It never raises."""

    @abstractmethod
    def can_overlap(self) -> bool:
        """Whether the client takes the calls of independent steps at the same time."""

    async def preview(self, request: ToolRequest) -> ToolResult:
        """The arguments as the tool would get them, or the failure that it would give for them."""
        return ToolResult(request.arguments)

    def may_repeat(self, request: ToolRequest, question: Question) -> bool:
        """Whether a call with lost tries can be made again without asking this question."""
        return False

    def spent_turns(self, site: str) -> int:
        """How many turns an agent had taken when it last failed this run."""
        return self.journal.spent_turns(site) if self.journal else 0

    def recall_failure(self, site: str) -> dict[str, Any] | None:
        """What the `try` at this site caught in an earlier attempt, if anything."""
        found = self.journal.restore(site) if self.journal else None
        return found if isinstance(found, dict) else None

    def keep_failure(self, site: str, failure: dict[str, Any], begun: list[str]) -> None:
        """`begun` has the sites of the steps that the `try` had come to."""
        if self.journal:
            self.journal.checkpoint(site, failure)

    def replays(self, site: str, failure: dict[str, Any]) -> bool:
        """Whether a step with no checkpoint had finished when its `try` caught this failure."""
        return False

    def branch_started(self, index: int) -> None:  # noqa: B027
        """Called inside a `try`, by the copy of `work` that runs this branch."""

    def branch_failed(self, index: int) -> None:  # noqa: B027
        """Called by the copy of `work` that failed. Branches after `index` need not wait."""

    def count_pass(self) -> None:  # noqa: B027
        """Called as each pass of a loop or parallel branch starts. It may set `stopped`."""

    async def pause(self) -> None:  # noqa: B027
        """Let other work run. The interpreter awaits this between its computations."""

    def observed(self, subject: Subject, work: Awaitable[T]) -> Awaitable[T]:
        for observer in self.observers:
            work = observer.around(self.config, subject, work)
        return work


class LocalExecutor(Executor):
    _found_dry = False
    """Whether a client that did not say so has turned out to wrap a `DryRunClient`."""

    @abstractmethod
    async def invoke(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the application's code, sync or async, within the run's limit on calls."""

    @abstractmethod
    def respond(self, request: ModelRequest) -> Any:
        """Call the client, within the run's limit on calls: its turn, or an awaitable of that."""

    @abstractmethod
    async def offload(self, function: Callable[..., T], /, *args: Any) -> T:
        """Call the runtime's own blocking code."""

    def can_overlap(self) -> bool:
        return self.config.client.concurrent

    def tool_spec(self, name: str) -> ToolSpec:
        return self.config.tools[name].spec

    def is_effect_free(self, site: str, tool: str) -> bool:
        return self.config.tools[tool].effect_free

    async def model(self, request: ModelRequest, is_observed: bool = False) -> AgentTurn:
        if not is_observed and (self.observers or request.fallbacks):
            return await self._watched_call(request)
        try:
            if request.files:
                self._require_sendable(request)
            if request.history is not None:
                from .conversation import with_history

                request = with_history(request)
            given = self.respond(request)
            turn: AgentTurn = given if type(given) is AgentTurn else await given
            if request.messages is not None:
                turn = checked_turn(turn)
            size = len(turn.text)
        except BudgetError:
            raise
        except Exception as error:
            failure = _call_failure(error, request)
            if failure.usage:
                failure.usage = await self._bill(request, failure.usage)
            raise failure from error
        if turn.usage:  # A client may give the same turn again.
            turn = replace(turn, usage=await self._bill(request, turn.usage))
        if size > MAX_TEXT_CHARS:
            raise too_long("the reply")
        if turn.made_up and not self.config.client.dry_run:
            if self.config.durable:
                raise SetupError(
                    "the client passed on a reply that a DryRunClient made up, and this run is "
                    "kept as a real one: give the client `dry_run = skips_effects = True`"
                )
            self._found_dry = True
        return turn

    async def _bill(self, request: ModelRequest, reported: Usage) -> Usage | None:
        """Name the model, and price the call now unless that can wait until the trace is read."""
        usage: Usage | None = {"model": request.model, **reported}
        config = self.config
        if config.prices or self.budget or config.durable or config.listeners:
            if not is_loaded() and request.model not in (config.prices or ()):
                await self.offload(load)
            usage = priced(usage, config.prices)
        return usage

    def _watched_call(self, request: ModelRequest) -> Awaitable[AgentTurn]:
        def call() -> Awaitable[AgentTurn]:
            return self.observed(request, self.model(request, is_observed=True))

        if not request.fallbacks:
            return call()
        from .outages import unless_down

        return unless_down(unwrapped(self.config.client.client_of(request.provider)), request, call)

    def _require_sendable(self, request: ModelRequest) -> None:
        limits = self.config.client.client_of(request.provider).file_limits
        if problem := file_problem(limits, request.files):
            raise LLMError(problem, shared=limits is None)

    async def tool(self, request: ToolRequest) -> ToolResult:
        self.identity = self.identity or os.urandom(16).hex()
        token = CURRENT_CALL.set((self.identity, request))
        try:
            return await self.observed(request, self._tool(request))
        except Exception as error:
            if isinstance(error, OutcomeUnknown) and self.at_most_once(request):
                warnings.warn(f"tool '{request.tool}': {error}", stacklevel=1)
                raise
            if request.for_model:
                return _told_to_model(error)
            problem = (
                f"tool '{request.tool}' failed in step '{request.step}': {describe_error(error)}"
            )
            raise ToolError(_without_keys(problem)) from error
        finally:
            CURRENT_CALL.reset(token)

    async def preview(self, request: ToolRequest) -> ToolResult:
        tool = self.config.tools[request.tool]
        try:
            return ToolResult(await self.invoke(tool.preview, request.arguments))
        except Exception as error:
            return _told_to_model(error)

    def at_most_once(self, request: ToolRequest) -> bool:
        return self.config.durable and not self.config.tools[request.tool].repeatable

    def lost_tries(self, request: ToolRequest) -> int:
        return self.journal.lost_tries(request) if self.journal else 0

    def may_repeat(self, request: ToolRequest, question: Question) -> bool:
        """A person's no stands, even if the tool has been declared idempotent since."""
        refused = self.journal and self.journal.answer(question) is False
        return not (refused or self.at_most_once(request))

    async def _tool(self, request: ToolRequest) -> ToolResult:
        tool = self.config.tools[request.tool]
        if (self.config.client.skips_effects or self._found_dry) and not tool.effect_free:
            if not tool.spec.side_effects:
                warnings.warn(f"dry run: {tool.left_out}", stacklevel=1)
            return ToolResult(tool.placeholder(request), skipped=True)
        return ToolResult(await self.invoke(tool.call, request))

    async def ask_person(self, question: Question) -> Any:
        if self.journal and (stored := self.journal.answer(question)) is not MISSING:
            return stored
        site, details = question.site, question.details
        waits = Suspended({site: question.question}, {site: details})
        approver = self.config.approver if question.is_approval else None
        if (person := approver or self.config.answerer) is None:
            raise waits if self.journal else unanswerable(question.step, question.is_approval)
        try:
            answer = await self.invoke(person, deepcopy(question))  # It may edit what it is shown.
        except Exception as error:
            who = "approver" if approver else "answerer"
            problem = f"the {who} failed at step '{question.step}': {describe_error(error)}"
            raise WorkflowError(problem) from error
        if approver and not isinstance(answer, bool):
            raise SetupError(f"the approver returned {type(answer).__name__}, not True or False")
        try:
            return answer if approver else fitted_answer(site, details, answer)
        except WrongAnswer as error:
            if not self.journal:
                raise
            import logging

            logging.getLogger("threadlang").warning("%s; the run goes on waiting", error)
            raise waits from error


def unanswerable(step: str, is_approval: bool) -> SetupError:
    wanted, keyword = ("approval", "approver") if is_approval else ("an answer", "answerer")
    return SetupError(
        f"step '{step}' needs {wanted}, and nobody can give it: pass {keyword}=, "
        "or give the run a store (--store) so that it can wait for an answer"
    )


def _told_to_model(error: Exception) -> ToolResult:
    return ToolResult(f"error: {describe_error(error)}", failed=True)


def _without_keys(text: str) -> str:
    """An exception's text is stored, and a `catch` may put it in a prompt or an output."""
    for name, key in [*os.environ.items()]:
        if name.endswith("API_KEY") and len(key.strip()) >= _SHORTEST_KEY:
            text = text.replace(key.strip(), f"<{name}>")
    return text


def _cause(error: Exception, status: int | None) -> str:
    """The text of an SDK's exception is the provider's own, so only its type is given."""
    if isinstance(error, LLMError):
        return _without_keys(str(error))
    if status or hasattr(error, "response") or hasattr(error, "body"):
        return type(error).__name__ + (f": HTTP {status}" if status else "")
    return _without_keys(describe_error(error))


def _call_failure(error: Exception, request: ModelRequest) -> LLMError:
    if isinstance(error, StopIteration):
        error = RuntimeError(STOP_ITERATION)
    where = "emit" if request.step == EMIT else f"step '{request.step}'"
    failure = LLMError.caused_by(error, "")
    failure.args = (f"the model call of {where} failed: {_cause(error, failure.status)}",)
    if failure.shared and not request.fallbacks:
        from .outages import forget

        forget(request.step)
    return failure
