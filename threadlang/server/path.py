"""The way that a run took through its workflow's flowchart.

A trace tells which steps ran and which failures were caught, and nothing of the conditions and
loops between them. So each step or `catch` is followed back to the one before it, and an arrow is
marked only if no other way joins the two.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from runtime_support.store import EMIT, Progress, Site, Timeline

from ..analysis.graph import Arrow, Node

Passes = tuple[int, ...]

_URGENCY = (
    "waiting",
    "failed",
    "running",
    "unanswered",
    "answered",
    "caught",
    "interrupted",
    "done",
)


class Visit(NamedTuple):
    """What happened at a node. In a loop, `state` and `event` are of the most urgent pass."""

    state: str = "done"
    event: int | None = None
    times: int = 1
    alike: int = 1
    """How many of its passes are in that state."""


def steps_by_pass(timeline: Timeline) -> dict[str, dict[Passes, Progress]]:
    """The workflow's own steps. One that has not ended is in the state of what it waits for."""
    groups: dict[tuple[str, Passes], dict[Site, Progress]] = defaultdict(dict)
    for site, progress in timeline.steps.items():
        outer = site
        while outer.caller:
            outer = outer.caller
        groups[outer.step, (*outer.passes,)][site] = progress
    steps: dict[str, dict[Passes, Progress]] = defaultdict(dict)
    for (name, passes), group in groups.items():
        own = next(iter(group.values()))
        steps[name][passes] = own if own.state == "done" else _most_urgent(group.values())
    steps.pop(EMIT, None)
    return steps


def _most_urgent(steps: Iterable[Progress]) -> Progress:
    return min(steps, key=lambda step: _URGENCY.index(step.state))


class PathTaken:
    """`visits` has the nodes that the run reached, and `arrows` those that it surely took."""

    def __init__(
        self, nodes: Mapping[str, Node], arrows: Sequence[Arrow], timeline: Timeline
    ) -> None:
        self._start = next(iter(nodes))
        self.visits = {self._start: Visit()} if timeline.attempts else {}
        self.arrows: set[Arrow] = set()
        self._nodes = nodes
        self._place = {name: index for index, name in enumerate(nodes)}
        self._ran = self._what_ran(arrows, steps_by_pass(timeline))
        self._done = {
            name: {passes for passes, step in ran.items() if step.state == "done"}
            for name, ran in self._ran.items()
        }
        self._around = {
            name: {passes[:depth] for passes in done for depth in range(len(passes))}
            for name, done in self._done.items()
        }
        self._out: dict[str, list[Arrow]] = defaultdict(list)
        for arrow in arrows:
            self._out[arrow.tail].append(arrow)
        for name, ran in self._ran.items():
            if chosen := {f'"{step.label}"' for step in ran.values() if step.label is not None}:
                chosen |= {"else"} if chosen - {arrow.label for arrow in self._out[name]} else set()
                self._out[name] = [arrow for arrow in self._out[name] if arrow.label in chosen]

        for name, ran in self._ran.items():
            state, event, _ = _most_urgent(ran.values())
            alike = sum(step.state == state for step in ran.values())
            self._arrive(name, Visit(state, event, len(ran), alike), ran)
        if (ending := timeline.steps.get(EMIT)) and (last := self._exit(timeline, ending)):
            self._arrive(last, Visit(ending.state, ending.event), [()])
        for name in nodes:
            self._go_on(name)

    def _what_ran(
        self, arrows: Sequence[Arrow], steps: Mapping[str, dict[Passes, Progress]]
    ) -> dict[str, dict[Passes, Progress]]:
        """The steps that ran and each `catch` that took a step's failure, in source order."""
        catches = {arrow.tail: arrow.head for arrow in arrows if arrow.is_to_catch}
        ran: dict[str, dict[Passes, Progress]] = defaultdict(dict)
        around: list[str] = []
        for name, node in self._nodes.items():
            if name in catches:
                around.append(catches[name])
            elif name in around:
                around.pop()
            for passes, step in steps.get(node.step or "", {}).items():
                ran[name][passes] = step
                if step.state == "caught" and around:
                    depth = self._nodes[around[-1]].loops
                    ran[around[-1]][passes[:depth]] = Progress("done", step.event)
        return {name: ran[name] for name in self._nodes if name in ran}

    def _arrive(self, name: str, visit: Visit, passes: Iterable[Passes]) -> None:
        ways = self._ways_to(name)
        earlier = [each for each in ways if each != name]
        for source in {self._last_before(earlier, each) for each in passes}:
            if source:
                self._mark(source, ways)
        self.visits[name] = visit

    def _ways_to(self, goal: str) -> dict[str, int]:
        """From each node, latest first, how many ways lead down to `goal` past no other step."""
        ways = {goal: 1}
        for name in reversed([*self._nodes][: self._place[goal]]):
            heads = [arrow.head for arrow in self._out[name]]
            passable = [head for head in heads if head == goal or not self._nodes[head].step]
            if total := sum(ways.get(head, 0) for head in passable):
                ways[name] = total
        return ways

    def _last_before(self, candidates: Sequence[str], passes: Passes) -> str | None:
        """The latest of these nodes that the run is known to have left in this pass."""
        for name in candidates:
            if name in self._done:
                within = (passes[:depth] in self._done[name] for depth in range(len(passes) + 1))
                if passes in self._around[name] or any(within):
                    return name
            elif name == self._start or (name in self.visits and not passes):
                return name
        return None

    def _mark(self, source: str, ways: dict[str, int]) -> None:
        goal, reaching = next(iter(ways)), Counter({source: 1})
        for name in reversed(ways):
            for arrow in self._out[name] if name != goal else ():
                head = arrow.head
                is_open = head == goal or (head in ways and not self._nodes[head].step)
                if is_open and self._place[head] > self._place[name]:
                    reaching[head] += reaching[name]
                    if reaching[name] * ways[head] == ways[source]:
                        self._take(arrow)

    def _take(self, arrow: Arrow) -> None:
        self.arrows.add(arrow)
        for end in arrow.tail, arrow.head:
            self.visits.setdefault(end, Visit())

    def _go_on(self, name: str) -> None:
        """Mark the ways out that leave no choice, and the arms that a route chose."""
        if not self._done.get(name, name in self.visits):
            return
        for arrow in self._out[name] if name in self._ran or len(self._out[name]) == 1 else ():
            if self._nodes[arrow.head].kind == "control" or arrow.head in self.visits:
                self._take(arrow)

    def _exit(self, timeline: Timeline, ending: Progress) -> str | None:
        """The `emit` or the `return` that the run came to, if the trace leaves no doubt."""
        *_, emit = self._nodes
        terms = (entry.site for entry in timeline.entries if entry.event.phase == "runtime")
        if EMIT in {*terms, *(bar.site for bar in timeline.bars)}:
            return emit
        if ending.state != "done":
            return None
        # A `catch` has the event of the step that failed, and takes its place here.
        events = {step.event or 0: name for name, ran in self._ran.items() for step in ran.values()}
        reached = [events[max(events)] if events else self._start]
        for name in reached:
            heads = dict.fromkeys(arrow.head for arrow in self._out[name])
            reached += [head for head in heads if not (self._nodes[head].step or head in reached)]
        # Any other `emit` would have left a mark.
        exits = [name for name in reached if self._nodes[name].kind in ("return", "emit_value")]
        return exits[0] if len(exits) == 1 else None
