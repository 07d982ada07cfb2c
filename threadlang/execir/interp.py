"""The reference interpreter. It does no I/O: every effect goes to its `Invoker`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from runtime_support import Run, WorkflowError
from runtime_support.hosts import BlockingHost, Host, drive
from runtime_support.limits import DEFAULT_CONCURRENCY, DEFAULT_LOOP_LIMIT
from runtime_support.trace import EMIT

from ..records import RecordClasses
from . import nodes as x
from .evaluate import Evaluator, Evaluators, Scope
from .values import CONTEXT, INPUTS, STEP

Args = dict[str, Any]

_YIELDED = "<yielded>"


class Invoker(Protocol):
    """Performs the leaves of a program. Parallel work calls it from several threads or tasks.

    `step` is the name that the result is bound to, less any `steps.`, and `ctx.site(step)` adds
    the passes of the enclosing loops. An invoker needs only the methods that its programs use.
    """

    def invoke_agent(self, ctx: Run, step: str, agent: str, args: Args, /) -> Any: ...

    def invoke_tool(self, ctx: Run, step: str, uses: str, args: Args, /) -> Any: ...

    def invoke_workflow(self, ctx: Run, step: str, workflow: str, args: Args, /) -> Any: ...

    def approve(self, ctx: Run, step: str, target: str, args: Args, /) -> Any: ...


Action = Callable[[Run, Scope], Awaitable[tuple[Any] | None]]
"""Runs some nodes. It gives the workflow's output, in a tuple, if they return."""


@dataclass
class Interp:
    invoker: Any
    """An `Invoker`, whose methods may be sync or async."""
    max_loop_iterations: int = DEFAULT_LOOP_LIMIT
    """The limit of a loop that states none."""
    max_concurrency: int = DEFAULT_CONCURRENCY
    classes: RecordClasses = field(default_factory=RecordClasses, repr=False)

    def run(self, program: x.Program, inputs: Mapping[str, Any]) -> Any:
        """The value that the program returns, or None."""
        return drive(self._run(BlockingHost(), program, inputs))

    async def arun(self, program: x.Program, inputs: Mapping[str, Any]) -> Any:
        from runtime_support.asyncio_host import AsyncioHost

        return await self._run(AsyncioHost(), program, inputs)

    async def _run(self, host: Host, program: x.Program, inputs: Mapping[str, Any]) -> Any:
        def through_host(name: str) -> Callable[..., Awaitable[Any]]:
            return lambda *args: host.invoke(getattr(self.invoker, name), *args)

        host.max_concurrency = self.max_concurrency
        params = {name: inputs[name] for name in program.params if name in inputs}
        return await self._flow(program, through_host, params)(Run(host, []), inputs)

    def flow(self, program: x.Program) -> Callable[[Run, Any], Awaitable[Any]]:
        """The program as the flow of a `Workflow`. The invoker's methods must give awaitables."""
        return self._flow(program, lambda name: getattr(self.invoker, name), {})

    def _flow(
        self, program: x.Program, method: Callable[[str], Any], params: Args
    ) -> Callable[[Run, Any], Awaitable[Any]]:
        body = _Builder(self, method).block(program.body)
        known = params | {CONTEXT + name: text for name, text in program.context.items()}

        async def flow(ctx: Run, inputs: Any) -> Any:
            scope = Scope(known)
            scope[INPUTS] = inputs
            returned = await body(ctx, scope)
            return returned and returned[0]

        return flow


