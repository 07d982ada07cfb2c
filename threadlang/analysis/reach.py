"""Which steps a run can reach, when approvals may be granted and when all are refused.

A step is reached without a granted approval exactly if some run reaches it in which every approval
so far was refused. So the analysis follows what each name may hold in such runs, and takes a branch
only if its condition may have that value. In doubt a name may hold anything: a step may be reported
that no run reaches, but never the reverse.

What a value may be is a set of five bits. A state packs those of all the names into one integer,
so that merging two paths is one `|`. The state None is that of a place which nothing reaches.
"""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import assert_never

from runtime_support import EMIT

from ..check import facts_of
from ..check.relations import may_be_null
from ..check.types import Scalar
from ..execir import values as v
from ..execir.lower_values import ValueLowerer
from ..syntax import nodes as n
from ..syntax.jumps import successors
from ..syntax.walk import statements_in

TRUE, FALSE, NULL, OTHER, SKIPPED = 1, 2, 4, 8, 16
BOOL = TRUE | FALSE
ANY = BOOL | NULL | OTHER
_WIDTH, _MASK = 5, ANY | SKIPPED

# Past these the analysis assumes anything, which keeps it linear.
_ROUNDS_PER_LOOP = 32
_CONTEXTS_PER_WORKFLOW = 8

State = int | None
Arguments = frozenset[tuple[str, int]]


def reached(program: n.Program, *, granting: bool) -> set[tuple[str, str]]:
    """The workflow and name of each step that may run, with `EMIT` for an emit block."""
    analysis = _Analysis(BOOL if granting else FALSE)
    analysis.output(program, frozenset())
    return analysis.steps


class _Analysis:
    def __init__(self, answers: int) -> None:
        self.answers = answers
        self.steps: set[tuple[str, str]] = set()
        self._outputs: dict[str, dict[Arguments, int]] = {}

    def output(self, program: n.Program, arguments: Arguments) -> int:
        known = self._outputs.setdefault(program.name, {})
        if arguments not in known and len(known) >= _CONTEXTS_PER_WORKFLOW:
            arguments = frozenset()
        if arguments not in known:
            known[arguments] = _Walk(self, program, dict(arguments)).output()
        return known[arguments]


