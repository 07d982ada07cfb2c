"""Which start of a prompt other calls are expected to send too, so that a provider can cache it.

The compiler gives a model step its `layout`: what its system text and prompt begin with.

    "Read this: " + inputs.report + " Question: " + question      [11, "inputs.report", 11]

A number is that many characters of fixed text. A name is an input, a step's output or a loop's
`item`, with any fields. It ends in `@2` if its value changes with the two outermost loops of its
workflow. A list of names is a value computed from them, whose length is all that the other parts
leave. `{"attach": names}` stands for the step's files, which go between the system text and the
prompt. `{name: names}` is a tool's result, which is taken to change only with those names. None
follows the parts that another step begins with too.

The rest is known only to the run: how long the values are, and which loops have a second pass. Each
loop around a step is a *level*, also in a calling workflow, and a batch is the outermost level. A
start is shared if some level repeats the step, and nothing in the start changes with that level.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..contracts.values import plain, show
from ..limits import MIN_CACHED_CHARS
from .calls import ModelRequest
from .journal import MISSING

Part = int | str | Sequence[str] | Mapping[str, Sequence[str]] | None
Origins = Mapping[str, Sequence[str]]
"""For each argument of a `call`, the names that it is computed from."""


class Level(NamedTuple):
    repeats: bool
    item: object = None


class Scope(NamedTuple):
    """One execution of a workflow. Its own loops are the levels after `outer`."""

    inputs: Mapping[str, object]
    outer: tuple[Level, ...]
    input_depths: Mapping[str, int]
    """How many levels an input changes with, if that is not all of `outer`."""

    @staticmethod
    def of_run(inputs: Mapping[str, object], same_inputs: Collection[str] | None) -> Scope:
        batch = () if same_inputs is None else (Level(repeats=True),)
        return Scope(inputs, batch, dict.fromkeys(same_inputs or (), 0))

    def depth_of(self, part: Part) -> int:
        """How many levels, from the outermost, a part may change with."""
        if part is None or isinstance(part, int):
            return 0
        if not isinstance(part, str):
            names = next(iter(part.values())) if isinstance(part, Mapping) else part
            return max(map(self.depth_of, names), default=0)
        (kind, *path), loops = _parse(part)
        depth = len(self.outer)
        return self.input_depths.get(path[0], depth) if kind == "inputs" else depth + loops

    def called(
        self, inputs: Mapping[str, object], levels: tuple[Level, ...], origins: Origins
    ) -> Scope:
        """The scope of a workflow that this one calls."""
        return Scope(inputs, levels, {name: self.depth_of(each) for name, each in origins.items()})


def shared_ends(
    layout: Sequence[Part],
    request: ModelRequest,
    scope: Scope,
    levels: Sequence[Level],
    lookup: Callable[[str], Any],
) -> tuple[int, ...]:
    """Where the shared starts end: the shortest, and the longest if it adds enough."""
    system, files = request.system or "", " " * files_span(request)
    if len(system) + len(files) + len(request.prompt) < MIN_CACHED_CHARS:
        return ()
    text = system + files + request.prompt
    names = [next(iter(part)) if isinstance(part, Mapping) else part for part in layout]
    texts = {
        name: files if name == "attach" else _text_of(name, scope, levels, lookup)
        for name in names
        if isinstance(name, str)
    }
    known = sum(len(texts[n]) if isinstance(n, str) else n if type(n) is int else 0 for n in names)
    by_level: dict[int, int] = {}
    ends, end, depth = set(), 0, 0
    for part, name in zip(layout, names, strict=True):
        if name is None:
            ends.add(end)
        elif isinstance(name, int):
            end += name
        elif not isinstance(name, str):
            end += len(text) - known
        elif text.startswith(texts[name], end):
            end += len(texts[name])
        else:
            break
        depth = max(depth, scope.depth_of(part))
        by_level |= {at: end for at in range(depth, len(levels)) if levels[at].repeats}
    long = sorted(each for each in ends.union(by_level.values()) if each >= MIN_CACHED_CHARS)
    if long and long[-1] - long[0] >= MIN_CACHED_CHARS:
        return long[0], long[-1]
    return tuple(long[:1])


def files_span(request: ModelRequest) -> int:
    """How many characters a request's files count as in `shared`: enough to be worth caching."""
    return MIN_CACHED_CHARS if request.files else 0


def _parse(name: str) -> tuple[list[str], int]:
    path, _, loops = name.partition("@")
    return path.split("."), int(loops or 0)


def _text_of(name: str, scope: Scope, levels: Sequence[Level], lookup: Callable[[str], Any]) -> str:
    (kind, *path), loops = _parse(name)
    if kind == "item":
        value = levels[len(scope.outer) + loops - 1].item
    else:
        value = scope.inputs.get(path.pop(0)) if kind == "inputs" else lookup(path.pop(0))
    if value is MISSING:
        return ""
    value = plain(value) if path else value
    for field in path:
        value = value.get(field) if isinstance(value, dict) else None
    return show(value)
