"""Where control goes after each statement of a block."""

from . import nodes as n


def targets(statement: n.Statement) -> list[n.Name]:
    """The jumps that a statement spells out, a route's `else` last."""
    if isinstance(statement, n.RouteStep):
        arms = [arm.target for arm in statement.arms]
        return [*arms, statement.otherwise] if statement.otherwise else arms
    return [statement.then] if isinstance(statement, n.Step) and statement.then else []


def successors(block: n.Block) -> list[list[int]]:
    """For each statement, the index that each of its `targets` names, or else the next index.

    `len(block)` is the end of the block. A jump that names no later step, which the checker
    reports, counts as none.
    """
    later = {n.END: len(block)}
    found = []
    for index in reversed(range(len(block))):
        statement = block[index]
        jumps = [later.get(target.text, index + 1) for target in targets(statement)]
        found.append(jumps or [index + 1])
        if isinstance(statement, n.Step):
            later[statement.name.text] = index
    return found[::-1]
