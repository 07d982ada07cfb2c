"""Running a program's control flow on its own, with an object of the caller's for the effects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, assert_never

from runtime_support import BlockingExecutor, Config, LocalExecutor, Run, drive
from runtime_support.limits import DEFAULT_CONCURRENCY, DEFAULT_LOOP_LIMIT

from . import nodes as x
from .interp import Args, Interpreter, Perform
from .records import RecordClasses


class Invoker(Protocol):
    """Performs the leaves of a program. Parallel work calls it from several threads or tasks.

    `step` is the name that the result is bound to, less any `steps.`, and `ctx.site(step)` adds
    the passes of the enclosing loops. An invoker needs only the methods that its programs use.
    """

    def invoke_agent(self, ctx: Run, step: str, agent: str, args: Args, /) -> Any: ...

    def invoke_tool(self, ctx: Run, step: str, uses: str, args: Args, /) -> Any: ...

    def invoke_workflow(self, ctx: Run, step: str, workflow: str, args: Args, /) -> Any: ...

    def approve(self, ctx: Run, step: str, target: str, args: Args, /) -> Any: ...


@dataclass
class Interp:
    invoker: Any
    """An `Invoker`, whose methods may be sync or async."""
    max_loop_iterations: int = DEFAULT_LOOP_LIMIT
    """The limit of a loop that states none."""
    max_concurrency: int = DEFAULT_CONCURRENCY

    def run(self, program: x.Program, inputs: Mapping[str, Any]) -> Any:
        """The value that the program returns, or None."""
        return drive(self._run(BlockingExecutor, program, inputs))

    async def arun(self, program: x.Program, inputs: Mapping[str, Any]) -> Any:
        from runtime_support import AsyncioExecutor  # Slow to import.

        return await self._run(AsyncioExecutor, program, inputs)

    async def _run(
        self, kind: Callable[[Config], LocalExecutor], program: x.Program, inputs: Mapping[str, Any]
    ) -> Any:
        executor = kind(Config(max_concurrency=self.max_concurrency))

        def performer(node: x.Invoke) -> Perform:
            (name, target), step = _method(node), x.step_name(node.bind)
            return lambda ctx, args: executor.invoke(
                getattr(self.invoker, name), ctx, step, target, args
            )

        params = {name: inputs[name] for name in program.params if name in inputs}
        interpreter = Interpreter(performer, RecordClasses(), self.max_loop_iterations)
        return await interpreter.flow(program, params)(Run(executor, []), {**inputs})


def _method(node: x.Invoke) -> tuple[str, str]:
    match node:
        case x.InvokeModel():
            return "invoke_agent", node.step
        case x.InvokeTool():
            return "invoke_tool", node.uses
        case x.InvokeWorkflow():
            return "invoke_workflow", node.workflow
        case x.Approve():
            return "approve", ""
    assert_never(node)
