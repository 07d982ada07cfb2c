"""Finding the start of each prompt that other calls may send too, for the providers' caches.

A model step gets a `layout`, and a `call` step the `origins` of its arguments. The runtime's
`core/sharing.py` explains both. They change nothing that a program does, so are not in its digest.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never

from runtime_support import EMIT, show
from runtime_support.limits import MIN_CACHED_CHARS

from ..check import types as t
from ..check.relations import non_null
from ..source import Span
from . import nodes as x
from . import values as v

SHARING_KEYWORDS = ("layout", "origins")
_MOST_TERMS = 64


class Term(NamedTuple):
    """One part of a text: fixed `text`, a value that the run can find by `name`, or neither."""

    identity: Hashable
    text: str | None = None
    name: str | None = None
    sources: tuple[str, ...] = ()
    """The names that it is computed from."""
    depth: int = 0
    """How many of the loops around it it may change with."""
    may_be_large: bool = False
    pos: Span = Span()
    is_files: bool = False
    is_loaded: bool = False
    """A tool's result, which is expected to be the same for the same arguments."""

    @property
    def reads_only_inputs(self) -> bool:
        return all(source.startswith("inputs.") for source in self.sources)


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
        if layout := _layout(prompt, cuts):
            steps[prompt.step] = steps[prompt.step].with_keywords(layout=layout)
    for step, (workflow, origins) in found.calls.items():
        called = program.imports[workflow].steps.values()
        if origins and any(each.definition.keywords.keys() & SHARING_KEYWORDS for each in called):
            steps[step] = steps[step].with_keywords(origins=origins)
    return replace(program, steps=steps)


class PromptFinder:
    """The terms of every prompt, with each variable replaced by what it holds there."""

    def __init__(self, program: x.Program) -> None:
        self.prompts: list[Prompt] = []
        self.calls: dict[str, tuple[str, dict[str, list[str]]]] = {}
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
            if any(isinstance(each, x.Return) for each in x.walk([node])):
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
                self.calls[x.step_name(node.bind)] = node.workflow, self._origins(node, loops)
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
                    self._held[node.var] = [_named("item", loops + 1)]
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
        if node.args.keys() - {"system", x.ATTACH, "prompt"}:  # It is sent before the prompt.
            return [*terms, _unknown(loops)]
        return terms + self._terms(node.args["prompt"], loops)

    def _origins(self, node: x.InvokeWorkflow, loops: int) -> dict[str, list[str]]:
        """The sources of each argument that other calls may be given too."""
        given = {name: self._computed(value, loops) for name, value in node.args.items()}
        return {
            name: [*term.sources]
            for name, term in given.items()
            if term.depth < loops or term.reads_only_inputs
        }

    def _loaded(self, node: x.InvokeTool, loops: int) -> Term:
        """The result of a tool that only reads, which changes when its arguments do."""
        read = [self._computed(value, loops) for value in node.args.values()]
        sources = tuple(sorted({source for term in read for source in term.sources}))
        depth = max((term.depth for term in read), default=0)
        return _named(node.bind, loops)._replace(sources=sources, depth=depth, is_loaded=True)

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
        for each in x.walk([node]):
            if bind := getattr(each, "bind", ""):
                is_step = bind.startswith(v.STEP)
                self._held[bind] = [_named(bind, loops) if is_step else _unknown(loops)]

    def _terms(self, value: v.Value, loops: int) -> list[Term]:
        if isinstance(value, v.Join):
            terms = [term for part in value.parts for term in self._terms(part, loops)]
            return terms if len(terms) <= _MOST_TERMS else [self._computed(value, loops)]
        if isinstance(value, v.Lit):
            return [Term(show(value.value), show(value.value), pos=value.pos)]
        if isinstance(value, v.Ref):
            terms = self._read(value, loops)
        elif isinstance(value, v.Field) and (whole := self._one_named(value.value, loops)):
            path, _, depth = str(whole.name).partition("@")
            part = _named(f"{path}.{value.name}", int(depth or 0))
            terms = [
                whole._replace(identity=part.identity, name=part.name) if whole.is_loaded else part
            ]
        else:
            terms = [self._computed(value, loops)]
        if len(terms) > 1 or (terms and terms[0].text is not None):
            return terms
        kind = non_null(value.type)
        large = kind is t.Scalar.STRING or not isinstance(kind, t.Scalar | t.Labels)
        return [term._replace(may_be_large=large, pos=value.pos) for term in terms]

    def _one_named(self, value: v.Value, loops: int) -> Term | None:
        terms = self._terms(value, loops)
        return terms[0] if len(terms) == 1 and terms[0].name else None

    def _read(self, ref: v.Ref, loops: int) -> list[Term]:
        if ref.path[0] == v.INPUTS:
            return [_named(".".join(ref.path), 0)]
        return self._held.get(ref.path[0]) or [_unknown(loops)]

    def _computed(self, value: v.Value, loops: int) -> Term:
        read = [term for ref in v.refs(value) for term in self._read(ref, loops)]
        sources = tuple(sorted({source for term in read for source in term.sources}))
        identity = v.spell(value, exact=True), *(hash(term.identity) for term in read)
        depth = max((term.depth for term in read), default=0)
        return Term(identity, sources=sources, depth=depth, may_be_large=True, pos=value.pos)


def _named(path: str, depth: int) -> Term:
    name = f"{path}@{depth}" if depth else path
    return Term((name,), name=name, sources=(name,), depth=depth)


def _unknown(depth: int) -> Term:
    return _named("variable", depth)._replace(identity=object(), name=None)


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


def _layout(prompt: Prompt, cuts: set[int]) -> list[object]:
    terms = prompt.terms
    values = [at for at, term in enumerate(terms) if term.text is None]
    if prompt.loops:
        ends = [at for at in values if terms[at].depth == prompt.loops]
    else:  # The last value is taken to be what tells the rows of a batch, or the calls, apart.
        ends = [at for at in values if not terms[at].reads_only_inputs] + values[-1:]
    cuts = {at for at in cuts if _may_be_cached(terms[:at])}
    end = max([min(ends, default=len(terms)), *cuts])
    unnamed = [at for at in values if not (terms[at].name or terms[at].is_files)]
    if unnamed[1:]:
        end = min(end, unnamed[0])
    if not _may_be_cached(terms[:end]):
        return []
    if unnamed and unnamed[0] < end:  # Its length is known only from that of all the others.
        end = len(terms)
    parts: list[object] = []
    for at, term in enumerate(terms[:end], 1):
        if term.is_files:
            parts.append({"attach": [*term.sources]})
        elif term.is_loaded:
            parts.append({term.name: [*term.sources]})
        else:
            parts.append(term.name or [*term.sources] if term.text is None else len(term.text))
        parts += [None] * (at in cuts)
    merged: list[object] = []
    for part in parts:
        if isinstance(part, int) and merged and isinstance(merged[-1], int):
            merged[-1] += part
        elif part != 0:
            merged.append(part)
    return merged


def _may_be_cached(terms: Sequence[Term]) -> bool:
    fixed = sum(len(term.text or "") for term in terms)
    return fixed >= MIN_CACHED_CHARS or any(term.may_be_large for term in terms)
