"""Which of a scenario's values a decision depends on, and what else is worth trying for them."""

from collections import deque
from collections.abc import Iterator
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple, assert_never

from runtime_support import EMIT, Site

from ..check import types as t
from ..check.relations import non_null
from ..execir import nodes as x
from ..execir import values as v
from .probes import Decision
from .scenario import FAILS, IS_NULL, ITEM, OMITTED, RECORD, Choices, Key

_MAX_LEADS = 200
_MAX_CHANGES = 64
_MAX_LENGTH = 100_001
_MISS = "<no label>"


class _Index:
    """Where the names of one workflow get their values."""

    def __init__(self, program: x.Program) -> None:
        self.program = program
        self.calls: dict[str, x.InvokeWorkflow] = {}
        self.values: dict[str, list[v.Value]] = {}
        """What a variable is set to. The output goes by the empty name."""
        self.collections: dict[str, list[v.Value]] = {}
        self.deciders: dict[str, list[v.Value]] = {}
        """The conditions and lists that decide whether, or how often, a name is set."""
        self._read(program.body, [], "")

    def _read(self, block: x.Block, around: list[v.Value], yields_to: str) -> None:
        for node in block:
            inside, target = around, yields_to
            match node:
                case x.Let(name, value):
                    self._set(name, value, around)
                case x.Return(value):
                    self._set("", value, around)
                case x.EmitText(terms):
                    self._set("", v.Join([value for _, value in terms]), around)
                case x.Yield(value):
                    if yields_to:
                        self._set(yields_to, v.ListOf([value]), around)
                case x.Loop(variable, items):
                    self.collections.setdefault(variable, []).append(items)
                    if node.counter:
                        self._set(node.counter, v.Call("len", [items]), around)
                    inside, target = [*around, items], node.bind
                case x.Branch(condition) | x.While(condition):
                    inside = [*around[-3:], condition]
                case x.Match(route):
                    inside = [*around[-3:], v.Ref((route.bind,))]
                case x.InvokeModel() | x.InvokeTool() | x.InvokeWorkflow() | x.Approve():
                    if isinstance(node, x.InvokeWorkflow):
                        self.calls[x.step_name(node.bind)] = node
                    self.deciders[node.bind] = around
                case x.Try() | x.Fork() | x.Overlap() | x.EmitModel():
                    pass
                case _:
                    assert_never(node)
            for inner in x.blocks_in(node):
                self._read(inner, inside, target)

    def _set(self, name: str, value: v.Value, around: list[v.Value]) -> None:
        self.values.setdefault(name, []).append(value)
        self.deciders.setdefault(name, []).extend(around)


class _Frame(NamedTuple):
    """A workflow, as some chain of `call` steps reaches it."""

    names: _Index
    calls: str = ""
    called_from: "tuple[_Frame, x.InvokeWorkflow] | None" = None


class _Lead(NamedTuple):
    """A part of a value, which may lead to something that a scenario chooses."""

    value: v.Value
    path: tuple[str, ...]
    frame: _Frame


