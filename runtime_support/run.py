"""`Run`, the `ctx` of a flow: one line of execution in one run.

Generated code and the interpreter both run steps through it. It does no I/O and reads no clock;
its host does. Each parallel branch and each called workflow gets a `Run` of its own.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

from . import trace
from .calls import AgentTurn, ModelRequest, ToolRequest
from .errors import ContractError, LimitError, SkippedStepError, WorkflowError
from .hosts import as_reply, raise_call_failure
from .journal import MISSING
from .limits import DEFAULT_LOOP_LIMIT, MAX_TEXT_CHARS
from .observers import StepRun
from .parallel import Branch, Group, fan_out
from .reasoning import without_reasoning
from .replies import with_bare_schema
from .values import join, plain, show, too_long

if TYPE_CHECKING:
    from .events import Usage
    from .hosts import Host
    from .model_steps import LLM, Agent, EmitLLM, Route
    from .steps import Approval, Call, InputsT, Step, ToolStep

T = TypeVar("T")
Item = TypeVar("Item")
Ts = TypeVarTuple("Ts")


class Run:
    parent: Run | None = None
    """The run that this one branched from, whose finished steps it can read."""
    order: tuple[int, ...] = ()
    """Where this branch's events go in program order."""
    calls = ""
    """The steps that called this workflow, such as `summary/`."""
    passes = ""
    """The passes of the enclosing loops, such as `[3]`."""
    emit_usage: Usage | None = None
    tool_calls = 0
    """How many tools the current step has called."""

    def __init__(self, host: Host, log: list[Any]) -> None:
        self.host = host
        self.log = log
        self.outputs: dict[str, Any] = {}
        self.record: trace.Record = self._record if host.watched else log.append

    # Steps

    async def llm(self, step: LLM[T], prompt: str, *, system: str | None = None) -> T:
        complete = self.host.direct
        if complete is None or step.contract or system is not None or len(prompt) > MAX_TEXT_CHARS:
            return await self.step(step, prompt, system)
        # Nothing to check, store or await, so the call needs no request object.
        name = step.name
        self.record((trace.calling, name, step.model, prompt))
        try:
            reply: Any = complete(model=step.model, prompt=prompt)
            if type(reply) is not str:
                reply = as_reply(await self.host.settle(reply))
            reply = without_reasoning(reply)
        except Exception as error:
            raise_call_failure(error, name, self.site(name))
        if len(reply) > MAX_TEXT_CHARS:
            raise too_long("the reply").at(name, self.site(name))
        self.record((trace.produced, name, reply))
        self.outputs[name] = reply
        output: T = reply
        return output

    def route(self, step: Route[T], prompt: str, *, system: str | None = None) -> Awaitable[T]:
        return self.step(step, prompt, system)

    def agent(self, step: Agent[T], prompt: str, *, system: str | None = None) -> Awaitable[T]:
        return self.step(step, prompt, system)

    def tool(self, step: ToolStep[T], arguments: Mapping[str, object]) -> Awaitable[T]:
        return self.step(step, arguments)

    def call(self, step: Call[InputsT, T], inputs: InputsT) -> Awaitable[T]:
        return self.step(step, inputs)

    def approve(self, step: Approval, question: str) -> Awaitable[bool]:
        return self.step(step, question)

    async def step(self, step: Step[T], argument: object, system: str | None = None) -> T:
        """Run any step, or take its output from a checkpoint."""
        name, journal = step.name, self.host.journal
        site = self.site(name)
        if journal and (saved := journal.restore(site)) is not MISSING:
            output = step.restore(self, saved)
        else:
            self.tool_calls = 0
            try:
                work: Awaitable[T] = step.perform(self, argument, system)
                if self.host.observers:
                    work = self.host.observed(StepRun(step, site), work)
                output = await work
            except WorkflowError as error:
                if journal and isinstance(error, ContractError):
                    journal.forget(site)
                error.at(name, site)
                raise
            if journal:
                journal.checkpoint(site, plain(output))
                if self.order or self.host.on_event:
                    await journal.commit()
        self.outputs[name] = output
        return output

    # Emits

    def term(self, source: str, value: object) -> str:
        """One term of `emit text`, traced under the name of its source."""
        text = value if type(value) is str else show(value)
        self.record((trace.term, trace.EMIT, source, text))
        return text

    def emit_text(self, *terms: str) -> str:
        return terms[0] if len(terms) == 1 else join(*terms)

    async def emit_llm(self, step: EmitLLM, prompt: str) -> str:
        work = step.perform(self, prompt, None)
        return await self.host.observed(StepRun(step, self.site(step.name)), work)

    # Reading steps that may not have run

    def ran(self, *steps: Step[Any]) -> bool:
        return all(self.lookup(step.name) is not MISSING for step in steps)

    def output(self, step: Step[T]) -> T:
        output: T = self.lookup(step.name)
        if output is MISSING:
            raise skipped(step.name)
        return output

    def lookup(self, name: str) -> Any:
        found = self.outputs.get(name, MISSING)
        return self.parent.lookup(name) if found is MISSING and self.parent else found

    @contextmanager
    def blaming(self, step: Step[Any]) -> Iterator[None]:
        """Name `step` in an error from the expressions that it is given."""
        try:
            yield
        except WorkflowError as error:
            error.at(step.name, self.site(step.name))
            raise

    # Loops and parallel work

    def each(self, items: Sequence[T] | None, *, limit: int = DEFAULT_LOOP_LIMIT) -> Iterator[T]:
        """The items of a `for`, each as a pass of its own."""
        outer, known = self.passes, len(self.outputs)
        for index, item in enumerate(_within(items, limit)):
            self.start_pass(outer, index, known)
            yield item
        self.passes = outer

    def repeat(self, *, limit: int) -> Loop:
        """The counter of a `while`."""
        return Loop(self, limit)

    async def parallel_for(
        self,
        items: Sequence[Item] | None,
        body: Callable[[Run, Item, *Ts], Awaitable[list[T] | None]],
        *arguments: *Ts,
        limit: int = DEFAULT_LOOP_LIMIT,
    ) -> list[T]:
        """Run `body` for each item, and give what the passes yield, in the order of the items."""
        branches: list[Branch[list[T] | None]] = [
            Branch(body, (item, *arguments), f"[{index}]")
            for index, item in enumerate(_within(items, limit))
        ]
        await fan_out(self, branches)
        return [value for branch in branches for value in branch.result or ()]

    def parallel(self) -> Group:
        """The members of a `parallel` block."""
        return Group(self, together=True)

    def overlap(self) -> Group:
        """Consecutive steps that may run together if the client allows it."""
        return Group(self, together=self.host.overlaps)

    def start_pass(self, outer: str, index: int, known: int) -> None:
        """Enter a pass. The outputs after the first `known` are the last pass's, and go."""
        self.host.count_pass()
        if self.host.stopped:
            raise self.host.stopped
        while len(self.outputs) > known:
            self.outputs.popitem()
        self.passes = f"{outer}[{index}]"
        self.record = self._record

    def branch(self, index: int, passes: str) -> Run:
        self.host.count_pass()
        child = self._child([], self.calls, self.passes + passes)
        child.parent = self
        child.order = (*self.order, len(self.log), index)
        return child

    def inside(self, step: str) -> Run:
        """The run of the workflow that `step` calls."""
        child = self._child(self.log, f"{self.site(step)}/", "")
        child.order = self.order
        return child

    def _child(self, log: list[Any], calls: str, passes: str) -> Run:
        child = Run(self.host, log)
        if calls or passes:
            child.calls, child.passes, child.record = calls, passes, child._record
        return child

    # What steps are made of

    def site(self, step: str) -> str:
        return f"{self.calls}{step}{self.passes}"

    def _record(self, entry: trace.Entry) -> None:
        if self.calls or self.passes:
            entry = (trace.extended, entry[1], entry, {"site": self.site(entry[1])})
        host = self.host
        if not host.watched:
            self.log.append(entry)
            return
        event = entry[0](*entry[1:])
        self.log.append((trace.built, event))
        if host.journal:
            host.journal.record(event, (*self.order, len(self.log) - 1))
        if host.on_event:
            host.on_event(event)

    async def commit(self) -> None:
        if self.host.journal:
            await self.host.journal.commit()

    def recall(self, request: ModelRequest) -> AgentTurn | None:
        """The reply that an earlier attempt got, if it got one."""
        journal = self.host.journal
        reply: AgentTurn = journal.recall(request) if journal else MISSING
        if journal and reply is MISSING and request.schema:
            prompt = with_bare_schema(request.prompt, request.schema)
            reply = journal.recall(replace(request, prompt=prompt))
        return None if reply is MISSING else reply

    def pay(self, request: ModelRequest) -> Awaitable[AgentTurn]:
        """Make a model call."""
        host = self.host
        return self._kept(host.model, request) if host.journal else host.model(request)

    async def ask(self, request: ModelRequest, announcement: trace.Entry) -> AgentTurn:
        """Trace a model call, then replay or make it."""
        replayed = self.recall(request)
        if replayed or request.system is not None:
            announcement = trace.noting(
                announcement, system=request.system, replayed=bool(replayed)
            )
        self.record(announcement)
        return replayed or await self.pay(request)

    async def use_tool(
        self, step: str, tool: str, arguments: Mapping[str, Any] | str, *, for_model: bool = False
    ) -> Any:
        """Replay or make a tool call, then trace it. Arguments and result are JSON."""
        host = self.host
        request = ToolRequest(tool, arguments, step, self.site(step), self.tool_calls, for_model)
        self.tool_calls += 1
        result = host.journal.recall(request) if host.journal else MISSING
        replayed = result is not MISSING
        if not replayed:
            result = await (self._kept(host.tool, request) if host.journal else host.tool(request))
        event = (trace.tool_called, step, "agent" if for_model else "tool", tool, arguments, result)
        self.record(trace.noting(event, replayed=replayed, placeholder=host.skips(tool)))
        return result

    async def matches(self, pattern: str, text: str) -> bool:
        await self.commit()
        return await self.host.matches(pattern, text)

    async def _kept(self, call: Callable[[Any], Awaitable[T]], request: Any) -> T:
        """Make a call that a crash must not lose.

        Its result shares the commit that comes before the next call, microseconds later, unless
        a listener or another branch could run in between.
        """
        journal = self.host.journal
        assert journal
        journal.begin(request)
        await journal.commit()
        result = await call(request)
        journal.keep(request, result)
        if self.order or self.host.on_event:
            await journal.commit()
        return result


class Loop:
    """Counts the passes of a `while`, as in `while loop.continues(condition):`."""

    def __init__(self, ctx: Run, limit: int) -> None:
        self._ctx = ctx
        self._limit = limit
        self._outer, self._known = ctx.passes, len(ctx.outputs)
        self._index = 0

    def continues(self, condition: bool) -> bool:
        ctx = self._ctx
        if condition and self._index < self._limit:
            ctx.start_pass(self._outer, self._index, self._known)
            self._index += 1
            return True
        ctx.passes = self._outer
        if condition:
            ctx.record((trace.loop_stopped, "<while>", self._limit))
        return False


def _within(items: Sequence[T] | None, limit: int) -> Sequence[T]:
    if items and len(items) > limit:
        raise LimitError(
            f"a loop got {len(items):,} items, over its limit of {limit:,}; "
            "write a higher `limit` on the loop, or pass fewer"
        )
    return items or ()


def skipped(step: str) -> SkippedStepError:
    return SkippedStepError(
        f"step '{step}' did not run, so it has no output; "
        f"write steps.{step}.output? to read a step that may be skipped"
    )
