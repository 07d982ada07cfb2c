"""The steps that call no model, and what all steps share.

A step object holds what the source declares, and no state of any run.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import trace
from .calls import ApprovalRequest
from .errors import SetupError
from .shapes import Shape
from .values import join, plain

if TYPE_CHECKING:
    from .run import Run
    from .tools import DeclaredTool
    from .workflow import Workflow

T = TypeVar("T")
InputsT = TypeVar("InputsT", bound=Mapping[str, object])

TEXT = Shape(str)


class Step(ABC, Generic[T]):
    name: str
    shape = TEXT
    """The type of the output."""
    tools: Sequence[str] = ()
    """The tools that the step may call."""

    @abstractmethod
    async def perform(self, ctx: Run, argument: Any, system: str | None) -> T:
        """Do the step's work, and trace it."""

    def restore(self, ctx: Run, saved: object) -> T:
        """The output that a checkpoint stands for."""
        ctx.record((trace.resumed, self.name, "step", saved))
        output: T = self.shape.convert(saved)
        return output


class ToolStep(Step[T]):
    def __init__(self, name: str, tool: DeclaredTool) -> None:
        self.name = name
        self.tool = tool
        self.tools = [tool.name]
        self.shape = tool.returns

    async def perform(self, ctx: Run, argument: Mapping[str, object], system: str | None) -> T:
        result = await ctx.use_tool(self.name, self.tool.name, plain(argument))
        ctx.record((trace.produced, self.name, result))
        output: T = self.shape.convert(result)
        return output


class Call(Step[T], Generic[InputsT, T]):
    """A step that runs another workflow. `fingerprint` is the one it was compiled against."""

    def __init__(
        self, name: str, workflow: Workflow[InputsT, T, Any], *, fingerprint: str | None = None
    ) -> None:
        if fingerprint not in (None, workflow.fingerprint):
            raise ImportError(
                f"the module of {workflow.name} is not the one that step '{name}' was compiled "
                "against: run `threadlang compile` on the importing workflow again"
            )
        self.name = name
        self.workflow = workflow
        self.shape = workflow.output

    async def perform(self, ctx: Run, argument: InputsT, system: str | None) -> T:
        workflow = self.workflow
        ctx.record((trace.workflow_called, self.name, workflow.name, plain(argument)))
        inner = ctx.inside(self.name)
        result = plain(await workflow.flow(inner, workflow.inputs.check(argument)))
        ctx.record(trace.billed((trace.produced, self.name, result), inner.emit_usage))
        output: T = self.shape.convert(result)
        return output


class Approval(Step[bool]):
    """A question for a person. A `certain` one is asked on every path."""

    shape = Shape(bool)

    def __init__(self, name: str, *, certain: bool = False) -> None:
        self.name = name
        self.certain = certain

    async def perform(self, ctx: Run, argument: str, system: str | None) -> bool:
        ctx.record((trace.approval_requested, self.name, join(argument)))
        await ctx.commit()
        request = ApprovalRequest(argument, self.name, ctx.site(self.name), ctx.host.run_id)
        answer = await ctx.host.approve(request)
        ctx.record((trace.produced, self.name, answer))
        return answer


def unanswerable(step: str) -> SetupError:
    return SetupError(
        f"step '{step}' needs approval, and nobody can give it: pass approver=, "
        "or give the run a store (--store) so that it can wait for an answer"
    )
