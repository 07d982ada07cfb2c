"""One line of execution in a run, and the operations that steps are made of.

Each parallel branch and each called workflow gets a context of its own.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, TypeVarTuple

from ..contracts.schemas import as_stored_by_1_0
from ..contracts.values import join
from ..tools.calls import OutcomeUnknown, ToolRequest, ToolResult
from ..trace import Usage
from .calls import AgentTurn, ModelRequest, Question
from .events import ApprovalRequested, Event, FellBack, Log, ModelCalled, Produced, ToolCalled
from .executor import Executor
from .journal import MISSING, FellBackEarlier
from .once import NOT_REPEATED, not_repeated, question_about
from .sharing import Level, Scope
from .site import Site

if TYPE_CHECKING:
    from ..contracts.messages import Message

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Context:
    def __init__(self, executor: Executor, log: Log) -> None:
        self.executor = executor
        self.log = log
        self.outputs: dict[str, Any] = {}
        self.conversations: dict[str, list[Message]] = {}
        """The messages of each step that keeps them. `outputs` tells whether it has run."""
        self.calls = ""
        """The steps that called this workflow, such as `summary/`."""
        self.passes = ""
        """The passes of the enclosing loops, such as `[3]`."""
        self.parent: Context | None = None
        """The context that this one branched from, whose finished steps it can read."""
        self.order: tuple[int, ...] = ()
        """Where this branch's events go in program order."""
        self.within_try: Callable[[Site], None] | None = None
        """Set inside a `try`, also a calling workflow's. It raises at a step that failed before."""
        self.emit_usage: Usage | None = None
        self.emit_reply: str | None = None
        """The reply to `emit llm`, which the event of the workflow's output reports."""
        self.scope: Scope | None = None
        """Set only if some step's prompt may start like that of another call."""
        self._loops: tuple[Level, ...] = ()
        self._tool_calls: _ToolCalls | None = None
        self.has_listeners = bool(executor.config.listeners)
        """They may take any time, so a result is stored before they hear of it. Without them, it
        shares the commit that comes before the next call or wait, microseconds later."""
        self._watched = executor.journal or self.has_listeners

    def site(self, step: str) -> Site:
        return Site(f"{self.calls}{step}{self.passes}")

    def lookup(self, step: str) -> Any:
        """The output of a step that has run, or MISSING."""
        found = self.outputs.get(step, MISSING)
        return self.parent.lookup(step) if found is MISSING and self.parent else found

    def branch(self, index: int, passes: str) -> Self:
        self.executor.count_pass()
        child = type(self)(self.executor, [])
        child.parent, child.order = self, (*self.order, len(self.log), index)
        child.calls, child.passes = self.calls, self.passes + passes
        child.within_try = self.within_try
        child.conversations = {**self.conversations} if passes else self.conversations
        child.scope, child._loops = self.scope, self._loops
        return child

    def enter(self, level: Level) -> None:
        """Note the pass of a loop that `passes` has just been given."""
        self._loops = (*self._loops[: self.passes.count("[") - 1], level)

    def levels(self) -> tuple[Level, ...]:
        """The batch and the loops around this point, outermost first."""
        return (*(self.scope.outer if self.scope else ()), *self._loops[: self.passes.count("[")])

    def inside(self, step: str) -> Self:
        """The context of the workflow that `step` calls."""
        child = type(self)(self.executor, self.log)
        child.calls, child.order = f"{self.site(step)}/", self.order
        child.within_try = self.within_try
        return child

    def record(self, kind: Callable[[*Ts], Event], *fields: *Ts) -> None:
        """Add an event. Unless somebody wants it now, it is made only when the trace is read."""
        if not self._watched:
            self.log.append((kind, fields))
            return
        self.log.append(event := kind(*fields))
        if journal := self.executor.journal:
            journal.record(event, (*self.order, len(self.log) - 1))
        for listener in self.executor.config.listeners:
            listener(event)

    async def commit(self) -> None:
        if journal := self.executor.journal:
            await journal.commit()

    def ask(
        self,
        site: Site,
        request: ModelRequest,
        labels: Sequence[str] | None = None,
        attempt: int = 1,
    ) -> Awaitable[AgentTurn]:
        """Trace a model call, then replay or make it. A route gives its labels and attempt."""
        journal = self.executor.journal
        kept = self.recall(request) if journal else None
        if request.fallbacks and not kept and (earlier := self.earlier_fallback(request)):
            raise FellBackEarlier(earlier)
        model, prompt, system = request.model, request.prompt, request.system
        self.record(ModelCalled, site, model, prompt, system, kept is not None, labels, attempt)
        if not journal:
            return self.executor.model(request)
        return _ready(kept) if kept else self.call_model(request)

    def call_model(self, request: ModelRequest) -> Awaitable[AgentTurn]:
        return self._kept(self.executor.model, request)

    def earlier_fallback(self, request: ModelRequest, turn: int = 0) -> FellBack | None:
        journal = self.executor.journal
        return journal.fell_back(request, turn) if journal and request.fallbacks else None

    def recall(self, request: ModelRequest) -> AgentTurn | None:
        """The reply that an earlier attempt got, if it got one."""
        if not (journal := self.executor.journal):
            return None
        reply: AgentTurn | None = journal.recall(request)
        if reply is None and request.schema:  # Version 1.0 worded some schemas otherwise.
            for prompt in as_stored_by_1_0(request.prompt, request.schema):
                reply = reply or journal.recall(replace(request, prompt=prompt))
        return reply

    async def use_tool(self, step: str, tool: str, arguments: Mapping[str, Any]) -> Any:
        """Replay or make a step's own tool call, then trace it. Arguments and result are JSON."""
        request = self.tool_request(step, tool, arguments, for_model=False)
        return self.trace_tool(request, *await self.tool_result(request))

    def tool_request(
        self, step: str, tool: str, arguments: Mapping[str, Any] | str, *, for_model: bool
    ) -> ToolRequest:
        site = self.site(step)
        if self._tool_calls is None or self._tool_calls.site != site:
            self._tool_calls = _ToolCalls(site)
        number = self._tool_calls.number(tool, arguments)
        return ToolRequest(tool, arguments, step, site, number, for_model)

    async def tool_result(
        self, request: ToolRequest, at: Site | None = None
    ) -> tuple[ToolResult, bool]:
        """The result, and whether it is that of an earlier attempt."""
        if journal := self.executor.journal:
            if (replayed := journal.recall(request)) is not None:
                return replayed, True
            request = journal.as_begun(request)
        return await self.call_tool(request, at), False

    async def call_tool(self, request: ToolRequest, at: Site | None) -> ToolResult:
        """Make the call, but ask a person before repeating a write whose outcome is unknown.

        `at` is the site of an agent's call. Each try is asked about at a site of its own, so that
        one yes cannot allow two repeats.
        """
        executor = self.executor
        tries = executor.lost_tries(request)
        while not self.may_not_repeat(request):
            if tries:
                site = (at or Site(request.site).of_call(request.number + 1)).of_try(tries + 1)
                question = self.question_at(site, question_about(request))
                if not (executor.may_repeat(request, question) or await self.ask_person(question)):
                    break
            try:
                return await self._kept(executor.tool, request)
            except OutcomeUnknown:
                tries = max(tries + 1, executor.lost_tries(request))
        result = not_repeated(request)
        if executor.journal:
            executor.journal.keep(request, result)
        return result

    def may_not_repeat(self, request: ToolRequest) -> bool:
        """Whether this is a call again that a person chose not to have repeated."""
        return self._tool_calls is not None and request.number in self._tool_calls.refused

    def question_at(self, site: Site, text: str) -> Question:
        """A question that takes a yes or a no."""
        return Question(join(text), site.step, site, self.executor.config.run_id)

    async def ask_person(self, question: Question) -> Any:
        """The answer, as JSON."""
        site = Site(question.site)
        self.record(ApprovalRequested, site, question.question, question.details)
        await self.commit()
        answer = await self.executor.ask_person(question)
        self.record(Produced, site, None, answer)
        return answer

    def trace_tool(self, request: ToolRequest, result: ToolResult, replayed: bool) -> Any:
        """Record a call that has ended, and give its value."""
        assert self._tool_calls
        if result.failed:
            self.note_failure(request)
            if result == NOT_REPEATED:
                self._tool_calls.refused.add(request.number)
        called = self._tool_calls.site, request.tool, request.arguments
        self.record(ToolCalled, *called, result, request.for_model, replayed)
        return result.value

    def note_failure(self, request: ToolRequest) -> None:
        """If this call is made again, it keeps its idempotency key."""
        assert self._tool_calls
        self._tool_calls.failed.append(request)

    async def matches(self, pattern: str, text: str) -> bool:
        await self.commit()
        return await self.executor.matches(pattern, text)

    async def _kept(self, call: Callable[[Any], Awaitable[T]], request: Any) -> T:
        """Make a call whose result a crash must not lose."""
        if not (journal := self.executor.journal):
            return await call(request)
        journal.begin(request)
        await journal.commit()
        result: Any = await call(request)
        journal.keep(request, result)
        if self.has_listeners:
            await journal.commit()
        kept: T = result
        return kept


async def _ready(turn: AgentTurn) -> AgentTurn:
    return turn


class _ToolCalls:
    """Numbers the tool calls of one site, for their idempotency keys."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.failed: list[ToolRequest] = []
        self.refused: set[int] = set()
        """The numbers of the calls that a person would not have made again."""
        self._count = 0

    def number(self, tool: str, arguments: object) -> int:
        """A call that repeats a failed one gets its number, since that one may have written."""
        self._count += 1
        for index, earlier in enumerate(self.failed):
            if (earlier.tool, earlier.arguments) == (tool, arguments):
                return self.failed.pop(index).number
        return self._count - 1
