"""The reference interpreter. It turns each node into a function, once, and does no I/O."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, assert_never

from runtime_support import EMIT, Caught, Run, WorkflowError, numbered
from runtime_support.limits import DEFAULT_LOOP_LIMIT

from . import nodes as x
from .evaluate import CONVERSATIONS, Evaluators, Scope
from .records import RecordClasses
from .values import CONTEXT, INPUTS, STEP, Value

Args = dict[str, Any]
Perform = Callable[[Run, Args], Awaitable[Any]]
"""Performs one step, given the values of its arguments."""
Action = Callable[[Run, Scope], Awaitable[tuple[Any] | None]]
"""Runs some nodes. It gives the workflow's output, in a tuple, if they return."""

_YIELDED = "<yielded>"


class Interpreter:
    def __init__(
        self,
        performer: Callable[[x.Invoke], Perform],
        classes: RecordClasses,
        loop_limit: int = DEFAULT_LOOP_LIMIT,
    ) -> None:
        self.performer = performer
        self.values = Evaluators(classes)
        self.loop_limit = loop_limit

    def flow(self, program: x.Program, params: Args | None = None) -> Perform:
        """The program as the flow of a `Workflow`. `params` are in scope beside the inputs."""
        body = self.block(program.body)
        known = (params or {}) | {CONTEXT + name: text for name, text in program.context.items()}

        async def flow(ctx: Run, inputs: Any) -> Any:
            scope = Scope(known)
            scope[INPUTS], scope[CONVERSATIONS] = inputs, ctx.conversations
            returned = await body(ctx, scope)
            return returned and returned[0]

        return flow

    def block(self, block: x.Block) -> Action:
        actions = [*map(self.action, block)]

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            for action in actions:
                if returned := await action(ctx, scope):
                    return returned
            return None

        return run

    def action(self, node: x.Node) -> Action:
        match node:
            case x.InvokeModel() | x.InvokeTool() | x.InvokeWorkflow() | x.Approve():
                return self.invocation(node)
            case x.Let(bind, value):
                return self.using(value, lambda scope, found: scope.update({bind: found}))
            case x.Yield(value):
                return self.using(value, lambda scope, found: scope[_YIELDED].append(found))
            case x.Return(value):
                return self.using(value, lambda scope, found: (found,))
            case x.Branch():
                return self.branch(node)
            case x.Match():
                return self.match(node)
            case x.Loop():
                return self.loop(node)
            case x.While():
                return self.while_(node)
            case x.Try():
                return self.try_(node)
            case x.Fork():
                return self.fork(node)
            case x.Overlap(steps):
                return self.block(steps)  # As the reference for them, it runs them in order.
            case x.EmitText():
                return self.emit_text(node)
            case x.EmitModel():
                return self.emit_model(node)
        assert_never(node)

    def invocation(self, node: x.Invoke) -> Action:
        perform, args = self.performer(node), self.values.mapping(node.args)
        bind, step = node.bind, x.step_name(node.bind)
        rules = node.approve_if if isinstance(node, x.InvokeModel) else {}
        conditions = {tool: self.condition(rule) for tool, rule in rules.items()}

        async def run(ctx: Run, scope: Scope) -> None:
            try:
                given = args(scope)
            except WorkflowError as error:
                error.at(step, ctx.site(step))
                raise
            if conditions:
                given[x.APPROVE_IF] = {tool: partial(f, scope) for tool, f in conditions.items()}
            scope[bind] = await perform(ctx, given)

        return run

    def condition(self, rule: x.ApproveIf) -> Callable[..., bool]:
        """A function of the scope, and then of the tool's arguments."""
        cond = self.values.of(rule.cond)

        def holds(scope: Scope, *arguments: object) -> bool:
            given = dict(zip(rule.parameters, arguments, strict=True))
            given.pop(INPUTS, None)  # A parameter of that name cannot be read.
            return bool(cond(Scope(scope | given)))

        return holds

    def using(self, value: Value, use: Callable[[Scope, Any], tuple[Any] | None]) -> Action:
        evaluate = self.values.of(value)

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            await ctx.pause()
            return use(scope, evaluate(scope))

        return run

    def branch(self, node: x.Branch) -> Action:
        cond = self.values.of(node.cond)
        then, otherwise = self.block(node.then), self.block(node.otherwise)

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            await ctx.pause()
            return await (then if cond(scope) else otherwise)(ctx, scope)

        return run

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
        listed, body = self.values.of(node.collection), self.one_pass(node.body)
        limit = self.loop_limit if node.limit is None else node.limit

        def items(scope: Scope) -> Any:
            return numbered(listed(scope)) if node.counter else listed(scope)

        def bound(item: Any) -> Args:
            return {node.counter: item[0], node.var: item[1]} if node.counter else {node.var: item}

        async def in_order(ctx: Run, scope: Scope) -> tuple[Any] | None:
            outer, scope[_YIELDED] = scope.get(_YIELDED), []
            for item in ctx.each(items(scope), limit=limit):
                scope.update(bound(item))
                if returned := await body(ctx, scope):
                    return returned
            scope[node.bind], scope[_YIELDED] = scope[_YIELDED], outer
            return None

        async def apart(ctx: Run, item: Any, outer: Scope) -> list[Any]:
            yielded: list[Any] = []
            own = {_YIELDED: yielded, CONVERSATIONS: ctx.conversations}
            await body(ctx, Scope(outer | bound(item) | own))
            return yielded

        async def together(ctx: Run, scope: Scope) -> None:
            scope[node.bind] = await ctx.parallel_for(items(scope), apart, scope, limit=limit)

        if node.parallel:
            _refuse_return(node.body)
        return together if node.parallel else in_order

    def one_pass(self, block: x.Block) -> Action:
        """A loop's body, which starts with its steps not yet run."""
        body = self.block(block)
        steps = [step.bind for step in x.steps_in(block) if step.bind.startswith(STEP)]

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            await ctx.pause()  # A loop that makes no call must not hold a server.
            for bind in steps:
                scope.pop(bind, None)
            return await body(ctx, scope)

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

    def try_(self, node: x.Try) -> Action:
        body, handler = self.block(node.body), self.block(node.handler)

        async def run(ctx: Run, scope: Scope) -> tuple[Any] | None:
            yielded = scope.get(_YIELDED)
            try:
                async with ctx.trying(node.name):
                    return await body(ctx, scope)
            except Caught as caught:
                scope[node.bind], scope[_YIELDED] = caught.problem, yielded
            return await handler(ctx, scope)

        return run

    def fork(self, node: x.Fork) -> Action:
        bodies = [self.block(branch.nodes) for branch in node.branches]
        for branch in node.branches:
            _refuse_return(branch.nodes)

        async def run(ctx: Run, scope: Scope) -> None:
            scopes = [Scope(scope) for _ in bodies]
            try:
                async with ctx.parallel() as group:
                    for body, own in zip(bodies, scopes, strict=True):
                        group.start(body, own)
            except WorkflowError:
                scope |= {STEP + name: output for name, output in ctx.outputs.items()}
                raise
            for branch, own in zip(node.branches, scopes, strict=True):
                scope |= {k: v for k, v in own.items() if k == branch.bind or k.startswith(STEP)}

        return run

    def emit_text(self, node: x.EmitText) -> Action:
        terms = [(source, self.values.of(value)) for source, value in node.terms]

        async def run(ctx: Run, scope: Scope) -> tuple[Any]:
            return (ctx.emit_text(*[ctx.term(source, value(scope)) for source, value in terms]),)

        return run

    def emit_model(self, node: x.EmitModel) -> Action:
        prompt, perform = self.values.of(node.prompt), self.performer(x.InvokeModel(EMIT, EMIT))

        async def run(ctx: Run, scope: Scope) -> tuple[Any]:
            return (await perform(ctx, {"prompt": prompt(scope)}),)

        return run


def _refuse_return(block: x.Block) -> None:
    if x.may_exit(block):
        raise ValueError("parallel work cannot return from the workflow")
