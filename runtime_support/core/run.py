"""`Run`, the `ctx` of a flow: the steps, loops and parallel work that both engines call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple

from ..contracts.values import join, show
from ..errors import ContractError, LimitError, SkippedStepError, WorkflowError
from ..limits import DEFAULT_LOOP_LIMIT
from .config import StepRun
from .context import Context
from .events import LoopStopped, TermEvaluated
from .journal import MISSING
from .model_steps import EmitLLM
from .parallel import Branch, Group, fan_out
from .sharing import Level
from .site import EMIT
from .steps import AnyStep, Given, Step

if TYPE_CHECKING:
    from ..contracts.messages import Message
    from .catching import Trying

T = TypeVar("T")
Item = TypeVar("Item")
Ts = TypeVarTuple("Ts")


class Run(Context):
    # Steps

    async def step(self, step: Step[Given, T], given: Given, system: str | None = None) -> T:
        """Run any step, or take its output from a checkpoint."""
        executor = self.executor
        journal = executor.journal
        site = self.site(step.name) if self.calls or self.passes else step.site
        if journal and (saved := journal.restore(site)) is not MISSING:
            output = step.restore(self, site, saved)
        else:
            if self.within_try:
                self.within_try(site)
            try:
                work: Awaitable[T] = step.perform(self, site, given, system)
                if executor.observers:
                    work = executor.observed(StepRun(site, step.kind, step.target), work)
                output = await work
            except WorkflowError as error:
                if journal and isinstance(error, ContractError):
                    journal.give_up(site)
                error.at(step.name, site)
                raise
            if journal:
                journal.checkpoint(site, step.shape.plain(output))
                if self.has_listeners:
                    await journal.commit()
        self.outputs[step.name] = output
        return output

    llm = route = agent = tool = call = approve = question = step
    """Generated code names the kind of step, for its reader."""

    def trying(self, name: str) -> Trying:
        """The block of a `try`. It raises `Caught` for a failure that the `catch` takes."""
        from .catching import Trying  # A workflow with no `try` is spared loading it.

        return Trying(self, name)

    # Emits

    def term(self, source: str, value: object) -> str:
        """One term of `emit text`, traced under the name of its source."""
        text = value if type(value) is str else show(value)
        self.record(TermEvaluated, self.site(EMIT) if self.calls else EMIT, source, text)
        return text

    def emit_text(self, *terms: str) -> str:
        return terms[0] if len(terms) == 1 else join(*terms)

    async def emit_llm(self, step: EmitLLM, prompt: str) -> str:
        site = self.site(step.name)
        work = step.perform(self, site, prompt, None)
        return await self.executor.observed(StepRun(site, step.kind, step.target), work)

    # Reading steps that may not have run

    def ran(self, *steps: AnyStep) -> bool:
        return all(self.lookup(step.name) is not MISSING for step in steps)

    def output(self, step: Step[Any, T]) -> T:
        output: T = self.lookup(step.name)
        if output is MISSING:
            raise SkippedStepError.of(step.name)
        return output

    def messages(self, step: AnyStep) -> list[Message]:
        """The whole conversation after a step that `keeps_messages`."""
        self.output(step)
        return self.conversations[step.name]

    @contextmanager
    def in_step(self, step: AnyStep) -> Iterator[None]:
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
        for index, item in enumerate(items := _within(items, limit)):
            self.start_pass(outer, index, known)
            if self.scope:
                self.enter(Level(len(items) > 1, item))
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
        items = _within(items, limit)
        branches: list[Branch[list[T] | None]] = [
            Branch(body, (item, *arguments), f"[{index}]", Level(len(items) > 1, item))
            for index, item in enumerate(items)
        ]
        await fan_out(self, branches)
        return [value for branch in branches for value in branch.result or ()]

    def parallel(self) -> Group[Run]:
        """The members of a `parallel` block."""
        return Group(self, together=True)

    def overlap(self) -> Group[Run]:
        """Consecutive steps that may run together if the client allows it."""
        together = self.executor.config.max_concurrency > 1 and self.executor.can_overlap()
        return Group(self, together=together)

    async def pause(self) -> None:
        """Let other work run, in code that may make no call."""
        await self.executor.pause()

    def start_pass(self, outer: str, index: int, known: int) -> None:
        """Enter a pass. The outputs after the first `known` are the last pass's, and go."""
        self.executor.count_pass()
        if self.executor.stopped:
            raise self.executor.stopped
        while len(self.outputs) > known:
            self.outputs.popitem()
        self.passes = f"{outer}[{index}]"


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
            if ctx.scope:
                ctx.enter(Level(repeats=self._limit > 1))
            self._index += 1
            return True
        ctx.passes = self._outer
        if condition:
            ctx.record(LoopStopped, ctx.site("<while>"), self._limit)
        return False


def _within(items: Sequence[T] | None, limit: int) -> Sequence[T]:
    if items and len(items) > limit:
        raise LimitError(
            f"a loop got {len(items):,} items, over its limit of {limit:,}; "
            "write a higher `limit` on the loop, or pass fewer"
        )
    return items or ()
