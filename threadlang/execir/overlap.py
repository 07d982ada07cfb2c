"""Finding the `llm` steps that can be in flight together.

Only steps that follow one another in one block qualify, so each is certain to run once the first
does, and no call moves across a route, condition, tool, agent or approval.
"""

from collections.abc import Collection, Sequence
from itertools import accumulate, groupby

from .nodes import Block, InvokeModel, Node, Overlap
from .values import refs


def overlapped(block: Block, movable: Collection[str]) -> list[Node]:
    """`block` with its groups marked. `movable` names the steps that only call a model."""
    nodes: list[Node] = []
    for free, run in groupby(block, lambda n: isinstance(n, InvokeModel) and n.step in movable):
        if not free:
            nodes += run
            continue
        for group in _groups([node for node in run if isinstance(node, InvokeModel)]):
            nodes.append(Overlap(group, pos=group[0].pos) if len(group) > 1 else group[0])
    return nodes


def reads(step: InvokeModel) -> set[str]:
    return {ref.path[0] for ref in refs(*step.args.values())}


def waves(steps: Sequence[InvokeModel]) -> list[int]:
    """For each step, how many of the others it must wait for, one after another."""
    wave: dict[str, int] = {}
    for step in steps:
        wave[step.bind] = 1 + max((wave[name] for name in reads(step) if name in wave), default=-1)
    return [*wave.values()]


def _groups(steps: list[InvokeModel]) -> list[list[InvokeModel]]:
    """Cut the steps wherever that costs no time, so that each group is as plain as it can be."""
    wave = waves(steps)
    earliest_after = [*accumulate(reversed(wave), min)][::-1]
    groups: list[list[InvokeModel]] = []
    start = 0
    for end, latest in enumerate(accumulate(wave, max), start=1):
        if end == len(steps) or latest < earliest_after[end]:
            plain = _independent_runs(steps[start:end])
            groups += plain if len(plain) <= len(set(wave[start:end])) else [steps[start:end]]
            start = end
    return groups


def _independent_runs(steps: list[InvokeModel]) -> list[list[InvokeModel]]:
    runs: list[list[InvokeModel]] = [[]]
    bound: set[str] = set()
    for step in steps:
        if reads(step) & bound:
            runs.append([])
            bound.clear()
        runs[-1].append(step)
        bound.add(step.bind)
    return runs
