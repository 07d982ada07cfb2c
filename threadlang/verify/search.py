"""Finding a few scenarios that between them take every decision every way.

It starts from the usual values. From each scenario that it keeps, it tries to turn all the open
decisions which that one reached, as many at once as do not conflict. A scenario is kept only for a
way that no earlier one had, so their number is bounded by the arms, whatever the paths.
"""

import random
from collections import Counter
from collections.abc import Iterator

from .explorer import Explorer, Walk
from .origins import Origins, omissions
from .probes import Decision, Way
from .scenario import Choices, Key, Scenario

_GIVE_UP_AFTER = 3
"""Scenarios from which every change was tried on a decision."""
_MIXTURES = 60


class Search:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self._origins = Origins(explorer.table.program)
        self._open: dict[Decision, set[Way]] = {
            each: {*each.ways, *each.extras} for each in explorer.decisions
        }
        self._changes: dict[tuple[Decision, str], list[Choices]] = {}
        self._exhausted: Counter[Decision] = Counter()
        self._kept: list[Scenario] = []
        self.too_long = False
        """Whether a scenario was cut or dropped for its length."""

    def walks(self) -> Iterator[Walk]:
        usual = Scenario({}, {})
        for scenario in (usual, *map(usual.with_, omissions(self._explorer.table.program))):
            walk = self._explore(scenario)
            if walk:
                self._is_new(walk)
                yield from self._descend(walk)
            elif scenario is usual:
                yield from self._mixtures(self._explorer.walk)
        yield from self._mixtures(None)

    def _explore(self, scenario: Scenario) -> Walk | None:
        walk = self._explorer.explore(scenario)
        self.too_long |= walk is None or walk.scenario.cut is not None
        return walk

    def _is_new(self, walk: Walk) -> bool:
        new = [(each, way) for each, way in walk.ways if way in self._open.get(each, ())]
        for decision, way in new:
            self._open[decision].remove(way)
            if not self._open[decision]:
                del self._open[decision]
        return bool(new)

    def _descend(self, root: Walk) -> Iterator[Walk]:
        """`root`, and the new walks that changes to it lead to."""
        yield root
        self._kept.append(root.scenario)
        stack = [(root.scenario, self._pending(root))]
        while stack:
            parent, pending = stack[-1]
            batch, tried = self._batch(pending)
            if not tried:
                stack.pop()
                continue
            child = parent.with_(batch)
            walk = self._explore(child)
            for decision in tried:  # One that an earlier change cut off gets another turn.
                if decision is tried[0] or (walk and decision in walk.reached):
                    pending[decision].pop()
            if walk is None:
                continue
            found = [walk] if self._is_new(walk) else []
            if walk.repeats:
                for mixed in (
                    Scenario(parent.first, child.later),
                    Scenario(child.first, parent.later),
                ):
                    # Passes that differ show whether one leaks into the next.
                    other = self._explore(mixed)
                    if other and (self._is_new(other) or walk in found):
                        found.append(other)
            for each in reversed(found):
                self._kept.append(each.scenario)
                stack.append((each.scenario, self._pending(each)))
            yield from found

    def _pending(self, walk: Walk) -> dict[Decision, list[Choices]]:
        """For each open decision that the walk reached, the changes to try, last first."""
        return {
            decision: self._changes_of(decision, calls)[::-1]
            for decision, calls in walk.reached.items()
            if decision in self._open and self._exhausted[decision] < _GIVE_UP_AFTER
        }

    def _changes_of(self, decision: Decision, calls: str) -> list[Choices]:
        if (decision, calls) not in self._changes:
            self._changes[decision, calls] = self._origins.changes(decision, calls)
        changes = self._changes[decision, calls]
        if decision.kind != "arms":
            return changes
        arms = zip(changes, decision.ways, strict=True)
        return [change for change, arm in arms if arm in self._open.get(decision, ())]

    def _batch(self, pending: dict[Decision, list[Choices]]) -> tuple[Choices, list[Decision]]:
        batch: dict[Key, object] = {}
        tried = []
        for decision, changes in [*pending.items()]:
            given_up = self._exhausted[decision] >= _GIVE_UP_AFTER
            if decision not in self._open or given_up or not changes:
                self._exhausted[decision] += not changes
                del pending[decision]
            elif all(batch.get(key, value) == value for key, value in changes[-1].items()):
                batch |= changes[-1]
                tried.append(decision)
        return batch, tried

    def _mixtures(self, unfinished: Walk | None) -> Iterator[Walk]:
        """Seeded mixtures of changes, for what depends on several decisions at once."""
        for decision, calls in unfinished.reached.items() if unfinished else ():
            self._changes_of(decision, calls)
        dice = random.Random(0)
        for _ in range(_MIXTURES):
            if not any(way in each.ways for each, ways in self._open.items() for way in ways):
                break
            changes: dict[Key, object] = {}
            share = dice.choice((0.1, 0.5, 1))
            for options in self._changes.values():
                if options and dice.random() < share:
                    changes |= dice.choice(options)
            walk = self._explore(dice.choice(self._kept or [Scenario({}, {})]).with_(changes))
            if walk and self._is_new(walk):
                self._exhausted.clear()
                yield from self._descend(walk)
