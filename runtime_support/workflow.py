"""A workflow ready to run, whether its flow is generated code or the interpreter."""

from __future__ import annotations

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypedDict, TypeVar

from . import trace
from .calls import ApprovalRequest
from .errors import SetupError, Suspended, WorkflowError
from .events import TraceEvent
from .hosts import BlockingHost, Host, drive
from .inputs import InputSpec
from .model_steps import Agent, ModelStep
from .result import Result
from .run import Run
from .shapes import Shape
from .steps import Approval, Call, InputsT, Step, unanswerable
from .tools import DeclaredTool
from .values import plain

if TYPE_CHECKING:
    from .store import RunStore
    from .streaming import StreamEvent

OutputT = TypeVar("OutputT")
StepsT = TypeVar("StepsT")

PROTOCOL = 1
"""The version of the interface between generated modules and this package."""


def require_protocol(version: int, source: str) -> None:
    """Refuse a module that was generated for another runtime."""
    if version != PROTOCOL:
        raise ImportError(
            f"this module was generated for runtime protocol {version}, and the installed "
            f"threadlang has protocol {PROTOCOL}: run `threadlang compile {source}` again"
        )


class Options(TypedDict, total=False):
    """The keywords of `run`, `arun` and `astream`, besides the client and the tools."""

    store: RunStore | None
    run_id: str | None
    max_concurrency: int
    on_event: Callable[[TraceEvent], object] | None
    approver: Callable[[ApprovalRequest], bool | Awaitable[bool]] | None
    models: Mapping[str, str] | None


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
        steps: Sequence[Step[Any]] = (),
        tools: Sequence[DeclaredTool] = (),
    ) -> None:
        self.name = name
        self.flow = flow
        self.fingerprint = fingerprint
        self.digest = digest
        self.inputs = InputSpec(inputs, defaults)
        self.output = Shape(output)
        self.steps = {step.name: step for step in steps}
        self._opening = [(trace.context, *item) for item in (context or {}).items()]

        declared = {tool.name: tool for tool in tools}
        self.tools: dict[str, DeclaredTool | None] = {}
        """The tools that some step may call, in called workflows too."""
        self.methods: dict[str, str] = {}
        """The methods that the client needs, each with a step that needs it."""
        for step in steps:
            needed = {name: declared.get(name) for name in step.tools}
            if isinstance(step, Call):
                needed = step.workflow.tools
                self.methods = step.workflow.methods | self.methods
            elif isinstance(step, ModelStep):
                self.methods.setdefault(
                    "agent_step" if isinstance(step, Agent) else "complete", step.name
                )
            self.tools |= {name: self.tools.get(name) or tool for name, tool in needed.items()}
        self._approvals = [s.name for s in steps if isinstance(s, Approval) and s.certain]

    def run(
        self, inputs: InputsT, client: object, tools: object, options: Options
    ) -> Result[OutputT, StepsT]:
        return drive(self.start(BlockingHost(), inputs, client, tools, options))

    async def arun(
        self, inputs: InputsT, client: object, tools: object, options: Options
    ) -> Result[OutputT, StepsT]:
        return await self.start(_asyncio_host()(), inputs, client, tools, options)

    def astream(
        self, inputs: InputsT, client: object, tools: object, options: Options
    ) -> AsyncGenerator[StreamEvent | Result[OutputT, StepsT], None]:
        from .streaming import stream

        return stream(self, inputs, client, tools, options)

    def main(self) -> NoReturn:
        """Run as a script, with the flags of `threadlang run`."""
        from threadlang.cli.running import run_module

        run_module(self)

    def start(
        self, host: Host, inputs: InputsT, client: object, tools: object, options: Options
    ) -> Coroutine[Any, Any, Result[OutputT, StepsT]]:
        """Check all that can be checked before a call is paid for, and give the run to await."""
        try:
            if options:
                configure(host, options)
            checked = self.inputs.check(inputs)
            self.equip(host, client, tools)
            if self._approvals and not (host.approver or options.get("store")):
                raise unanswerable(self._approvals[0])
        except WorkflowError as error:
            error.trace, error.run_id = [trace.failed("", error)], host.run_id
            raise
        if options and (store := options.get("store")) is not None:
            from .store.durable import run_stored

            return run_stored(self, host, checked, store)
        return self.execute(host, checked)

    def equip(self, host: Host, client: object, tools: object) -> None:
        """Give the host its client and tools, if they can do all that the steps need."""
        host.client = client
        for method in self.methods:
            if not callable(getattr(client, method, None)):
                raise _unable(client, method, self.methods[method])
        if self.tools:
            from .toolbox import bind

            host.tools, host.fingerprint = bind(self.tools, tools), self.fingerprint

    async def execute(self, host: Host, inputs: InputsT) -> Result[OutputT, StepsT]:
        """Run the flow on checked inputs."""
        ctx = Run(host, [] if host.watched else self._opening.copy())
        try:
            if host.watched:
                for entry in self._opening:
                    ctx.record(entry)
            elif not (host.models or host.observers):
                host.connect()
            work = self.flow(ctx, inputs)
            output = await (host.observed(self, work) if host.observers else work)
            if self.output.annotation is not str:
                output = self.output.convert(plain(output))
            ctx.passes = ""
            ctx.record(trace.billed((trace.emitted, trace.EMIT, plain(output)), ctx.emit_usage))
        except WorkflowError as error:
            ctx.passes = ""
            if not isinstance(error, Suspended):
                ctx.record((trace.failed, "", error))
            error.trace, error.run_id = trace.expand(ctx.log), host.run_id
            raise
        outputs: Any = ctx.outputs
        return Result(output, outputs, ctx.log, host.run_id)


@cache
def _asyncio_host() -> type[Host]:
    from .asyncio_host import AsyncioHost

    return AsyncioHost


def configure(host: Host, options: Options) -> None:
    """Check the options of a run, and give them to its host."""
    for name in options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{name}'")
    host.run_id = run_id = options.get("run_id")
    host.approver = options.get("approver")
    host.models = options.get("models")
    if run_id is not None and not (isinstance(run_id, str) and run_id and run_id.isprintable()):
        raise SetupError(f"run_id must be a printable string that is not empty, not {run_id!r}")
    if "max_concurrency" in options:
        host.max_concurrency = limit = options["max_concurrency"]
        if not isinstance(limit, int) or limit < 1:
            raise SetupError(f"max_concurrency must be a whole number from 1, not {limit!r}")
    if (on_event := options.get("on_event")) is not None:
        if inspect.iscoroutinefunction(on_event):
            raise SetupError("on_event must not be async; iterate over astream() instead")
        host.on_event, host.watched = on_event, True


def _unable(client: object, method: str, step: str) -> SetupError:
    user = "the emit block" if step == trace.EMIT else f"step '{step}'"
    if client is None:
        return SetupError(
            f"{user} calls a model, and there is no llm_client: pass AnthropicClient(), "
            "OpenAICompatClient() or, for made-up replies, DryRunClient()"
        )
    return SetupError(f"{user} needs a client with {method}(), which {type(client).__name__} lacks")