class _Builder:
    """Turns nodes into actions."""

    def __init__(self, interp: Interp, method: Callable[[str], Any]) -> None:
        self.interp = interp
        self.method = method
        self.values = Evaluators(interp.classes)

    def block(self, block: x.Block) -> Action:
        # The interpreter is the reference for overlapped steps, so it runs them in order.
        nodes = [
            n for each in block for n in (each.steps if isinstance(each, x.Overlap) else [each])
        ]
        plan: list[tuple[Any, str, str, str, Evaluator | None]] = [
            self.invocation(node)
            if isinstance(node, x.Invoke)
            else (self.action(node), "", "", "", None)
            for node in nodes
        ]

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            for perform, bind, step, target, args in plan:
                if args is None:
                    returned: tuple[Any] | None = await perform(ctx, scope)
                    if returned:
                        return returned
                    continue
                try:
                    given = args(scope)
                except WorkflowError as error:
                    error.at(step, ctx.site(step))
                    raise
                scope[bind] = await perform(ctx, step, target, given)
            return None

        return run

    def invocation(self, node: x.Invoke) -> tuple[Any, str, str, str, Evaluator | None]:
        match node:
            case x.InvokeAgent():
                method, target = "invoke_agent", node.agent
            case x.InvokeTool():
                method, target = "invoke_tool", node.uses
            case x.InvokeWorkflow():
                method, target = "invoke_workflow", node.workflow
            case _:
                method, target = "approve", ""
        step = x.step_name(node.bind)
        return self.method(method), node.bind, step, target, self.values.mapping(node.args)

    def action(self, node: x.Node) -> Action:
        build: Callable[[Any], Action] = {
            x.Let: self.let,
            x.Branch: self.branch,
            x.Match: self.match,
            x.Loop: self.loop,
            x.Yield: self.yield_,
            x.While: self.while_,
            x.Fork: self.fork,
            x.Return: self.return_,
            x.EmitText: self.emit_text,
            x.EmitModel: self.emit_model,
        }[type(node)]  # type: ignore[assignment]
        return build(node)

    def let(self, node: x.Let) -> Action:
        value = self.values.of(node.value)

        async def run(ctx: Run, scope: Scope) -> None:
            scope[node.bind] = value(scope)

        return run

    def branch(self, node: x.Branch) -> Action:
        cond = self.values.of(node.cond)
        then, otherwise = self.block(node.then), self.block(node.otherwise)
        return lambda ctx, scope: (then if cond(scope) else otherwise)(ctx, scope)

    def match(self, node: x.Match) -> Action:
        route, otherwise = self.block([node.route]), self.block(node.otherwise or ())
        arms: dict[str, Action] = {}
        for case in node.cases:
            arms |= dict.fromkeys(case.labels, self.block(case.body))

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            await route(ctx, scope)
            return await arms.get(scope[node.route.bind], otherwise)(ctx, scope)

        return run

    def loop(self, node: x.Loop) -> Action:
        items, body = self.values.of(node.collection), self.one_pass(node.body)
        limit = self.interp.max_loop_iterations if node.limit is None else node.limit

        async def in_order(ctx: Run, scope: Scope) -> tuple[Any] | None:
            outer, scope[_YIELDED] = scope.get(_YIELDED), []
            for item in ctx.each(items(scope), limit=limit):
                scope[node.var] = item
                if returned := await body(ctx, scope):
                    return returned
            scope[node.bind], scope[_YIELDED] = scope[_YIELDED], outer
            return None

        async def apart(ctx: Run, item: Any, outer: Scope) -> list[Any]:
            yielded: list[Any] = []
            await body(ctx, Scope(outer | {node.var: item, _YIELDED: yielded}))
            return yielded

        async def together(ctx: Run, scope: Scope) -> None:
            scope[node.bind] = await ctx.parallel_for(items(scope), apart, scope, limit=limit)

        if node.parallel:
            _refuse_return(node.body)
        return together if node.parallel else in_order

    def one_pass(self, block: x.Block) -> Action:
        """A loop's body, which starts with its steps not yet run."""
        body = self.block(block)
        steps = [
            n.bind for n in x.walk(block) if isinstance(n, x.Invoke) and n.bind.startswith(STEP)
        ]

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            await ctx.host.pause()  # A loop that makes no call must not hold a server.
            for bind in steps:
                scope.pop(bind, None)
            return await body(ctx, scope)

        return run

    def yield_(self, node: x.Yield) -> Action:
        value = self.values.of(node.value)

        async def run(ctx: Run, scope: Scope) -> None:
            scope[_YIELDED].append(value(scope))

        return run

    def while_(self, node: x.While) -> Action:
        cond, body = self.values.of(node.cond), self.one_pass(node.body)

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            loop = ctx.repeat(limit=node.limit)
            while loop.continues(cond(scope)):
                if returned := await body(ctx, scope):
                    return returned
            return None

        return run

    def fork(self, node: x.Fork) -> Action:
        bodies = [self.block(branch.nodes) for branch in node.branches]
        for branch in node.branches:
            _refuse_return(branch.nodes)

        async def run(ctx: Run, scope: Scope) -> None:
            scopes = [Scope(scope) for _ in bodies]
            async with ctx.parallel() as group:
                for body, own in zip(bodies, scopes, strict=True):
                    group.start(body, own)
            for branch, own in zip(node.branches, scopes, strict=True):
                scope |= {k: v for k, v in own.items() if k == branch.bind or k.startswith(STEP)}

        return run

    def return_(self, node: x.Return) -> Action:
        value = self.values.of(node.value)

        async def run(ctx: Run, scope: Scope) -> tuple[Any]:
            return (value(scope),)

        return run

    def emit_text(self, node: x.EmitText) -> Action:
        terms = [(source, self.values.of(value)) for source, value in node.terms]

        async def run(ctx: Run, scope: Scope) -> tuple[Any]:
            return (ctx.emit_text(*[ctx.term(source, value(scope)) for source, value in terms]),)

        return run

    def emit_model(self, node: x.EmitModel) -> Action:
        prompt, invoke = self.values.of(node.prompt), self.method("invoke_agent")

        async def run(ctx: Run, scope: Scope) -> tuple[Any]:
            return (await invoke(ctx, EMIT, EMIT, {"prompt": prompt(scope)}),)

        return run


def _refuse_return(block: x.Block) -> None:
    if any(isinstance(node, x.Exit) for node in x.walk(block)):
        raise ValueError("parallel work cannot return from the workflow")
