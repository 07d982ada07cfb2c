"""Checks one whole workflow, once those that it imports have been."""

from collections.abc import Sequence
from typing import assert_never

from runtime_support.limits import MAX_NESTING

from ..source import quote
from ..source.diagnostics import Fix, in_source_order
from ..syntax import nodes as n
from ..syntax.remarks import Remarks
from .bounds import check_literal
from .declarations import Declarations, Report
from .facts import Facts
from .index import Definition
from .relations import UNKNOWN, may_be_null
from .reporter import Reporter
from .statements import StatementChecker
from .types import Record, Scalar, Type


def check_workflow(program: n.Program, imports: Sequence[Report], remarks: Remarks) -> Report:
    """Checks a workflow once, or twice if narrower lists might mend its errors.

    After `if x != null`, the list `[x]` could have nullable items or not. The first check keeps
    them nullable. If that gives errors, a second narrows them, and the one with fewer errors wins.
    """
    wide, could_narrow = _check(program, imports, remarks, narrows_items=False)
    if not (could_narrow and _errors(wide)):
        return wide
    return min(_check(program, imports, remarks, narrows_items=True)[0], wide, key=_errors)


def _errors(report: Report) -> int:
    return sum(found.is_error for found in report.diagnostics)


def _check(
    program: n.Program, imports: Sequence[Report], remarks: Remarks, narrows_items: bool
) -> tuple[Report, bool]:
    report = Reporter(program.source, remarks)
    declared = Declarations(program, imports, report)
    about_declarations, names_declared = len(report.diagnostics), len(declared.index.entries)
    hints: dict[int, Type] = {}
    passes = 0
    while True:
        checker = _WorkflowChecker(program, declared, hints)
        checker.narrows_items = narrows_items
        output = checker.run()
        narrow = checker.variables.widen()
        passes += 1
        if narrow is None:
            break
        if passes > MAX_NESTING:
            message = f"the type of {quote(narrow.text)} depends on too many other variables"
            report.error(narrow.span, message, "bind it to the same type in every arm")
            break
        del report.diagnostics[about_declarations:]
        del declared.index.entries[names_declared:]

    checker.variables.add_to(declared.index, program.name)
    workflow = Definition(program.span, output)
    if program.has_thread:
        declared.index.define("workflow", n.Name(program.name, span=program.anchor), workflow)
    inputs: dict[str, Type] = dict.fromkeys(checker.inputs_read, Scalar.STRING)
    facts = Facts(
        records=tuple(
            t for t in declared.types.values() if isinstance(t, Record) and t is not UNKNOWN
        ),
        aliases=tuple(t for t in declared.types.values() if not isinstance(t, Record)),
        tools=declared.tools,
        inputs=declared.inputs or inputs,
        input_docs={one.name.text: one.input_doc for one in program.inputs or () if one.input_doc},
        input_bounds=declared.input_bounds,
        steps={name: step.type for name, step in checker.steps.items()},
        output=output,
        imports={name: imported.facts for name, imported in declared.imports.items()},
        node_types=checker.types,
        unnarrowed=checker.unnarrowed,
        required_inputs=dict.fromkeys(checker.required_inputs()).keys(),
        models=declared.models.visible(),
    )
    sound = [found for found in report.diagnostics if found.is_error or not report.incomplete]
    found = [*remarks.diagnostics, *remarks.without_echoes(dict.fromkeys(sound))]
    outcome = Report(facts, tuple(in_source_order(found)), declared, remarks)
    return outcome, checker.could_narrow_items


class _WorkflowChecker(StatementChecker):
    def run(self) -> Type:
        """Gives the type of the workflow's output."""
        self._defaults()
        self.block(self.program.steps, None)
        output = self._emit(self.program.emit)
        self.finished = self.state.merge(self.finished)
        for name, value in self.declared.context.items():
            if name not in self.context_read:
                message = f"the context value {quote(name)} is never read"
                hint = f"read it as `context.{name[:60]}`, or remove it"
                fix = Fix(f"Remove {quote(name)}", value.span, "")
                self.report.warning(value.name.span, message, hint, fix=fix)
        return output

    def _defaults(self) -> None:
        types = self.declared.inputs or {}
        for member in self.program.inputs or ():
            default, name = member.default, member.name.text
            if default and _is_literal(default):
                self.infer(default)
                if self.require(default, types[name], f"the default of {quote(name)}"):
                    check_literal(default, name, self.declared.input_bounds.get(name), self.report)
            elif default and not self.report.unsure(""):
                hint = "write a string, a number, `true`, `false`, `null` or a list of those"
                self.report.error(default.span, "a default must be a literal", hint)

    def _emit(self, emit: n.Emit) -> Type:
        match emit:
            case n.EmitValue(value):
                self.infer_kept(value)
                return self.unify([*self.results, value], "the values of `return` and `emit`")
            case n.EmitLlm(model, prompt):
                self.declared.models.use(model, self.report.part(emit, "model"))
                self.infer_text(prompt)
            case n.EmitText(value):
                self.infer_text(value)
            case _:
                assert_never(emit)
        hint = 'the workflow emits text: return `"" + value`, or end with `emit value`'
        for value in self.results:
            self.require(value, Scalar.STRING, "the value of `return`", hint)
        return Scalar.STRING

    def required_inputs(self) -> tuple[str, ...]:
        types = self.declared.inputs
        if types is None:
            read = (self.finished or self.state).read
            return tuple(name for name, bit in self.inputs_read.items() if read >> bit & 1)
        names = (member.name.text for member in self.program.inputs or () if not member.default)
        return tuple(name for name in names if not may_be_null(types[name]))


def _is_literal(node: n.Expr) -> bool:
    if isinstance(node, n.ListExpr):
        return all(map(_is_literal, node.items))
    return isinstance(node, n.Constant)
