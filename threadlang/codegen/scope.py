"""The variables of one generated function.

A step, or a piece of parallel work, is a function of its own. Whatever it reads from the function
that calls it becomes a parameter.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Hashable

from ..check.types import Scalar, Type
from ..execir import values as v
from ..execir.nodes import step_name
from .literals import literal
from .names import Names
from .narrowing import Knowledge, Known, Sure
from .views import Line, Match, Statement

CAUGHT = "<caught>"
"""The name under which a `catch` reads its failure."""


class Scope:
    def __init__(self, names: Names, caller: Scope | None = None, *, is_step: bool = False) -> None:
        self.names = names
        self.caller = caller
        self.is_step = is_step
        self.parameters: dict[str, tuple[str, str]] = {}
        """By name, the annotation and what the caller passes."""
        self.assigned: dict[Hashable, str] = {}
        """The code for each step output and variable that Python can see to be set by now."""
        self.known: Knowledge = {}
        self.narrowed: Knowledge = {}
        """What mypy may know from assignments, for the rest of the function."""
        self.sure = Sure()
        self.fallible = False
        """Whether evaluating an expression here can fail the run."""
        self.loops = self.tries = 0
        """How many of each are around this point."""
        self._read: Counter[str] = Counter()
        self._results: list[tuple[str, Line]] = []
        self._first_assignments: dict[str, Line] = {}
        self._text_steps: dict[str, str] = {}
        self._opening: dict[str, Line] = {}
        self._temporaries = 0

    @property
    def all_known(self) -> Known:
        return ChainMap(self.narrowed, self.known)

    def temporary(self, name: str) -> str:
        self._temporaries += 1
        return self.names.local(name, ("temporary", self._temporaries))

    # Writing

    def keep_output(self, bind: str, line: Line, *, pending: bool = False) -> None:
        """Give `line`, which runs a step or starts it, a target if anything reads the output."""
        name = step_name(bind)
        line.target = self.names.local(f"{name}_{'call' if pending else 'output'}", bind)
        self.assigned[bind] = code = f"{line.target}.result" if pending else line.target
        self._results.append((code, line))
        if not (pending or self.loops) and self.names.program.steps[name].output is Scalar.STRING:
            self._text_steps[bind] = code

    def assign(self, bind: str, type_: Type, code: str, *, annotate: bool = True) -> Line:
        name = self.assigned[bind, type_] = self.names.variable(bind, type_)
        line = Line(code, name)
        self.sure = self.sure.without([name])
        if self._first_assignments.setdefault(name, line) is line and annotate:
            line.annotation = self.names.annotation(type_)
        return line

    def finish(self, body: list[Statement]) -> list[Statement]:
        for code, line in self._results:
            if code not in self._read:
                line.target = ""
        for name in self._opening.keys() & self._first_assignments.keys():
            self._first_assignments[name].annotation = ""
        self._inline_outputs(body)
        return [*self._opening.values(), *body]

    def _inline_outputs(self, body: list[Statement]) -> None:
        """Write `text = await draft()` where `draft_output` would only be copied, or returned."""
        outputs = {line.target for code, line in self._results if self._read[code] == 1}
        outputs -= self._opening.keys()
        blocks = [body]
        for block in blocks:
            kept: list[Statement] = []
            for each in block:
                last = kept[-1] if kept else None
                if not isinstance(each, Line):
                    blocks += [s.body for s in (each.cases if isinstance(each, Match) else [each])]
                elif (
                    isinstance(last, Line)
                    and each.code.removeprefix("return ") == last.target in outputs
                ):
                    each.code = each.code.removesuffix(last.target) + last.code
                    kept.pop()
                kept.append(each)
            block[:] = kept

    # Reading

    def need(self, *binds: str) -> None:
        self._read.update(self.assigned[bind] for bind in binds)

    def has_run(self, bind: str) -> bool:
        return bind in self.assigned or (self.caller is not None and self.caller.has_run(bind))

    def read(self, ref: v.Ref) -> str:
        bind = ref.path[0]
        if bind == v.INPUTS:
            return self._input(ref)
        if bind == CAUGHT:
            return f"{self.names.local('caught')}.problem"
        if bind.startswith(v.CONTEXT):
            return self.names.context[bind.removeprefix(v.CONTEXT)]
        if code := self.assigned.get(bind if v.is_step(ref) else (bind, ref.type)):
            self._read[code] += 1
            return code
        if v.is_step(ref):
            if self.caller and self.has_run(bind):
                name = self.names.local(f"{step_name(bind)}_output", bind)
                return self.parameter(name, ref.type, self.caller.read(ref))
            self.fallible = True
            return f"ctx.output({self.names.steps[step_name(bind)]})"
        name = self.names.variable(bind, ref.type)
        if self.caller and name not in self._first_assignments:
            return self.parameter(name, ref.type, self.caller.read(ref))
        self._opening[name] = Line("rt.unassigned()", name, self.names.annotation(ref.type))
        return name

    def text_or_empty(self, bind: str) -> str | None:
        """A variable that has a text step's output or else "", if one can serve."""
        if name := self._text_steps.get(bind):
            self._read[name] += 1
            self._opening[name] = Line('""', name)
            return name
        passed = self.caller and self.caller.text_or_empty(bind)
        return self.parameter(passed, Scalar.STRING, passed) if passed else None

    def _input(self, ref: v.Ref) -> str:
        program, name = self.names.program, ref.path[1]
        may_be_absent = program.defaults is None and not program.inputs[name].required
        if self.is_step and self.caller and not may_be_absent:
            return self.parameter(self.names.input(name), ref.type, self.caller.read(ref))
        self.fallible |= may_be_absent
        scope = self
        while scope.caller:
            scope.parameters["inputs"] = ("Inputs", "inputs")
            scope = scope.caller
        return f"inputs[{literal(name)}]"

    def parameter(self, name: str, type_: Type, argument: str) -> str:
        self.parameters[name] = (self.names.annotation(type_), argument)
        return name
