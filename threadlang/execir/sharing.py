"""Finding the start of each prompt that other calls may send too, for the providers' caches.

A model step gets a `cacheable_start`, and a `call` step its `cacheable_arguments`. The runtime's
`core/sharing.py` explains them. They change nothing that a program does, so are not in its digest.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple, assert_never

import runtime_support as rt
from runtime_support import EMIT, show
from runtime_support.limits import MIN_CACHED_CHARS

from ..check import types as t
from ..check.relations import non_null
from ..source import Span
from . import nodes as x
from . import values as v

SHARING_KEYWORDS = ("cacheable_start", "cacheable_arguments")
ITEM = "<item>"
"""What the path of a loop's item starts with."""
_MOST_TERMS = 64


class Changes(NamedTuple):
    """What a value may change with."""

    inputs: frozenset[str] | None = frozenset()
    """The inputs that it is computed from, or None if it reads more than inputs."""
    loops: int = 0
    """How many of the loops around it, from the outermost."""

    @staticmethod
    def of(terms: "Sequence[Term]") -> "Changes":
        inputs = [term.changes.inputs for term in terms]
        return Changes(
            None if None in inputs else frozenset().union(*filter(None, inputs)),
            max((term.changes.loops for term in terms), default=0),
        )

    def keywords(self) -> dict[str, object]:
        """The same, as `rt.Computed` takes it."""
        if self.inputs is not None:
            return {"from_inputs": sorted(self.inputs)}
        return {"changes_with_loop": self.loops} if self.loops else {}


class Term(NamedTuple):
    """One part of a text: fixed `text`, a value that the run can find by its `path`, or neither."""

    identity: Hashable
    text: str | None = None
    path: tuple[str, ...] = ()
    """An input or a step as in a `Ref`, or `ITEM`, and then any fields."""
    changes: Changes = Changes()
    may_be_large: bool = False
    pos: Span = Span()
    is_files: bool = False


class Prompt(NamedTuple):
    step: str
    terms: Sequence[Term]
    """Those of its system text, its files and its prompt."""
    loops: int
    block: object
    """The same for steps that run whenever each other do."""


_END_OF_SYSTEM = Term(object(), text="")


def with_sharing(program: x.Program) -> x.Program:
    found, steps = PromptFinder(program), dict(program.steps)
    for prompt, cuts in zip(found.prompts, _common_starts(found, program), strict=True):
        if parts := _cacheable_start(prompt, cuts):
            steps[prompt.step] = steps[prompt.step].with_keywords(cacheable_start=parts)
    for step, (workflow, arguments) in found.calls.items():
        keywords = (each.definition.keywords for each in program.imports[workflow].steps.values())
        if arguments and any(each.keys() & SHARING_KEYWORDS for each in keywords):
            steps[step] = steps[step].with_keywords(cacheable_arguments=arguments)
    return replace(program, steps=steps)


