"""A workflow ready to run, whether its flow is generated code or the interpreter."""

from __future__ import annotations

import inspect
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Protocol, TypedDict, TypeVar

from ..contracts.inputs import InputSpec
from ..contracts.shapes import Shape
from ..contracts.values import plain, tags_of
from ..errors import SetupError, Suspended, WorkflowError
from ..limits import DEFAULT_CONCURRENCY
from ..prices import Prices, checked_prices, is_amount
from ..trace import TraceEvent
from .adapter import as_model_client
from .blocking_executor import BlockingExecutor
from .calling import drive
from .calls import Question
from .config import Config, WorkflowRun, process_observers
from .context import Context
from .events import ContextSet, Emitted, Failed, Produced, Rendered, WorkflowCalled, render
from .executor import Executor, LocalExecutor, unanswerable
from .fitness import fitted, require_prices
from .model_steps import ModelStep
from .models import Model
from .result import Result
from .run import Run
from .sharing import Computed, Scope
from .site import EMIT, Site
from .steps import AnyStep, Approval, Ask, Step

if TYPE_CHECKING:
    from ..tools.forms import DeclaredTool
    from .streaming import StreamEvent

InputsT = TypeVar("InputsT", bound=Mapping[str, object])
OutputT = TypeVar("OutputT")
StepsT = TypeVar("StepsT")

PROTOCOL = 3
"""The version of the interface between generated modules and this package."""


def require_protocol(version: int, source: str) -> None:
    """Refuse a module that was generated for another runtime."""
    if version != PROTOCOL:
        raise ImportError(
            f"this module was generated for runtime protocol {version}, and the installed "
            f"threadlang has protocol {PROTOCOL}: run `threadlang compile {source}` again"
        )


class Store(Protocol):
    """What a workflow needs of a `RunStore`."""

    async def execute(
        self, workflow: AnyWorkflow, executor: LocalExecutor, inputs: Mapping[str, object]
    ) -> Result[Any, Any]:
        """Start, resume or look up the run that the executor's configuration names."""


class Options(TypedDict, total=False):
    """The keywords of `run`, `arun` and `astream`, besides the client and the tools."""

    store: Store | None
    run_id: str | None
    max_concurrency: int
    on_event: Callable[[TraceEvent], object] | None
    approver: Callable[[Question], bool | Awaitable[bool]] | None
    answerer: Callable[[Question], object] | None
    models: Mapping[str, str] | None
    prices: Prices | None
    max_cost: float | None
    upgrade: bool


class StreamOptions(Options, total=False):
    """The keywords of `astream`. With `partial`, typed steps also yield `Partial` values."""

    partial: bool


