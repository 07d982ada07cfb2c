"""Which start of a prompt other calls are expected to send too, so that a provider can cache it.

The compiler gives a model step its `cacheable_start`: the parts that its system text, its files
and its prompt begin with, in that order. For `"Read: " + inputs.report + question`, that is

    [FixedText(chars=6), InputText("report")]

The rest is known only to the run: how long the values are, and which loops have a second pass. Each
loop around a step is a *level*, also in a calling workflow, and a batch is the outermost level. A
start is shared if some level repeats the step, and nothing in the start changes with that level.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, assert_never

from ..contracts.values import plain, show
from ..limits import MIN_CACHED_CHARS
from .calls import ModelRequest
from .journal import MISSING


class FixedText:
    """Text that the source spells out."""

    def __init__(self, *, chars: int) -> None:
        self.chars = chars


class CachePoint:
    """Another step's prompt starts with all the parts before this one."""


class Computed:
    """A value that the workflow works out. In a prompt, it is all that the other parts leave.

    If it is worked out `from_inputs` and from nothing else, it changes only when those do. Any
    other may differ each time that its workflow runs. It may also change with the passes of a
    loop around the step: `changes_with_loop` is the innermost such, where the outermost is 1.
    """

    def __init__(
        self, *, from_inputs: Sequence[str] | None = None, changes_with_loop: int = 0
    ) -> None:
        self.from_inputs, self.changes_with_loop = from_inputs, changes_with_loop


class AttachedFiles(Computed):
    """The step's files."""


class InputText(Computed):
    """An input, or a field of one."""

    def __init__(self, name: str, *fields: str) -> None:
        super().__init__(from_inputs=[name])
        self.name, self.fields = name, fields


class OutputText(Computed):
    """The output of a step, or a field of it."""

    def __init__(
        self,
        step: str,
        *fields: str,
        from_inputs: Sequence[str] | None = None,
        changes_with_loop: int = 0,
    ) -> None:
        super().__init__(from_inputs=from_inputs, changes_with_loop=changes_with_loop)
        self.step, self.fields = step, fields


class ItemText(Computed):
    """The item of the loop that it changes with, or a field of it."""

    def __init__(self, *fields: str, changes_with_loop: int) -> None:
        super().__init__(changes_with_loop=changes_with_loop)
        self.fields = fields


Part = FixedText | CachePoint | Computed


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

    def depth_of(self, value: Computed) -> int:
        """How many levels, from the outermost, a value may change with."""
        if value.from_inputs is None:
            return len(self.outer) + value.changes_with_loop
        depths = (self.input_depths.get(name, len(self.outer)) for name in value.from_inputs)
        return max(depths, default=0)

    def called(
        self,
        inputs: Mapping[str, object],
        given: Collection[str],
        arguments: Mapping[str, Computed],
        levels: tuple[Level, ...],
    ) -> Scope:
        """The scope of a workflow that this one calls. An input not `given` has its default."""
        depths = {name: 0 for name in inputs if name not in given}
        return Scope(inputs, levels, depths | {k: self.depth_of(v) for k, v in arguments.items()})


def shared_ends(
    parts: Sequence[Part],
    request: ModelRequest,
    scope: Scope,
    levels: Sequence[Level],
    lookup: Callable[[str], Any],
) -> tuple[int, ...]:
    """Where the shared starts end: the shortest, and the longest if it adds enough."""
    system, files = request.system or "", " " * files_span(request)
    if len(system) + len(files) + len(request.prompt) < MIN_CACHED_CHARS:
        return ()
    whole = system + files + request.prompt
    texts = [_text_of(part, files, scope, levels, lookup) for part in parts]
    known = sum(part.chars for part in parts if isinstance(part, FixedText))
    known += sum(len(text) for text in texts if text)
    by_level: dict[int, int] = {}
    ends, end, depth = set(), 0, 0
    for part, text in zip(parts, texts, strict=True):
        if isinstance(part, CachePoint):
            ends.add(end)
        elif isinstance(part, FixedText):
            end += part.chars
        elif text is None or whole.startswith(text, end):
            end += len(whole) - known if text is None else len(text)
            depth = max(depth, scope.depth_of(part))
        else:
            break
        by_level |= {at: end for at in range(depth, len(levels)) if levels[at].repeats}
    long = sorted(each for each in ends.union(by_level.values()) if each >= MIN_CACHED_CHARS)
    if long and long[-1] - long[0] >= MIN_CACHED_CHARS:
        return long[0], long[-1]
    return tuple(long[:1])


def files_span(request: ModelRequest) -> int:
    """How many characters a request's files count as in `shared`: enough to be worth caching."""
    return MIN_CACHED_CHARS if request.files else 0


def _text_of(
    part: Part, files: str, scope: Scope, levels: Sequence[Level], lookup: Callable[[str], Any]
) -> str | None:
    """None for a part that the run cannot look up."""
    match part:
        case AttachedFiles():
            return files
        case InputText():
            value = scope.inputs.get(part.name)
        case OutputText():
            value = lookup(part.step)
        case ItemText():
            value = levels[scope.depth_of(part) - 1].item
        case FixedText() | CachePoint() | Computed():
            return None
        case _:
            assert_never(part)
    if value is MISSING:
        return ""
    value = plain(value) if part.fields else value
    for field in part.fields:
        value = value.get(field) if isinstance(value, dict) else None
    return show(value)
