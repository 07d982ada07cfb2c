"""The hook behind token streams, the terminal's view of a run, and OpenTelemetry spans."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from .calls import ModelRequest, ToolRequest
    from .hosts import Host
    from .steps import Step
    from .workflow import Workflow

T = TypeVar("T")


class StepRun:
    """One step at one site. The call of `emit llm` counts as a step."""

    __slots__ = ("site", "step")

    def __init__(self, step: Step[Any], site: str) -> None:
        self.step = step
        self.site = site


Subject: TypeAlias = "Workflow[Any, Any, Any] | StepRun | ModelRequest | ToolRequest"


class Observer(Protocol):
    async def around(self, host: Host, subject: Subject, work: Awaitable[T]) -> T:
        """Await a run, a step or a call that has not begun, and give its result unchanged.

        What a store replays is not observed. Under a blocking host this must never suspend, and
        parallel branches call it from their own threads.
        """