class PromptFinder:
    """The terms of every prompt, with each variable replaced by what it holds there."""

    def __init__(self, program: x.Program) -> None:
        self.prompts: list[Prompt] = []
        self.calls: dict[str, tuple[str, dict[str, x.Construct]]] = {}
        self.choices: list[tuple[object, list[object]]] = []
        """For each `if` and route, the block that it is in and those that it chooses between."""
        self._tools = program.tools
        self._held = {
            v.CONTEXT + name: [Term(text, text)] for name, text in program.context.items()
        }
        self._block(program.body, 0, object())

    def _block(self, block: x.Block, loops: int, together: object) -> None:
        for node in block:
            self._node(node, loops, together)
            if x.may_exit([node]):
                together = object()

    def _node(self, node: x.Node, loops: int, together: object) -> None:
        match node:
            case x.InvokeModel():
                self.prompts.append(Prompt(node.step, self._sent(node, loops), loops, together))
                self._forget(node, loops)
            case x.EmitModel():
                terms = [_END_OF_SYSTEM, *self._terms(node.prompt, loops)]
                self.prompts.append(Prompt(EMIT, terms, loops, together))
            case x.InvokeWorkflow():
                self.calls[x.step_name(node.bind)] = node.workflow, self._arguments(node, loops)
                self._forget(node, loops)
            case x.InvokeTool() if not self._tools[node.uses].writes:
                self._held[node.bind] = [self._loaded(node, loops)]
            case x.InvokeTool() | x.Approve():
                self._forget(node, loops)
            case x.Let():
                self._held[node.bind] = self._terms(node.value, loops)
            case x.Fork() | x.Overlap():
                for block in x.blocks_in(node):
                    self._block(block, loops, together)
            case x.Loop() | x.While():
                self._forget(node, loops + 1)
                if isinstance(node, x.Loop):
                    self._held[node.var] = [_named(ITEM, loops + 1)]
                self._block(node.body, loops + 1, object())
                self._forget(node, loops)
            case x.Branch() | x.Match() | x.Try():
                self._arms(node, loops, together)
                self._forget(node, loops)
            case x.Yield() | x.Return() | x.EmitText():
                pass
            case _:
                assert_never(node)

    def _sent(self, node: x.InvokeModel, loops: int) -> list[Term]:
        """The terms of a request, in the order in which a provider gets them."""
        system = node.args.get("system")
        terms = [*(self._terms(system, loops) if system else ()), _END_OF_SYSTEM]
        if files := node.args.get(x.ATTACH):
            terms.append(self._computed(files, loops)._replace(is_files=True))
        if x.HISTORY in node.args:  # It is sent before the prompt.
            return [*terms, _unknown(loops)]
        return terms + self._terms(node.args["prompt"], loops)

    def _arguments(self, node: x.InvokeWorkflow, loops: int) -> dict[str, x.Construct]:
        """What each argument changes with, if other calls may be given it too."""
        given = {name: self._computed(value, loops).changes for name, value in node.args.items()}
        return {
            name: x.Construct(rt.Computed, (), changes.keywords())
            for name, changes in given.items()
            if changes.loops < loops or changes.inputs is not None
        }

    def _loaded(self, node: x.InvokeTool, loops: int) -> Term:
        """The result of a tool that only reads, which changes when its arguments do."""
        changes = Changes.of([self._computed(value, loops) for value in node.args.values()])
        return _named(node.bind, loops)._replace(changes=changes)

    def _arms(self, node: x.Branch | x.Match | x.Try, loops: int, together: object) -> None:
        """A route's own step and the body of a `try` always start. The other blocks may not."""
        arms: list[object] = []
        for index, block in enumerate(x.blocks_in(node)):
            is_route = isinstance(node, x.Match) and index == 0
            before = dict(self._held)
            if index == 0 and isinstance(node, x.Match | x.Try):
                self._block(block, loops, together)
            else:
                arms.append(object())
                self._block(block, loops, arms[-1])
            self._held = self._held if is_route else before
        if isinstance(node, x.Match) and node.otherwise is None:
            arms.pop()
        if isinstance(node, x.Match | x.Branch):
            self.choices.append((together, arms))

    def _forget(self, node: x.Node, loops: int) -> None:
        """What a node assigns may change with every loop around this point."""
        self._held |= {step.bind: [_named(step.bind, loops)] for step in x.steps_in([node])}
        self._held |= {name: [_unknown(loops)] for name, _ in x.variables_in([node])}

    def _terms(self, value: v.Value, loops: int) -> list[Term]:
        if isinstance(value, v.Join):
            terms = [term for part in value.parts for term in self._terms(part, loops)]
            return terms if len(terms) <= _MOST_TERMS else [self._computed(value, loops)]
        if isinstance(value, v.Lit):
            return [Term(show(value.value), show(value.value), pos=value.pos)]
        if isinstance(value, v.Ref):
            terms = self._read(value, loops)
        elif isinstance(value, v.Field) and (whole := self._one_named(value.value, loops)):
            field = value.name
            terms = [whole._replace(identity=(whole.identity, field), path=(*whole.path, field))]
        else:
            terms = [self._computed(value, loops)]
        if len(terms) > 1 or (terms and terms[0].text is not None):
            return terms
        kind = non_null(value.type)
        large = kind is t.Scalar.STRING or not isinstance(kind, t.Scalar | t.Labels)
        return [term._replace(may_be_large=large, pos=value.pos) for term in terms]

    def _one_named(self, value: v.Value, loops: int) -> Term | None:
        terms = self._terms(value, loops)
        return terms[0] if len(terms) == 1 and terms[0].path else None

    def _read(self, ref: v.Ref, loops: int) -> list[Term]:
        if ref.path[0] == v.INPUTS:
            path = tuple(ref.path)
            return [Term(path, path=path, changes=Changes(frozenset({path[1]})))]
        return self._held.get(ref.path[0]) or [_unknown(loops)]

    def _computed(self, value: v.Value, loops: int) -> Term:
        read = [term for ref in v.refs(value) for term in self._read(ref, loops)]
        identity = v.spell(value, exact=True), *(hash(term.identity) for term in read)
        return Term(identity, changes=Changes.of(read), may_be_large=True, pos=value.pos)


