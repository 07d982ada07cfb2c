"""What holds at a point of a workflow: which steps ran, and which variables exist with what type.

Sets are the bits of an int, so that branching costs nothing and merging is one operation.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..source import Span
from ..syntax import nodes as n
from .index import Definition, Index
from .relations import UNKNOWN, join
from .types import Type, Union


class State(NamedTuple):
    live: bool = True
    """Whether any path leads here."""
    ran: int = 0
    """The steps that ran on every path."""
    bound: int = 0
    """The variable names that every path binds."""
    bindings: int = 0
    """The `Binding`s that some path brings here."""
    read: int = 0
    """The inputs that every path has read."""
    facts: int = 0
    """What tests have shown on every path, as `Narrowing` numbers it."""

    def having_run(self, steps: int) -> State:
        live, ran, *rest = self
        return State(live, ran | steps, *rest)

    def merge(self, other: State | None) -> State:
        if other is None:
            return self
        if self.live != other.live:
            return self if self.live else other
        return State(
            self.live,
            self.ran & other.ran,
            self.bound & other.bound,
            self.bindings | other.bindings,
            self.read & other.read,
            self.facts & other.facts,
        )


@dataclass(slots=True, eq=False)
class Binding:
    """A `let` or `for` that gives a name its first value on some path."""

    index: int
    name: n.Name
    extent: Span
    type: Type
    """The type that it was checked with."""
    joined: Type
    """On a leader, the type of all the bindings that follow it."""
    leader: Binding | None = None
    uses: list[Span] = field(default_factory=list)
    """Where it is read or bound again."""

    def root(self) -> Binding:
        root = self
        while root.leader:
            root = root.leader
        if self.leader:
            self.leader = root
        return root


@dataclass(slots=True)
class Variables:
    """Bindings that reach one read are one variable, whose type is the join of theirs.

    That is known only at the read, after the bindings were checked. So `widen` keeps the joined
    types in `hints`, and the workflow is checked again with them.
    """

    hints: dict[int, Type]
    unions: Iterable[Union]
    latest: dict[str, Binding] = field(default_factory=dict)
    _bindings: list[Binding] = field(default_factory=list)
    _name_bits: dict[str, int] = field(default_factory=dict)
    _of_name: dict[str, int] = field(default_factory=dict)
    _merged: dict[int, Binding | tuple[Binding, Binding]] = field(default_factory=dict)

    def is_bound(self, name: str, names: int) -> bool:
        return name in self._name_bits and bool(names >> self._name_bits[name] & 1)

    def reaches(self, name: str, state: State) -> bool:
        return bool(state.bindings & self._of_name.get(name, 0))

    def bind(self, name: n.Name, extent: Span, type_: Type, state: State) -> tuple[Type, State]:
        if (hint := self.hints.get(id(name))) is not None:
            type_ = join(hint, type_, self.unions) or hint
        binding = Binding(len(self._bindings), name, extent, type_, type_)
        self._bindings.append(binding)
        self.latest[name.text] = binding
        others, own = self._of_name.get(name.text, 0), 1 << binding.index
        self._of_name[name.text] = others | own
        bit = self._name_bits.setdefault(name.text, len(self._name_bits))
        bindings = state.bindings & ~others | own
        return type_, state._replace(bound=state.bound | 1 << bit, bindings=bindings)

    def resolve(self, name: str, state: State) -> tuple[Binding | tuple[Binding, Binding], State]:
        """The leader of the bindings of a bound name, or two of them whose types conflict."""
        reaching = state.bindings & self._of_name[name]
        if not reaching & reaching - 1:
            return self._bindings[reaching.bit_length() - 1].root(), state
        if reaching not in self._merged:
            self._merged[reaching] = self._unite([self._bindings[i] for i in _bits(reaching)])
        found = self._merged[reaching]
        if isinstance(found, tuple) or found.joined is UNKNOWN:
            return found, state
        return found.root(), state._replace(bindings=state.bindings & ~reaching | 1 << found.index)

    def _unite(self, bindings: list[Binding]) -> Binding | tuple[Binding, Binding]:
        roots = list(dict.fromkeys(binding.root() for binding in bindings))
        leader, joined = roots[0], roots[0].joined
        for root in roots:
            if root.joined is UNKNOWN:
                return root
            wider = join(joined, root.joined, self.unions)
            if wider is None:
                return next((r for r in roots if not join(r.joined, root.joined)), leader), root
            joined = wider
        for root in roots[1:]:
            root.leader = leader
        leader.joined = joined
        return leader

    def widen(self) -> n.Name | None:
        """A binding that was checked with too narrow a type, if any was."""
        narrow = [one for one in self._bindings if one.type != one.root().joined]
        self.hints |= {id(one.name): one.root().joined for one in narrow}
        return narrow[0].name if narrow else None

    def add_to(self, index: Index, workflow: str) -> None:
        """Only at the end is it known which bindings are one variable."""
        for binding in self._bindings:
            name, root = binding.name, binding.root()
            definition = Definition(binding.extent, root.joined)
            index.define("variable", name, definition, workflow, root.index)
            for span in binding.uses:
                index.use("variable", name.text, span, workflow, root.index)


def _bits(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