class Origins:
    def __init__(self, root: x.Program) -> None:
        self._indexes = {name: _Index(each) for name, each in root.called().items()}
        self._root = _Frame(self._indexes[root.workflow])

    def changes(self, decision: Decision, calls: str) -> list[Choices]:
        """Changes to a scenario that may turn the decision, the likeliest first."""
        frame = reduce(self._enter, Site(calls).path[:-1], self._root)
        if isinstance(route := decision.subject, x.InvokeModel):
            key = Key(f"{v.STEP}{frame.calls}{route.step}")
            return [{key: _MISS if arm is None else arm} for arm in decision.ways]
        if isinstance(decision.subject, x.Try):
            return [*islice(self._failures(decision.subject.body, frame), _MAX_CHANGES)]
        sources, literals = self._trace(_Lead(decision.decided_by, (), frame))
        limits = [decision.limit] if decision.limit else []
        columns = [[*_tries(key, type_, literals, limits)] for key, type_ in sources.items()]
        rows = range(max(map(len, columns), default=0))
        singly = [column[row] for row in rows for column in columns if row < len(column)]
        # Two values that are compared with each other must change together to be equal.
        together = [
            {key: chosen for each in columns for key, chosen in each[row % len(each)].items()}
            for row in rows[:4]
            if len(columns) > 1
        ]
        return [*singly[:_MAX_CHANGES], *together]

    def _failures(self, block: x.Block, frame: _Frame) -> Iterator[Choices]:
        """Each way in which one step of the block can fail."""
        for node in x.walk(block):
            if isinstance(node, x.InvokeWorkflow):
                inner = self._enter(frame, x.step_name(node.bind))
                yield from self._failures(inner.names.program.body, inner)
            elif isinstance(node, x.InvokeTool | x.InvokeModel | x.EmitModel):
                step = EMIT if isinstance(node, x.EmitModel) else x.step_name(node.bind)
                key = Key(f"{v.STEP}{frame.calls}{step}", (FAILS,))
                stated = frame.names.program.steps[step].definition.keywords
                yield {key: "tool" if isinstance(node, x.InvokeTool) else "model"}
                if stated.keys() & {"expect", "returns"}:
                    yield {key: "contract"}

    def _enter(self, frame: _Frame, step: str) -> _Frame:
        call = frame.names.calls[step]
        return _Frame(self._indexes[call.workflow], f"{frame.calls}{step}/", (frame, call))

    def _trace(self, start: _Lead) -> tuple[dict[Key, t.Type], list[Any]]:
        """The parts of a scenario that a value depends on, and the literals on the way."""
        sources: dict[Key, t.Type] = {}
        literals: dict[tuple[type, Any], None] = {}
        leads = deque([start])
        seen: dict[object, _Lead] = {}  # It holds each lead, so that no id is used again.
        while leads and len(seen) < _MAX_LEADS:
            lead = leads.popleft()
            value, path, frame = lead
            if (identity := (id(value), path, frame.calls)) in seen:
                continue
            seen[identity] = lead
            if isinstance(value, v.Lit):
                literals[type(value.value), value.value] = None
            elif isinstance(value, v.Ref) and (source := _source(value, frame)):
                sources |= _parts(*source, path)
            else:
                leads += islice(self._follow(lead), _MAX_LEADS)
        return sources, [literal for _, literal in literals]

    def _follow(self, lead: _Lead) -> Iterator[_Lead]:
        value, path, frame = lead
        match value:
            case v.Ref([v.INPUTS, name]) if frame.called_from:
                caller, call = frame.called_from
                if name in call.args:
                    yield _Lead(call.args[name], path, caller)
            case v.Ref([name]) if name.startswith(v.CONTEXT):
                text = frame.names.program.context[name.removeprefix(v.CONTEXT)]
                yield _Lead(v.Lit(text), (), frame)
            case v.Ref():
                name = value.path[0]
                if v.is_step(value):
                    frame, name = self._enter(frame, x.step_name(name)), ""
                names = frame.names
                yield from (_Lead(each, path, frame) for each in names.values.get(name, ()))
                for items in names.collections.get(name, ()):
                    yield _Lead(items, (ITEM, *path), frame)
                yield from (_Lead(each, (), frame) for each in names.deciders.get(name, ()))
            case v.Narrowed(inner):
                yield _Lead(inner, path, frame)
            case v.Is(inner):
                yield _Lead(inner, (RECORD,), frame)
            case v.Field(record, name):
                yield _Lead(record, (name, *path), frame)
            case v.RecordOf(_, fields) if path and path[0] in fields:
                yield _Lead(fields[path[0]], path[1:], frame)
            case v.ListOf(items):
                yield _Lead(v.Lit(len(items)), (), frame)
                yield from (_Lead(item, path[1:], frame) for item in items)
            case v.Call("first" | "last", [items]):
                yield from (_Lead(items, (), frame), _Lead(items, (ITEM, *path), frame))
            case v.Call("take", [items, count]):
                yield from (_Lead(items, path, frame), _Lead(count, (), frame))
            case v.Call("flatten", [lists]):
                yield from (_Lead(lists, (), frame), _Lead(lists, (ITEM, *path), frame))
            case v.BinOp("??", first, second):
                yield from (_Lead(first, path, frame), _Lead(second, path, frame))
            case v.IfRan(binds, first, second):
                yield from (_Lead(first, path, frame), _Lead(second, path, frame))
                for bind in binds:
                    yield from (_Lead(d, (), frame) for d in frame.names.deciders.get(bind, ()))
            case _ if isinstance(value, v.Lit | v.Not | v.BinOp | v.Computed):
                yield from (_Lead(operand, (), frame) for operand in v.operands(value))
            case _:
                assert_never(value)