class _Walk:
    """One workflow, given what its inputs may be."""

    def __init__(self, analysis: _Analysis, program: n.Program, inputs: Mapping[str, int]) -> None:
        self._analysis = analysis
        self._program = program
        self._inputs = inputs
        self._imports = {each.program.name: each.program for each in program.imports}
        self._lowerer = ValueLowerer(facts_of(program))
        self._slots: dict[str, int] = {}
        self._loops: dict[int, tuple[int, int]] = {}
        """For each loop, the state at its head and how often that has grown."""
        self._returned = 0
        self._try_id = 0
        self._failing: dict[int, State] = {}
        """For each `try`, the states in which something starts that may fail. They are kept,
        since a loop that learns nothing new is not walked again."""

    def output(self) -> int:
        start = 0
        for step in statements_in(self._program.steps):
            if isinstance(step, n.Step):
                start = self._bind(start, v.STEP + step.name.text, SKIPPED)
        end, emit = self._block(self._program.steps, start), self._program.emit
        if end is None:
            return self._returned
        self._analysis.steps.add((self._program.name, EMIT))
        match emit:
            case n.EmitValue(value):
                return self._returned | self._expr(value, end)
            case n.EmitText() | n.EmitLlm():
                return self._returned | OTHER
        assert_never(emit)

    def _block(self, block: n.Block, state: State) -> State:
        arrivals = {0: state}
        for index, targets in enumerate(successors(block)):
            if (before := arrivals.pop(index, None)) is not None:
                after = self._statement(block[index], before)
                for target in targets:
                    arrivals[target] = _merge(arrivals.get(target), after)
        return arrivals.get(len(block))

    def _statement(self, statement: n.Statement, state: int) -> State:
        if isinstance(statement, n.Step):
            self._analysis.steps.add((self._program.name, statement.name.text))
            return self._bind(state, v.STEP + statement.name.text, self._step(statement, state))
        match statement:
            case n.Return(value):
                self._returned |= self._expr(value, state)
                return None
            case n.If(clauses, otherwise):
                after = None
                for clause in clauses:
                    condition = self._expr(clause.condition, state)
                    if condition & TRUE:
                        after = _merge(after, self._block(clause.body, state))
                    if not condition & FALSE:
                        return after
                return _merge(after, self._block(otherwise, state))
            case n.For() | n.While():
                return self._loop(statement, state)
            case n.Let(name, value):
                if isinstance(value, n.For):
                    return self._bind(self._loop(value, state), name.text, OTHER)
                return self._bind(state, name.text, self._expr(value, state))
            case n.Try():
                return self._try(statement, state)
            case n.Parallel(members):
                # No member is a `return`, so each leaves a state.
                return reduce(lambda now, each: self._statement(each, now) or now, members, state)
        assert_never(statement)

    def _step(self, step: n.Step, state: int) -> int:
        """What the step may give."""
        match step:
            case n.ApproveStep():
                self._evaluate(state, step.question)
                return self._analysis.answers
            case n.AskStep():
                self._evaluate(state, step.question, step.default)
                return ANY
            case n.LlmStep() | n.AgentStep() | n.RouteStep() | n.ToolStep():
                self._may_fail(state)
                return ANY
            case n.CallStep():
                self._may_fail(state)
                given = {each.name.text: self._expr(each.value, state) for each in step.arguments}
                telling = frozenset(item for item in given.items() if item[1] not in (ANY, OTHER))
                return self._analysis.output(self._imports[step.workflow.text], telling) or ANY
        assert_never(step)

    def _try(self, node: n.Try, state: int) -> State:
        outer, self._try_id = self._try_id, id(node)
        passed = self._block(node.body, state)
        self._try_id = outer
        if (failing := self._failing.get(id(node))) is None:
            return passed
        failing |= state  # What a failed branch of parallel work had done is not kept.
        if node.problem:
            failing = self._bind(failing, node.problem.text, OTHER)
        return _merge(passed, self._block(node.handler, failing))

    def _loop(self, loop: n.For | n.While, state: int) -> int:
        """Any number of passes may run, and a `while` may stop at its limit whatever it tests."""
        if isinstance(loop, n.For):
            self._evaluate(state, loop.items)
        head, rounds = self._loops.get(id(loop), (0, 0))
        while not rounds or head | state != head:
            rounds += 1
            head = head | state if rounds < _ROUNDS_PER_LOOP else -1
            if isinstance(loop, n.For):
                state = self._pass(loop, head) or head
            elif self._expr(loop.condition, head) & TRUE:
                state = self._block(loop.body, head) or head
        self._loops[id(loop)] = head, rounds
        return head

    def _pass(self, loop: n.For, state: int) -> State:
        counted = self._bind(state, loop.counter.text, OTHER) if loop.counter else state
        end = self._block(loop.body, self._bind(counted, loop.variable.text, ANY))
        if end is not None and loop.yields:
            self._evaluate(end, loop.yields.condition, loop.yields.value)
        return end

    def _may_fail(self, state: int) -> None:
        self._failing[self._try_id] = _merge(self._failing.get(self._try_id), state)

    def _shift(self, name: str) -> int:
        return self._slots.setdefault(name, len(self._slots) * _WIDTH)

    def _bind(self, state: int, name: str, value: int) -> int:
        shift = self._shift(name)
        return state & ~(_MASK << shift) | (value or ANY) << shift

    def _read(self, state: int, name: str) -> int:
        return state >> self._shift(name) & _MASK

    def _expr(self, expr: n.Expr, state: int) -> int:
        value = self._lowerer.value(expr)
        # A record whose fields break their bounds fails in a way that a `catch` takes.
        if any(isinstance(each, v.RecordOf) and each.has_bounds for each in v.walk_values(value)):
            self._may_fail(state)
        return self._value(value, state)

    def _evaluate(self, state: int, *expressions: n.Expr | None) -> None:
        """For expressions whose values decide nothing here, but which may fail."""
        for expr in filter(None, expressions):
            self._expr(expr, state)

    def _value(self, value: v.Value, state: int) -> int:
        if isinstance(value, v.Computed):
            # NOTHING is also the type of a value that lowering gave none.
            in_doubt = value.type in (Scalar.BOOL, Scalar.NOTHING) or may_be_null(value.type)
            return ANY if in_doubt else OTHER
        match value:
            case v.Lit(True):
                return TRUE
            case v.Lit(False):
                return FALSE
            case v.Lit(constant):
                return NULL if constant is None else OTHER
            case v.Ref([v.INPUTS, name]):
                return self._inputs.get(name, ANY)
            case v.Ref([name]):
                return self._read(state, name) & ANY or ANY
            case v.Not(inner):
                return _negated(self._value(inner, state))
            case v.BinOp(op, left, right):
                return _operation(op, self._value(left, state), self._value(right, state))
            case v.IfRan(binds, inner, otherwise):
                steps = [self._read(state, name) for name in binds]
                present = self._value(inner, state) if SKIPPED not in steps else 0
                absent = self._value(otherwise, state) if reduce(or_, steps) & SKIPPED else 0
                return present | absent
            case v.Field() | v.Ref():
                return ANY
        assert_never(value)


def _merge(one: State, other: State) -> State:
    return other if one is None else one if other is None else one | other


def _negated(value: int) -> int:
    return (TRUE if value & ~TRUE else 0) | (FALSE if value & TRUE else 0)


def _operation(op: v.Operator, left: int, right: int) -> int:
    match op:
        case "&&":
            return left & FALSE | (right if left & TRUE else 0)
        case "||":
            return left & TRUE | (right if left & FALSE else 0)
        case "??":
            return left & ~NULL | (right if left & NULL else 0)
        case "==":
            certain = left == right and left in (TRUE, FALSE, NULL)
            return (TRUE if left & right else 0) | (0 if certain else FALSE)
        case "!=":
            return _negated(_operation("==", left, right))
        case "<" | "<=" | ">" | ">=":
            return BOOL
    assert_never(op)
