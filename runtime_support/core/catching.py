"""`try` and `catch`: which failures a workflow may go on from, and remembering that it did.

    try:
        async with ctx.trying("read"):
            note = await read(ctx, chunk)
    except rt.Caught as caught:
        problem = caught.problem

A resumed run enters the `try` again, and its finished steps come back from their checkpoints. If
the `try` had failed, the first step that has none fails in the same way, and makes no call.
"""

from dataclasses import dataclass
from typing import Any, Literal

from ..errors import ContractError, LLMError, ToolError, WorkflowError
from .context import Context
from .events import FailureCaught
from .site import TRY, Site

Kind = Literal["model", "contract", "tool"]

_ERRORS: dict[Kind, type[WorkflowError]] = {
    "model": LLMError,
    "contract": ContractError,
    "tool": ToolError,
}


@dataclass(frozen=True)
class Problem:
    """What a `catch` is told of a failure. `step` is empty for one outside any step."""

    step: str
    kind: Kind
    message: str


class Caught(Exception):
    """What a `try` raises in place of a failure that its `catch` takes."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem


def kind_of(error: BaseException | None) -> Kind | None:
    """None for what a resume could mend, for waiting and for cancellation."""
    if isinstance(error, WorkflowError) and error.shared:
        return None
    return next((kind for kind, cls in _ERRORS.items() if isinstance(error, cls)), None)


class Trying:
    """One execution of the block of a `try`. Its `name` is unique in its workflow."""

    def __init__(self, ctx: Context, name: str) -> None:
        self._ctx = ctx
        self._site = ctx.site(f"{TRY}{name}>")
        self._outer, self._passes = ctx.within_try, ctx.passes
        self._earlier: dict[str, Any] | None = ctx.executor.recall_failure(self._site)
        self._begun: list[str] = []

    def fail_again(self, site: Site) -> None:
        """Called before a step that has no checkpoint."""
        self._begun.append(site)
        if earlier := self._earlier:
            if not self._ctx.executor.replays(site, earlier):
                raise _Again(self)
        elif self._outer:
            self._outer(site)

    async def __aenter__(self) -> None:
        self._ctx.within_try = self.fail_again

    async def __aexit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        ctx = self._ctx
        ctx.within_try, ctx.passes = self._outer, self._passes
        usage = error.usage if isinstance(error, LLMError) else None
        if isinstance(error, _Again) and error.owner is self and self._earlier:
            failure = self._earlier
        elif isinstance(error, WorkflowError) and (kind := kind_of(error)):
            failure = {"site": str(error.site or self._site), "kind": kind, "message": str(error)}
        else:
            return
        site, kind, message = Site(failure["site"]), failure["kind"], failure["message"]
        ctx.record(FailureCaught, site, usage, kind, message, failure is self._earlier)
        if failure is not self._earlier:
            ctx.executor.keep_failure(self._site, failure, self._begun)
            await ctx.commit()
        raise Caught(Problem("" if site == self._site else site.step, kind, message)) from error


class _Again(WorkflowError):
    """Stands for the failure that `owner` caught in an earlier attempt. No other `try` takes it."""

    def __init__(self, owner: Trying) -> None:
        super().__init__("this step failed in an earlier attempt")
        self.owner = owner
