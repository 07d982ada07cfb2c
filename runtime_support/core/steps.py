"""What all steps share, and the steps that call neither a model nor a workflow.

A step object holds what the source declares, and no state of any run.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from ..contracts.shapes import Shape
from ..contracts.values import plain
from .calls import Question
from .context import Context
from .events import Produced, Resumed
from .site import Site

if TYPE_CHECKING:
    from ..tools.forms import DeclaredTool

T = TypeVar("T")
Given = TypeVar("Given")

TEXT = Shape(str)


class Step(ABC, Generic[Given, T]):
    kind: ClassVar[str]
    """The word that introduces such a step in a source."""
    shape = TEXT
    """The type of the output."""
    tools: Sequence[str] = ()
    """The tools that the step may call."""

    def __init__(self, name: str) -> None:
        self.name = self.target = name
        self.site = Site(name)
        """Where it runs when it is in no loop and no called workflow."""

    @abstractmethod
    async def perform(self, ctx: Context, site: Site, given: Given, system: str | None) -> T:
        """Do the step's work, and trace it."""

    def restore(self, ctx: Context, site: Site, saved: object) -> T:
        """The output that a checkpoint stands for."""
        ctx.record(Resumed, site, saved, False)
        output: T = self.shape.convert(saved)
        return output


AnyStep = Step[Any, Any]


class ToolStep(Step[Mapping[str, object], T]):
    kind = "tool"

    def __init__(self, name: str, tool: DeclaredTool) -> None:
        super().__init__(name)
        self.tool = tool
        self.tools = [tool.name]
        self.shape = tool.returns

    async def perform(
        self, ctx: Context, site: Site, given: Mapping[str, object], system: str | None
    ) -> T:
        result = await ctx.use_tool(self.name, self.tool.name, plain(given, tags=self.tool.tags))
        ctx.record(Produced, site, None, result)
        output: T = self.shape.convert(result)
        return output


class Ask(Step[str, T]):
    """A question for a person. One that is `always_asked` lies on every path."""

    kind = "ask"
    _default: object = None

    def __init__(self, name: str, *, returns: object = str, always_asked: bool = False) -> None:
        super().__init__(name)
        self.shape, self.always_asked = Shape(returns), always_asked

    def with_default(self, default: T | None) -> Self:
        """This step, with the value that its form starts with."""
        step = copy(self)
        step._default = default
        return step

    def question(self, ctx: Context, site: Site, text: str) -> Question:
        schema, default = self.shape.schema, self.shape.plain(self._default)
        return replace(
            ctx.question_at(site, text), schema=schema, default=default, is_approval=False
        )

    async def perform(self, ctx: Context, site: Site, given: str, system: str | None) -> T:
        output: T = self.shape.convert(await ctx.ask_person(self.question(ctx, site, given)))
        return output


class Approval(Ask[bool]):
    kind = "approve"

    def __init__(self, name: str, *, always_asked: bool = False) -> None:
        super().__init__(name, returns=bool, always_asked=always_asked)

    def question(self, ctx: Context, site: Site, text: str) -> Question:
        return ctx.question_at(site, text)