class Workflow(Generic[InputsT, OutputT, StepsT]):
    source: str | None = None
    """The source text of an interpreted workflow, which a store keeps with its runs."""
    definition: bytes | None = None
    """The canonical IR of an interpreted workflow."""

    def __init__(
        self,
        name: str,
        flow: Callable[[Run, InputsT], Awaitable[OutputT]],
        *,
        fingerprint: str,
        digest: str,
        inputs: object,
        defaults: Mapping[str, object] | None = None,
        output: object = str,
        context: Mapping[str, str] | None = None,
        steps: Sequence[AnyStep] = (),
        tools: Sequence[DeclaredTool] = (),
        models: Sequence[Model] = (),
    ) -> None:
        self.name = name
        self.flow = flow
        self.fingerprint = fingerprint
        self.digest = digest
        self.inputs = InputSpec(inputs, defaults)
        self.output = Shape(output)
        self.steps = {step.name: step for step in steps}
        self.step_tags = tags_of({step.name: step.shape.annotation for step in steps})
        self._context = [*(context or {}).items()]
        self._questions = [step for step in steps if isinstance(step, Ask) and step.always_asked]

        declared = {tool.name: tool for tool in tools}
        self.all_steps: dict[AnyStep, None] = {}
        """Its own steps and those of the workflows that it calls, each once."""
        self.tools: dict[str, DeclaredTool | None] = {}
        """The tools that any of those may call."""
        self.declared_models: dict[str, Model] = {}
        for step in steps:
            self.all_steps[step] = None
            needed = {name: declared.get(name) for name in step.tools}
            if isinstance(step, Call):
                self.all_steps |= step.workflow.all_steps
                self.declared_models |= step.workflow.declared_models
                needed = step.workflow.tools
            self.tools |= {name: self.tools.get(name) or tool for name, tool in needed.items()}
        self.model_steps = [step for step in self.all_steps if isinstance(step, ModelStep)]
        self._attaches_inputs = any(step.attaches for step in self.model_steps)
        self.declared_models |= {model.name: model for model in models}
        asked = [model for step in self.model_steps for model in step.models(Config())]
        self.models = {text for model in asked for text in (model.name, model.id)}
        """What `models=` may replace: the name and the id of each model that a step may ask."""
        self.providers = {
            m.provider for m in (*asked, *self.declared_models.values()) if m.provider
        }
        self._may_share = any(step.cacheable_start for step in self.model_steps)
        self._is_plain = not self.declared_models and all(s.is_plain for s in self.model_steps)
        kinds = {step.sends_turns: step for step in reversed(self.model_steps)}
        self._demanding = [*kinds.values()] if self._is_plain else self.model_steps
        """The steps to check a client against. Plain ones differ only in the method they need."""

    @cached_property
    def has_files(self) -> bool:
        """Whether a run can meet a file. Each comes from an input or from a step."""
        shapes = [*self.inputs.shapes.values(), *[step.shape for step in self.all_steps]]
        return any(shape.has_files for shape in shapes)

    def check_files(self, inputs: Mapping[str, object], config: Config | None = None) -> None:
        """Refuse an input file that a step attaches, and its client or any provider cannot take."""
        if self._attaches_inputs:
            from .attached_inputs import check_attached

            check_attached(self.steps.values(), plain(inputs, math.inf), config)

    def run(
        self, inputs: InputsT, client: object, tools: object, options: Options
    ) -> Result[OutputT, StepsT]:
        inputs, config = self.prepare(inputs, client, tools, options)
        return drive(self.start(BlockingExecutor(config), inputs, options.get("store")))

    def arun(
        self, inputs: InputsT, client: object, tools: object, options: Options
    ) -> Coroutine[Any, Any, Result[OutputT, StepsT]]:
        from .asyncio_executor import AsyncioExecutor

        inputs, config = self.prepare(inputs, client, tools, options)
        return self.start(AsyncioExecutor(config), inputs, options.get("store"))

    async def astream(
        self, inputs: InputsT, client: object, tools: object, options: StreamOptions
    ) -> AsyncGenerator[StreamEvent | Result[OutputT, StepsT], None]:
        from .streaming import stream

        options = options.copy()
        previewed = self.model_steps if options.pop("partial", False) else ()
        inputs, config = self.prepare(inputs, client, tools, options)
        start = partial(self.start, inputs=inputs, store=options.get("store"))
        async with aclosing(stream(config, start, previewed)) as events:
            async for event in events:
                yield event

    def main(self) -> NoReturn:
        """Run as a script, with the flags of `threadlang run`."""
        from threadlang.cli.running import run_module

        run_module(self)

    def prepare(
        self, inputs: InputsT, client: object, tools: object, options: Options
    ) -> tuple[InputsT, Config]:
        """Check all that can be checked before a call is paid for."""
        try:
            return self.inputs.check(inputs), self.configure(client, tools, options)
        except WorkflowError as error:
            mark_refused(error, options.get("run_id"))
            raise

    def configure(
        self, client: object, tools: object, options: Options, *, durable: bool = False
    ) -> Config:
        """Check that the client, the tools and the options can do all that the steps need."""
        durable = durable or options.get("store") is not None
        adapted = as_model_client(client)
        config = Config(adapted, {}, tuple(process_observers), durable)
        if options:
            config = self.with_options(config, options)
        if adapted is not client or not self._is_plain:
            config = fitted(config, self._demanding)
        if config.max_cost is not None and not config.client.skips_effects:
            require_prices(config, self.model_steps)
        if self.tools:
            from ..tools.registry import bind

            bound = bind(self.tools, tools)
            config = config._replace(tools=bound)
        for step in self._questions:
            is_approval = isinstance(step, Approval)
            if not (durable or config.answerer or (is_approval and config.approver)):
                raise unanswerable(step.name, is_approval)
        return config

    def with_options(self, config: Config, options: Options) -> Config:
        for name in options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument '{name}'")
        store, run_id = options.get("store"), options.get("run_id")
        if store is not None and not hasattr(store, "load_events"):
            raise SetupError(f"store must be a RunStore, as in RunStore('runs.db'), not {store!r}")
        if run_id is not None and not (isinstance(run_id, str) and run_id and run_id.isprintable()):
            raise SetupError(f"run_id must be a printable string that is not empty, not {run_id!r}")
        if (on_event := options.get("on_event")) and inspect.iscoroutinefunction(on_event):
            raise SetupError("on_event must not be async; iterate over astream() instead")
        prices, max_cost = options.get("prices"), options.get("max_cost")
        if max_cost is not None and not is_amount(max_cost):
            raise SetupError(f"max_cost must be a number of dollars from 0, not {max_cost!r}")
        return config._replace(
            prices=None if prices is None else checked_prices(prices),
            max_cost=max_cost,
            run_id=run_id,
            upgrade=options.get("upgrade", False),
            max_concurrency=checked_concurrency(options),
            models=self._checked_models(options.get("models")),
            declared_models=self.declared_models,
            approver=options.get("approver"),
            answerer=options.get("answerer"),
            listeners=() if on_event is None else (lambda event: on_event(event.render()),),
        )

    def _checked_models(self, models: Mapping[str, str] | None) -> Mapping[str, str] | None:
        if not isinstance(models, Mapping | None):
            raise SetupError(f'models must be a mapping, such as {{"*": "new"}}, not {models!r}')
        for old, new in (models or {}).items():
            if old != "*" and old not in self.models:
                known = ", ".join(sorted(self.models)) or "none"
                raise SetupError(f"no step calls the model {old!r} (the models are: {known})")
            if not (isinstance(new, str) and new.strip()):
                raise SetupError(f"the model that replaces {old!r} must be a name, not {new!r}")
        return models

    def is_dry(self, config: Config) -> bool | None:
        """Whether anything in a run is made up, or None if nothing could be."""
        if self.model_steps:
            return config.client.dry_run
        writes = not all(tool.effect_free for tool in config.tools.values())
        return config.client.skips_effects if writes else None

    def start(
        self, executor: LocalExecutor, inputs: InputsT, store: Store | None = None
    ) -> Coroutine[Any, Any, Result[OutputT, StepsT]]:
        """The run to await. Its inputs must have been checked."""
        if self._attaches_inputs:
            try:
                self.check_files(inputs, executor.config)
            except WorkflowError as error:
                mark_refused(error, executor.config.run_id)
                raise
        if store is not None:
            return store.execute(self, executor, inputs)
        if run_id := executor.config.run_id:
            executor.identity = f"{self.fingerprint}:{run_id}"
        return self.execute(executor, inputs)

    async def execute(self, executor: Executor, inputs: InputsT) -> Result[OutputT, StepsT]:
        """Run the flow on checked inputs."""
        ctx, config = Run(executor, []), executor.config
        if self._may_share:
            ctx.scope = Scope.of_run(inputs, config.same_inputs)
        try:
            for name, value in self._context:
                ctx.record(ContextSet, EMIT, name, value)
            work = self.flow(ctx, inputs)
            if executor.observers:
                work = executor.observed(WorkflowRun(self.name, self.fingerprint), work)
            output = await work
            kept = self.output.snapshot(output)
            if kept is not output:
                output = self.output.convert(kept)
            ctx.record(Emitted, EMIT, ctx.emit_usage, kept, ctx.emit_reply)
        except WorkflowError as error:
            if not isinstance(error, Suspended):
                ctx.record(Failed.by, error)
            error.trace, error.run_id = render(ctx.log), config.run_id
            raise
        outputs: Any = ctx.outputs
        return Result(output, outputs, ctx.log, config.run_id)

    def result_from_json(
        self, output: object, outputs: Mapping[str, object], trace: list[TraceEvent], run_id: str
    ) -> Result[OutputT, StepsT]:
        """The result of a run that a store or Temporal has kept."""
        typed: Any = {
            name: self.steps[name].shape.convert(value) if name in self.steps else value
            for name, value in outputs.items()
        }
        return Result(self.output.convert(output), typed, [*map(Rendered.of, trace)], run_id)