def _named(name: str, loops: int) -> Term:
    """The output of a step, or the item of a loop."""
    return Term((name, loops), path=(name,), changes=Changes(None, loops))


def _unknown(loops: int) -> Term:
    return Term(object(), changes=Changes(None, loops))


def _common_starts(found: PromptFinder, program: x.Program) -> Iterator[set[int]]:
    """For each prompt, after how many terms it parts from another step that can share its cache."""
    numbers: dict[Hashable, int] = {}
    uses: defaultdict[object, Counter[int]] = defaultdict(Counter)
    """For each block, how many prompts have each start."""
    paths = []
    for prompt in found.prompts:
        # A provider keeps a cache for each model, list of tools and output schema.
        keywords = program.steps[prompt.step].definition.keywords
        kind = tuple(repr(keywords.get(key)) for key in ("model", "tools", "returns"))
        path = [numbers.setdefault(kind, len(numbers))]
        for term in prompt.terms:
            path.append(numbers.setdefault((path[-1], term.identity), len(numbers)))
        paths.append(path)
        uses[prompt.block].update(path)
    for around, arms in found.choices:  # What most arms send is expected to be sent.
        sent = Counter(number for arm in arms for number in uses[arm])
        likely = {n for n, count in sent.items() if 2 * count > len(arms) and n in uses[around]}
        for block in (around, *arms):
            uses[block].update(n for n in likely if n in uses[block])
    for prompt, path in zip(found.prompts, paths, strict=True):
        counts = [*(uses[prompt.block][number] for number in path), 1]
        yield {at for at in range(1, len(path)) if counts[at] > counts[at + 1]}


def _cacheable_start(prompt: Prompt, cuts: set[int]) -> list[x.Construct]:
    """The parts that may be shared. After each of `cuts` terms, another step goes its own way."""
    terms = prompt.terms
    values = [at for at, term in enumerate(terms) if term.text is None]
    if prompt.loops:
        ends = [at for at in values if terms[at].changes.loops == prompt.loops]
    else:  # The last value is taken to be what tells the rows of a batch, or the calls, apart.
        ends = [at for at in values if terms[at].changes.inputs is None] + values[-1:]
    cuts = {at for at in cuts if _may_be_cached(terms[:at])}
    end = max([min(ends, default=len(terms)), *cuts])
    unnamed = [at for at in values if not (terms[at].path or terms[at].is_files)]
    if unnamed[1:]:
        end = min(end, unnamed[0])
    if not _may_be_cached(terms[:end]):
        return []
    if unnamed and unnamed[0] < end:  # Its length is known only from that of all the others.
        end = len(terms)
    parts: list[x.Construct] = []
    for start, stop in pairwise([0, *sorted(at for at in cuts if at <= end), end]):
        parts += [x.Construct(rt.CachePoint)] if start else []
        for is_fixed, run in groupby(terms[start:stop], lambda term: term.text is not None):
            if not is_fixed:
                parts += map(_part, run)
            elif chars := sum(len(term.text or "") for term in run):
                parts.append(x.Construct(rt.FixedText, (), {"chars": chars}))
    return parts


def _part(term: Term) -> x.Construct:
    """A term that is not fixed text, as the runtime takes it."""
    changes = term.changes.keywords()
    if not term.path:
        return x.Construct(rt.AttachedFiles if term.is_files else rt.Computed, (), changes)
    name, *rest = term.path
    if name == v.INPUTS:
        return x.Construct(rt.InputText, rest)
    if name == ITEM:
        return x.Construct(rt.ItemText, rest, changes)
    return x.Construct(rt.OutputText, [x.step_name(name), *rest], changes)


def _may_be_cached(terms: Sequence[Term]) -> bool:
    fixed = sum(len(term.text or "") for term in terms)
    return fixed >= MIN_CACHED_CHARS or any(term.may_be_large for term in terms)
