"""What a run is given: its client, tools and options. It never changes, so runs can share it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ..limits import DEFAULT_CONCURRENCY
from ..prices import Prices
from ..tools.calls import ToolRequest
from .adapter import as_model_client
from .calls import ModelRequest, Question
from .client import ModelClient
from .events import Event
from .models import Model
from .site import Site

if TYPE_CHECKING:
    from ..tools.bound import BoundTool
    from .budget import Budget

T = TypeVar("T")


class WorkflowRun(NamedTuple):
    """A run, or one attempt at a stored run."""

    name: str
    fingerprint: str


class StepRun(NamedTuple):
    """One step at one site. The call of `emit llm` counts as a step."""

    site: Site
    kind: str
    target: str
    """The workflow of a `call` step, and else the step's name."""


Subject: TypeAlias = WorkflowRun | StepRun | ModelRequest | ToolRequest


class Observer(Protocol):
    """The hook behind token streams, the terminal's view of a run, and OpenTelemetry spans."""

    async def around(self, config: Config, subject: Subject, work: Awaitable[T]) -> T:
        """Await a run, a step or a call that has not begun, and give its result unchanged.

        What a store replays is not observed. In a blocking run this must never suspend, and
        parallel branches call it from their own threads.
        """


process_observers: list[Observer] = []
"""Those that observe every run in this process."""


class Config(NamedTuple):
    client: ModelClient = as_model_client(None)
    tools: Mapping[str, BoundTool] = MappingProxyType({})
    observers: tuple[Observer, ...] = ()
    durable: bool = False
    """Whether the run's results are kept, by a store or by Temporal."""
    run_id: str | None = None
    max_concurrency: int = DEFAULT_CONCURRENCY
    models: Mapping[str, str] | None = None
    approver: Callable[[Question], Any] | None = None
    answerer: Callable[[Question], Any] | None = None
    listeners: tuple[Callable[[Event], object], ...] = ()
    """Each is called with every event as it happens."""
    declared_models: Mapping[str, Model] = MappingProxyType({})
    """Those that a replacement in `models` may name."""
    prices: Prices | None = None
    max_cost: float | None = None
    budget: Budget | None = None
    """Set where runs share `max_cost`. Otherwise each has its own."""
    upgrade: bool = False
    """Whether a stored run may go on under this definition if it began under another."""
    same_inputs: Collection[str] | None = None
    """In a batch, the inputs for which other rows have this row's values."""