AnyWorkflow = Workflow[Any, Any, Any]


class Call(Step[InputsT, OutputT]):
    """A step that runs another workflow. `fingerprint` is the one it was compiled against.

    `files` has, for each input of that workflow, the inputs of this one whose files it is given.
    `cacheable_arguments` are those that other calls may be given too, with what each changes with.
    """

    kind = "call"

    def __init__(
        self,
        name: str,
        workflow: Workflow[InputsT, OutputT, Any],
        *,
        fingerprint: str | None = None,
        files: Mapping[str, Sequence[str]] | None = None,
        cacheable_arguments: Mapping[str, Computed] | None = None,
    ) -> None:
        if fingerprint not in (None, workflow.fingerprint):
            raise ImportError(
                f"the module of {workflow.name} is not the one that step '{name}' was compiled "
                "against: run `threadlang compile` on the importing workflow again"
            )
        super().__init__(name)
        self.workflow, self.target = workflow, workflow.name
        self.shape, self.cacheable_arguments = workflow.output, cacheable_arguments or {}
        self.files = files or {}

    async def perform(
        self, ctx: Context, site: Site, given: InputsT, system: str | None
    ) -> OutputT:
        workflow = self.workflow
        ctx.record(WorkflowCalled, site, workflow.name, plain(given, tags=workflow.inputs.tags))
        inner = ctx.inside(self.name)
        assert isinstance(inner, Run)
        inputs = workflow.inputs.check(given)
        if ctx.scope:
            inner.scope = ctx.scope.called(inputs, given, self.cacheable_arguments, ctx.levels())
        result = self.shape.plain(await workflow.flow(inner, inputs))
        ctx.record(Produced, site, inner.emit_usage, result, inner.emit_reply)
        output: OutputT = self.shape.convert(result)
        return output


def checked_concurrency(options: Options) -> int:
    limit = options.get("max_concurrency", DEFAULT_CONCURRENCY)
    if not isinstance(limit, int) or limit < 1:
        raise SetupError(f"max_concurrency must be a whole number from 1, not {limit!r}")
    return limit


def mark_refused(error: WorkflowError, run_id: str | None) -> None:
    """Give an error that came before the run began the trace and the id that every error has."""
    error.trace, error.run_id = [Failed.by(error).render()], run_id
