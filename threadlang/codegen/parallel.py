"""Parallel work as Python: each branch becomes a function, which a group or a loop starts."""

from abc import abstractmethod

from ..check import types as t
from ..check.relations import non_null
from ..execir import nodes as x
from ..execir.overlap import reads
from . import narrowing
from .scope import Scope
from .steps import Functions, StepWriter, as_call
from .views import Line, Statement, Suite


class ParallelWriter(StepWriter):
    def __init__(self, scope: Scope, functions: Functions) -> None:
        super().__init__(scope, functions)
        self.yields_to: tuple[str | None, t.Type | None] = (None, None)
        """The list that a `yield` adds to, or None to return it, and the type of an item."""

    @abstractmethod
    def node(self, node: x.Node) -> list[Statement]:
        """The statements for a node of any kind."""

    def block(self, block: x.Block) -> list[Statement]:
        return [statement for node in block for statement in self.node(node)]

    def items(self, node: x.Loop) -> tuple[list[Statement], str]:
        """The list of a loop, with a type that mypy infers as the checker did."""
        value = node.collection
        code = self.expressions.of(value, value.type)
        opening: list[Statement] = []
        if not (narrowing.path_of(value) or value.type == t.ListOf(t.Scalar.STRING)):
            name = self.scope.temporary("items")
            opening, code = [Line(code, name, self.names.annotation(value.type))], name
        listed, wanted = non_null(value.type), non_null(node.var_type)
        inner = listed.item if isinstance(listed, t.ListOf) else None
        if isinstance(inner, t.ListOf) and inner != wanted:  # The variable was bound more widely.
            name, each = self.scope.temporary("items"), self.names.local("each")
            copies = f"[[*{each}] for {each} in {code} or ()]"
            return [*opening, Line(copies, name, self.names.annotation(t.ListOf(wanted)))], name
        return opening, code

    def parallel_for(self, node: x.Loop) -> list[Statement]:
        names = self.names
        opening, items = self.items(node)
        writer = self.callee()
        body = writer.take_item(node)
        listed = non_null(node.type)
        writer.yields_to = (None, listed.item if isinstance(listed, t.ListOf) else None)
        body += writer.block(node.body)
        if node.bind and not (node.body and isinstance(node.body[-1], x.Yield)):
            body.append(Line("return []"))
        name = names.claim(f"each_{node.var}")
        returns = names.annotation(listed) if node.bind else "None"
        self.functions.others.append(writer.function(name, returns, body))
        arguments = ", ".join([counted(node, items), name, *writer.arguments()])
        call = f"await ctx.parallel_for({arguments}{limit_argument(node)})"
        return [
            *opening,
            self.scope.assign(node.bind, node.type, call) if node.bind else Line(call),
        ]

    def take_item(self, node: x.Loop) -> list[Statement]:
        """Make the item of a `parallel for` this function's first parameter."""
        scope, variables = self.scope, node.variables.items()
        targets = ", ".join(scope.assign(name, type_, "").target for name, type_ in variables)
        hints = ", ".join(self.names.annotation(type_) for _, type_ in variables)
        if not node.counter:
            scope.parameters[targets] = (hints, "")
            return []
        pair = self.names.local("numbered")
        scope.parameters[pair] = (f"tuple[{hints}]", "")
        return [Line(pair, targets)]

    def fork(self, node: x.Fork) -> list[Statement]:
        scope, group = self.scope, self.names.local("group")
        starts: list[Statement] = []
        results: list[tuple[x.Node, Line]] = []
        for branch in node.branches:
            (member,) = branch.nodes
            call = self.step(member) if isinstance(member, x.Invoke) else self.member(member)
            starts.append(line := Line(f"{group}.start({', '.join(call)})"))
            results.append((member, line))
        published: list[Statement] = []
        for member, line in results:
            if isinstance(member, x.Invoke):
                scope.keep_output(member.bind, line, pending=True)
            elif isinstance(member, x.Let | x.Loop):
                line.target = scope.temporary(f"{member.bind}_call")
                published.append(scope.assign(member.bind, member.type, f"{line.target}.result"))
        return [Suite(f"async with ctx.parallel() as {group}", starts), *published]

    def member(self, node: x.Node) -> list[str]:
        """Write a `let` of a `parallel` block as a function, as `step` does for a step."""
        assert isinstance(node, x.Let | x.Loop)
        writer = self.callee()
        body = writer.node(node)
        body.append(Line(f"return {self.names.variable(node.bind, node.type)}"))
        name = self.names.claim(f"find_{node.bind}")
        self.functions.others.append(writer.function(name, self.names.annotation(node.type), body))
        return [name, *writer.arguments()]

    def overlap(self, node: x.Overlap) -> Suite:
        group = self.names.local("group")
        starts: dict[str, Line] = {}
        sure = self.scope.sure
        for step in node.steps:
            waits = any(bind in starts for bind in reads(step))
            self.scope.sure = sure.nothing() if waits else sure  # mypy forgets inside a `lambda`.
            call = self.step(step)
            if earlier := sorted(starts[bind].target for bind in reads(step) if bind in starts):
                call = [f"lambda ctx: {as_call(call)}", f"after=[{', '.join(earlier)}]"]
            starts[step.bind] = Line(f"{group}.start({', '.join(call)})")
            self.scope.keep_output(step.bind, starts[step.bind], pending=True)
            self.scope.need(*(bind for bind in reads(step) if bind in starts))
        self.scope.sure = sure
        return Suite(f"async with ctx.overlap() as {group}", [*starts.values()])


def counted(node: x.Loop, items: str) -> str:
    return f"rt.numbered({items})" if node.counter else items


def limit_argument(node: x.Loop) -> str:
    return "" if node.limit is None else f", limit={node.limit}"
