"""Every statement of a block and every import of a program, however deep."""

from collections.abc import Iterator
from typing import assert_never

from . import nodes as n


def statements_in(block: n.Block) -> Iterator[n.Statement]:
    """In source order, each before those inside it."""
    for statement in block:
        yield statement
        if isinstance(statement, n.Step):
            continue
        match statement:
            case n.If(clauses, otherwise):
                for clause in clauses:
                    yield from statements_in(clause.body)
                yield from statements_in(otherwise)
            case n.For(body=body) | n.While(body=body) | n.Let(value=n.For(body=body)):
                yield from statements_in(body)
            case n.Parallel(members):
                yield from statements_in(members)
            case n.Try(body, _, handler):
                yield from statements_in(body + handler)
            case n.Let() | n.Return():
                pass
            case _:
                assert_never(statement)


def nodes_in(*roots: object) -> Iterator[n.Node]:
    """Every node of any kind in these nodes or tuples of them, each before those inside it."""
    stack = [*reversed(roots)]
    while stack:
        found = stack.pop()
        if isinstance(found, n.Node):
            yield found
            stack += reversed(vars(found).values())
        elif type(found) is tuple:
            stack += reversed(found)


def imported_workflows(program: n.Program) -> list[n.Program]:
    """Every workflow that `program` imports, directly or not: once each, after its own imports."""
    found: dict[str, n.Program] = {}

    def visit(importer: n.Program) -> None:
        for node in importer.imports:
            if node.program.name not in found:
                visit(node.program)
                found[node.program.name] = node.program

    visit(program)
    return list(found.values())
