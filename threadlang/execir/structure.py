"""Turning the forward jumps of one block into nested control flow.

A statement that only one route leads to goes inside that route's arm. A statement that several
lead to goes after their nearest common dominator, and is guarded if control can pass it by:

    route a: x -> b, y -> c        match a:
    route b: p -> d, q -> end          case x: match b:
    step c (falls into d)                          case p: next = "d"
    step d                                         case q: pass
                                       case y: c; next = "d"
                                   if next == "d": d

Each statement appears once. Where arms would nest too deeply, all of them are guarded instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..check.types import Scalar
from .nodes import Block, Branch, Case, InvokeModel, Let, Match, Node
from .values import BinOp, Lit, Ref


@dataclass(frozen=True, slots=True)
class Vertex:
    """A lowered statement. For a route, `nodes` is its one invocation."""

    name: str
    nodes: Block
    successors: Sequence[int]
    """Empty where every path through the statement returns."""
    labels: Sequence[str] | None = None
    """A route's labels. Its successors are theirs, and then that of its `else`."""


class _TooDeep(Exception):
    pass


def structure(vertices: Sequence[Vertex], variable: str, max_depth: int) -> tuple[list[Node], bool]:
    """The nodes of a block, and whether control can reach its end."""
    if not vertices:
        return [], True
    try:
        return _Structurer(vertices, variable, max_depth).block()
    except _TooDeep:
        return _Structurer(vertices, variable, None).block()


class _Structurer:
    def __init__(self, vertices: Sequence[Vertex], variable: str, max_depth: int | None) -> None:
        self.vertices = vertices
        self.next = Ref((variable,), type=Scalar.STRING)
        self.max_depth = max_depth
        self.guarded: set[int] = set()
        self.in_arm: set[int] = set()
        self.followers: list[list[int]] = [[] for _ in vertices]
        """The statements that are placed after each one."""
        self.flat: list[int] = []

        sources: list[list[int]] = [[] for _ in range(len(vertices) + 1)]
        dominator = {0: 0}
        for index, vertex in enumerate(vertices):
            if index:
                if not sources[index]:
                    continue
                dominator[index] = _common(sources[index], dominator)
                self._place(index, sources[index], dominator[index])
            for successor in dict.fromkeys(vertex.successors):
                sources[successor].append(index)

    def _place(self, index: int, sources: list[int], dominator: int) -> None:
        is_arm = len(sources) == 1 and len(set(self.vertices[dominator].successors)) > 1
        if self.max_depth is None and (is_arm or len(sources) > 1):
            self.flat.append(index)
        elif is_arm:
            self.in_arm.add(index)
        else:
            self.followers[dominator].append(index)

    def block(self) -> tuple[list[Node], bool]:
        nodes, exits = self._sequence([0, *self.flat], 0)
        if self.guarded:  # Now that the guards are known, jumps to them can say so.
            nodes, exits = self._sequence([0, *self.flat], 0)
            nodes.insert(0, self._set_next(""))
        return nodes, bool(exits)

    def _sequence(self, statements: list[int], depth: int) -> tuple[list[Node], set[int]]:
        """The nodes from a statement on, and where control is bound when it leaves them."""
        if self.max_depth is not None and depth > self.max_depth:
            raise _TooDeep
        nodes: list[Node] = []
        bound_for = {statements[0]}
        todo = statements[::-1]
        while todo:
            index = todo.pop()
            vertex = self.vertices[index]
            if len(bound_for) > 1:
                self.guarded.add(index)
                body, exits = self._sequence([index], depth + 1)
                name = Lit(vertex.name, type=Scalar.STRING)
                nodes.append(Branch(BinOp("==", self.next, name, type=Scalar.BOOL), body))
                bound_for.remove(index)
                bound_for |= exits
                continue
            if vertex.labels is None:
                bound_for = {*vertex.successors}
                nodes += vertex.nodes
                nodes += [jump for target in bound_for for jump in self._jump(target)]
            else:
                route, bound_for = self._match(vertex, vertex.labels, depth)
                nodes.append(route)
            todo += self.followers[index][::-1]
        return nodes, bound_for

    def _match(self, vertex: Vertex, labels: Sequence[str], depth: int) -> tuple[Match, set[int]]:
        (route,) = vertex.nodes
        assert isinstance(route, InvokeModel)
        labels_of: dict[int, list[str]] = {target: [] for target in vertex.successors}
        for label, target in zip(labels, vertex.successors, strict=False):
            labels_of[target].append(label)
        bodies: dict[int, Block] = {}
        bound_for: set[int] = set()
        for target in labels_of:
            if target in self.in_arm:
                bodies[target], exits = self._sequence([target], depth + 1)
                bound_for |= exits
            else:
                bodies[target] = self._jump(target)
                bound_for.add(target)
        # Labels that share the target of `else` need no case.
        otherwise = (
            bodies.pop(vertex.successors[-1]) if len(vertex.successors) > len(labels) else None
        )
        cases = [Case(labels_of[target], body) for target, body in bodies.items()]
        return Match(route, cases, otherwise, pos=route.pos), bound_for

    def _jump(self, target: int) -> list[Node]:
        return [self._set_next(self.vertices[target].name)] if target in self.guarded else []

    def _set_next(self, name: str) -> Let:
        return Let(self.next.path[0], Lit(name, type=Scalar.STRING), type=Scalar.STRING)


def _common(sources: list[int], dominator: dict[int, int]) -> int:
    """The last statement that every path to each of `sources` goes through."""
    common = sources[-1]
    for source in reversed(sources):
        while source != common:
            if source > common:
                source = dominator[source]
            else:
                common = dominator[common]
    return common
