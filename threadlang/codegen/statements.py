"""Nodes as Python statements, and the functions that hold them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from operator import and_
from typing import assert_never

from ..check import types as t
from ..check.narrowing import cases
from ..check.relations import may_be_null, non_null
from ..check.types import PROBLEM
from ..execir import nodes as x
from ..execir import values as v
from . import narrowing, views
from .literals import literal
from .names import Names
from .parallel import ParallelWriter, counted, limit_argument
from .scope import CAUGHT, Scope
from .steps import Functions
from .views import Line, Statement, Suite


def write_functions(names: Names) -> Functions:
    functions = Functions()
    scope = Scope(names)
    scope.parameters["inputs"] = ("Inputs", "")
    writer = _Writer(scope, functions)
    body = writer.block(names.program.body)
    functions.others.append(writer.function("flow", names.annotation(names.program.output), body))
    return functions


class _Writer(ParallelWriter):
    """Writes the body of one function."""

    def __init__(self, scope: Scope, functions: Functions) -> None:
        super().__init__(scope, functions)
        self.sure_after_arm = scope.sure

    def arm(self, block: x.Block) -> tuple[list[Statement], dict[Hashable, str] | None]:
        """A block that may not run, and what it assigns, or None if it always returns."""
        assigned = self.scope.assigned
        before = len(assigned)
        kept = self.surviving(block)
        body = self.block(block)
        self.sure_after_arm, self.scope.sure = self.scope.sure, kept
        added = dict(assigned.popitem() for _ in range(len(assigned) - before))
        return body, None if x.always_exits(block) else added

    def surviving(self, block: x.Block) -> narrowing.Sure:
        """What mypy is sure of here, and stays so wherever the block is left or entered again."""
        if not self.scope.sure:
            return self.scope.sure
        return self.scope.sure.without(self.names.variable(*each) for each in x.variables_in(block))

    def join(self, arms: Sequence[dict[Hashable, str] | None]) -> None:
        if going_on := [added for added in arms if added is not None]:
            common = [key for key in going_on[0] if all(key in added for added in going_on)]
            self.scope.assigned |= {key: going_on[0][key] for key in common}

    def node(self, node: x.Node) -> list[Statement]:
        match node:
            case x.InvokeModel() | x.InvokeTool() | x.InvokeWorkflow() | x.Approve():
                return [self.awaited(node)]
            case x.Let():
                return [self.let(node)]
            case x.Branch():
                return self.conditional(node)
            case x.Match():
                return [self.match(node)]
            case x.Loop():
                return self.parallel_for(node) if node.parallel else self.loop(node)
            case x.Yield(value):
                collector, item = self.yields_to
                code = self.expressions.of(value, item)
                return [Line(f"{collector}.append({code})" if collector else f"return [{code}]")]
            case x.While():
                return self.while_(node)
            case x.Try():
                return self.try_(node)
            case x.Fork():
                return self.fork(node)
            case x.Overlap():
                return [self.overlap(node)]
            case x.Return() | x.EmitText() | x.EmitModel():
                return [self.exit(node)]
        assert_never(node)

    # Control flow

    def let(self, node: x.Let) -> Line:
        scope, value = self.scope, node.value
        code = self.expressions.of(value, node.type)
        if narrowing.narrows_on_assignment(scope.all_known, node.type, value):
            scope.narrowed[node.bind] = None
        path = narrowing.path_of(value)
        evident = (
            isinstance(value, v.Join | v.RecordOf | v.Lit)
            or (
                isinstance(value, v.Call)
                and value.type in (t.Scalar.INT, t.Scalar.BOOL, t.Scalar.STRING)
            )
            or (path is not None and path not in scope.all_known)
        )
        plain = value.type == node.type and not (
            may_be_null(node.type)
            or isinstance(node.type, t.Labels | t.Union)
            or node.type is t.Scalar.NOTHING
        )
        line = scope.assign(node.bind, node.type, code, annotate=not (evident and plain))
        if not line.annotation and isinstance(value, v.Lit | v.Join | v.RecordOf | v.Narrowed):
            scope.sure |= {(line.target, case) for case in cases(node.type) - cases(value.type)}
        return line

    def conditional(self, node: x.Branch) -> list[Statement]:
        scope = self.scope
        before = scope.known
        clauses: list[Statement] = []
        arms = []
        going_on: list[narrowing.Sure] = []
        rest: x.Block = [node]
        while len(rest) == 1 and isinstance(branch := rest[0], x.Branch):
            test = self.expressions.condition(branch.cond)
            heading = f"{'elif' if clauses else 'if'} {test.text}"
            known, sure = scope.known, scope.sure
            scope.sure |= test.if_true
            scope.known = narrowing.assuming(known, branch.cond, True)
            body, added = self.arm(branch.then)
            clauses.append(Suite(heading, body))
            arms.append(added)
            going_on += [self.sure_after_arm] * (added is not None)
            scope.known = narrowing.assuming(known, branch.cond, False)
            scope.sure = sure | test.if_false
            rest = branch.otherwise
        body, added = self.arm(rest)
        going_on += [self.sure_after_arm] * (added is not None)
        scope.sure = reduce(and_, going_on) if going_on else scope.sure.nothing()
        if body:
            clauses.append(Suite("else", body))
        if added is None or any(each is not None for each in arms):
            scope.known = narrowing.after(before, node)
        self.join([*arms, added])
        return clauses

    def match(self, node: x.Match) -> views.Match:
        scope = self.scope
        subject = self.awaited(node.route)
        before = scope.known
        arms: list[dict[Hashable, str] | None] = [{}] if node.otherwise is None else []
        patterns = [(" | ".join(map(literal, case.labels)), case.body) for case in node.cases]
        if node.otherwise is not None:
            patterns.append(("_", node.otherwise))
        cases = []
        for pattern, block in patterns:
            scope.known = before | {node.route.bind: None}
            body, added = self.arm(block)
            cases.append(Suite(f"case {pattern}", body))
            arms.append(added)
        scope.known = narrowing.after(before, node)
        self.join(arms)
        return views.Match(subject, cases)

    def passes(self, body: x.Block) -> list[Statement]:
        before = self.scope.known
        self.scope.sure = self.surviving(body)
        self.scope.loops += 1
        statements, _ = self.arm(body)
        self.scope.loops -= 1
        self.scope.known = before
        return statements

    def loop(self, node: x.Loop) -> list[Statement]:
        scope = self.scope
        opening, items = self.items(node)
        closing: list[Statement] = []
        outer = self.yields_to
        if node.bind:
            listed = non_null(node.type)
            assert isinstance(listed, t.ListOf)
            # A `catch` must not see a list that is half made.
            if node.type != listed or scope.tries or _mentions(node, node.bind):
                collector = scope.temporary(f"new_{node.bind}")
                opening.append(Line("[]", collector, self.names.annotation(listed)))
            else:
                opening.append(first := scope.assign(node.bind, node.type, "[]"))
                collector = first.target
            self.yields_to = (collector, listed.item)
        fresh = [each for each in node.variables.items() if each not in scope.assigned]
        targets = []
        for name, type_ in node.variables.items():
            declaration = scope.assign(name, type_, "")
            targets.append(declaration.target)
            source = non_null(node.collection.type) if name == node.var else t.ListOf(t.Scalar.INT)
            if declaration.annotation and (type_ is t.Scalar.NOTHING or source != t.ListOf(type_)):
                opening.append(declaration)
            if (name, type_) not in fresh:
                scope.narrowed[name] = None
        body = self.passes(node.body)
        for each in fresh:
            del scope.assigned[each]
        if node.bind and self.yields_to[0] != self.names.variable(node.bind, node.type):
            closing.append(scope.assign(node.bind, node.type, str(self.yields_to[0])))
        self.yields_to = outer
        heading = (
            f"for {', '.join(targets)} in ctx.each({counted(node, items)}{limit_argument(node)})"
        )
        return [*opening, Suite(heading, body), *closing]

    def while_(self, node: x.While) -> list[Statement]:
        counter = self.scope.temporary("loop")
        self.scope.sure = self.surviving(node.body)
        heading = f"while {counter}.continues({self.expressions.of(node.cond)})"
        return [
            Line(f"ctx.repeat(limit={node.limit})", counter),
            Suite(heading, self.passes(node.body)),
        ]

    def try_(self, node: x.Try) -> list[Statement]:
        scope, before = self.scope, self.scope.known
        scope.tries += 1
        body, passed = self.arm(node.body)
        scope.tries -= 1
        scope.known = narrowing.after(before, node)
        heading, opening = "except rt.Caught", []
        if node.bind:
            caught = self.names.local("caught")
            heading += f" as {caught}"
            opening = [x.Let(node.bind, v.Ref((CAUGHT,), type=PROBLEM), type=node.bind_type)]
        handler, handled = self.arm([*opening, *node.handler])
        scope.known = narrowing.after(before, node)
        self.join([passed, handled])
        trying = Suite(f"async with ctx.trying({literal(node.name)})", body)
        return [Suite("try", [trying]), Suite(heading, handler)]


def _mentions(loop: x.Loop, name: str) -> bool:
    """Whether the loop reads or binds the name, so that its list cannot grow under that name."""
    nodes = [*x.walk([loop])]
    rules = [rule for n in nodes if isinstance(n, x.InvokeModel) for rule in n.approve_if.values()]
    values = [value for node in nodes for value in x.values_in(node)]
    read = {ref.path[0] for ref in v.refs(*values, *(rule.cond for rule in rules))}
    return name in read or name in loop.variables or name in dict(x.variables_in(loop.body))
