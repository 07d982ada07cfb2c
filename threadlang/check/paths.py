"""The paths through one block, for the warnings that show a path."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from ..source import Span, quote
from ..source.diagnostics import Fix
from ..syntax import nodes as n
from ..syntax.jumps import targets
from .reporter import Reporter


@dataclass(slots=True)
class BlockPaths:
    block: n.Block
    successors: list[list[int]]
    """Empty for a statement that is never reached or never ends."""
    parent: Home | None
    position: int = 0
    """The statement being checked; the block's length once all are."""
    steps_before: list[int] = field(default_factory=list)
    """For each statement, how many steps the thread has before it."""
    newest_read: list[int] = field(default_factory=list)
    """For each statement, the number of the latest step that it reads, or -1."""

    def path_around(self, skipped: int) -> str | None:
        """Jumps that lead to `position` without the statement `skipped`."""
        came_from: dict[int, tuple[int, int] | None] = {0: None}
        queue = deque([0])
        while queue and self.position not in came_from:
            index = queue.popleft()
            if index != skipped and index < self.position:
                for choice, following in enumerate(self.successors[index]):
                    if following not in came_from:
                        came_from[following] = index, choice
                        queue.append(following)
        jumps = []
        edge = came_from.get(self.position)
        while edge:
            statement = self.block[edge[0]]
            if isinstance(statement, n.Step) and targets(statement):
                jumps.append(_jump(statement, edge[1]))
            edge = came_from[edge[0]]
        jumps.reverse()
        if len(jumps) > 6:
            jumps[3:-3] = ["..."]
        if not jumps and self.parent:
            return self.parent[0].path_around(self.parent[1])
        return ", ".join(jumps) or None

    def warn_of_fallthrough(self, report: Reporter) -> None:
        """An arm that runs on into another arm, unless the second looks like a join.

        It does if it reads a step of the first arm, or if some `then` goes to it.
        """
        block, successors = self.block, self.successors
        routes = [(i, step) for i, step in enumerate(block) if isinstance(step, n.RouteStep)]
        if not routes:
            return
        settled = {len(block)}
        ancestors = [0] * (len(block) + 1)
        for index, statement in enumerate(block):
            ancestors[index] |= 1 << index
            for following in successors[index]:
                ancestors[following] |= ancestors[index]
            if targets(statement) and not isinstance(statement, n.RouteStep):
                settled.update(successors[index])
        for index, route in routes:
            choices = {target: choice for choice, target in enumerate(successors[index])}
            arms = sum(1 << target for target in choices)
            for target in sorted(choices.keys() - settled):
                last = block[target - 1]
                falling = ancestors[target - 1] & arms
                if targets(last) or not successors[target - 1] or not falling:
                    continue
                arm = falling.bit_length() - 1
                if self.newest_read[target] >= self.steps_before[arm]:
                    continue
                settled.add(target)
                sibling = quote(targets(route)[choices[target]].text)
                what = f"step {quote(last.name.text)}" if isinstance(last, n.Step) else "this"
                hint = "add `then -> end` to stop after it"
                if not isinstance(last, n.Step):
                    hint = "follow it with `return`, or with a step that has `then -> end`"
                report.warning(
                    last.anchor,
                    f"{what} falls through into {sibling}, another arm of {quote(route.name.text)}",
                    f"{hint}; if both are meant to run, say so with a `then` to {sibling}",
                    f"path: {_jump(route, choices[arm])}, and on into {sibling}",
                    fix=_stop_after(last, report) if isinstance(last, n.Step) else None,
                )


Home = tuple[BlockPaths, int]
"""Where something is: a block, and the index of a statement in it."""


def _stop_after(step: n.Step, report: Reporter) -> Fix | None:
    if report.source is None:
        return None
    brace, text = report.part(step, "}").start, report.source.text
    before = text[text.rfind("\n", 0, brace) + 1 : brace]
    added = "then -> end " if before.endswith(" ") else " then -> end "
    if not before.strip():
        added = f"  then -> end\n{before}"
    return Fix("Add `then -> end`", Span(brace, brace), added)


def _jump(step: n.Step, choice: int) -> str:
    how = "then"
    if isinstance(step, n.RouteStep):
        how = f'on "{step.arms[choice].label.text[:40]}"' if choice < len(step.arms) else "else"
    return f"{quote(step.name.text)} {how} -> {targets(step)[choice].text[:60]}"