def _source(ref: v.Ref, frame: _Frame) -> tuple[Key, t.Type] | None:
    """The value from outside that a name stands for, unless the workflow works it out."""
    program, step = frame.names.program, x.step_name(ref.path[0])
    if ref.path[0] == v.INPUTS and not frame.called_from:
        return Key(v.INPUTS, (ref.path[1],)), program.inputs[ref.path[1]].type
    if v.is_step(ref) and step not in frame.names.calls:
        return Key(f"{v.STEP}{frame.calls}{step}"), program.steps[step].output
    return None


def omissions(program: x.Program) -> list[Choices]:
    """Leaving inputs out: those that may be, and then all."""
    optional = [name for name, given in program.inputs.items() if not given.required]
    return [
        {Key(v.INPUTS, (name, OMITTED)): True for name in names}
        for names in (optional, program.inputs)
        if names
    ]


def _parts(key: Key, type_: t.Type, path: tuple[str, ...], depth: int = 2) -> dict[Key, t.Type]:
    """The part of a value at `path` with its own parts, and each place on the way that is null."""

    def inner(name: str) -> Key:
        return Key(key.origin, (*key.path, name))

    found: dict[Key, t.Type] = {}
    kind = non_null(type_)
    members = {}
    if isinstance(kind, t.Record):
        members = {each.name: each.type for each in kind.fields}
    elif isinstance(kind, t.ListOf):
        members = {ITEM: kind.item}
    if isinstance(kind, t.Union):
        found[inner(RECORD)] = t.Labels(tuple(record.name for record in kind.records))
        for record in kind.records if path or depth else ():
            found |= _parts(inner(record.name), record, path, depth - (not path))
    elif not path and not isinstance(kind, t.Record):
        found[key] = kind
    if isinstance(type_, t.Nullable):
        found[inner(IS_NULL)] = t.Scalar.BOOL
    if path and path[0] in members:
        found |= _parts(inner(path[0]), members[path[0]], path[1:])
    elif not path and depth:
        for name in islice(members, 8):
            found |= _parts(inner(name), members[name], (), depth - 1)
    return found


def _tries(key: Key, type_: t.Type, literals: list[Any], limits: list[int]) -> Iterator[Choices]:
    texts = [each for each in literals if isinstance(each, str)]
    numbers = [each for each in literals if type(each) in (int, float)]
    near = [int(number) + step for number in numbers for step in (0, 1, -1)]
    values: list[object]
    match type_:
        case t.Labels(labels):
            values = [*(text for text in texts if text in labels), *labels[:8]]
        case t.ListOf():
            lengths = [*near, 0, 1, 3, *(limit + 1 for limit in limits)]
            values = [length for length in lengths if 0 <= length <= _MAX_LENGTH]
        case t.Scalar.STRING:
            values = [*texts, *("x" * size for size in near if 0 < size <= _MAX_LENGTH), "", _MISS]
        case t.Scalar.INT:
            values = [*near, 0, 1, -1, 1_000_000]
        case t.Scalar.FLOAT:
            values = [*map(float, [*numbers, *near, 0, 1, -1, 1_000_000])]
        case t.Scalar() | t.Nullable() | t.Record() | t.Union():
            values = [False, True]
        case _:
            assert_never(type_)
    # A part exists only if nothing on the way to it is null.
    depth = len(key.path) + (-1 if key.path[-1:] == (IS_NULL,) else 1)
    present = {Key(key.origin, (*key.path[:end], IS_NULL)): False for end in range(depth)}
    return ({**present, key: value} for value in dict.fromkeys(values))
