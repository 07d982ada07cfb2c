"""Resolves the names that an expression reads: context values, inputs, steps and variables."""

from collections.abc import Collection
from typing import NamedTuple

from ..source import Span, quote
from ..source.diagnostics import Fix, change_to
from ..syntax import nodes as n
from ..syntax.caret import CARET
from ..syntax.names import VALUE_WORDS
from ..syntax.walk import statements_in
from .declarations import Declarations
from .facts import ToolSignature
from .flow import Binding, State, Variables
from .index import Definition, Kind
from .narrowing import Narrowing, path_of
from .paths import Home
from .relations import UNKNOWN, describe, nullable
from .types import MESSAGES, Nullable, Scalar, Type

_MAX_PATHS_SHOWN = 100
"""Finding a path takes time in proportion to the block, so later warnings go without."""


class KnownStep(NamedTuple):
    number: int
    name: n.Name
    type: Type
    is_text: bool
    """Whether `steps.name.output?` gives `""`, and not null, if the step did not run."""
    home: Home
    asks_model: bool
    labels: Collection[str]
    """Those that it chooses among, even where its type is `string`."""


class Scope:
    def __init__(self, program: n.Program, declared: Declarations, hints: dict[int, Type]) -> None:
        self.program = program
        self.declared = declared
        self.report = declared.report
        self.index = declared.index
        self.state = State()
        self.variables = Variables(hints, declared.unions)
        self.narrowing = Narrowing()
        self.steps: dict[str, KnownStep] = {}
        """Those checked so far."""
        self.all_steps = {
            step.name.text: step.name
            for step in statements_in(program.steps)
            if isinstance(step, n.Step)
        }
        for name in self.report.remarks.step_names.values():
            if name.text not in self.all_steps:  # An editor shows it despite its syntax error.
                self.index.define("step", name, Definition(name.span, UNKNOWN), program.name)
        self.hidden = 0
        """The steps that belong to parallel work that this point cannot see."""
        self.unconditional = 0
        """The steps that no `if` or loop can have skipped, though a jump may have."""
        self.newest_read = -1
        self.inputs_read: dict[str, int] = {}
        self.context_read: set[str] = set()
        self.certain = True
        """Whether this part of an expression is evaluated whenever its statement is."""
        self.excused = False
        """Whether a `??` catches the read of a step that did not run."""
        self.approving: ToolSignature | None = None
        """The tool whose `approve if` this is. Its parameters hide variables."""

    def _index_read(self, kind: Kind, node: n.ContextRef | n.InputRef | n.StepRef) -> None:
        self.index.use(kind, node.name, self.report.part(node, "name"), self.program.name)

    def read_context(self, node: n.ContextRef) -> Type:
        known = self.declared.context
        self.context_read.add(node.name)
        if node.name in known:
            self._index_read("context", node)
            return Scalar.STRING
        self.context_read.add(self.report.speller.closest(node.name, known) or "")
        hint = 'define it in `context { name = "text" }`'
        self.report.unknown(node.span, "context value", node.name, known, hint)
        return UNKNOWN

    def read_input(self, node: n.InputRef) -> Type:
        known = self.declared.inputs
        if node.name in (self.inputs_read if known is None else known):
            self._index_read("input", node)
        if known is not None:
            if node.name not in known:
                hint = "declare it in `inputs { name: string }`"
                self.report.unknown(node.span, "input", node.name, known, hint)
            return known.get(node.name, UNKNOWN)
        if node.name not in self.inputs_read:
            self.report.name(node.name, node.span)
            self.inputs_read[node.name] = len(self.inputs_read)
            name = n.Name(node.name, span=self.report.part(node, "name"))
            self.index.define(
                "input", name, Definition(node.span, Scalar.STRING), self.program.name
            )
        bit = 1 << self.inputs_read[node.name]
        if self.certain and not self.state.read & bit:
            self.state = self.state._replace(read=self.state.read | bit)
        return UNKNOWN if self.report.unsure("inputs") else Scalar.STRING

    def read_step(self, node: n.StepRef) -> Type:
        step = self.steps.get(node.name)
        if node.name in self.report.remarks.step_names:
            self._index_read("step", node)
        if step is None or self.hidden >> step.number & 1:
            self._out_of_scope(node)
            return UNKNOWN
        self.newest_read = max(self.newest_read, step.number)
        if not self.state.ran >> step.number & 1:
            if self.excused:
                self.certain = False
            elif not (node.optional or self._seen_to_have_run(node)) and self.state.live:
                self._may_be_skipped(node, step)
        if not node.messages:
            if not node.optional:
                return step.type
            return Scalar.STRING if step.is_text else nullable(step.type)
        if not step.asks_model:
            message = f"step {quote(node.name)} asks no model itself, so it has no `messages`"
            hint = "read `.output`; a called workflow can return its own step's messages"
            self.report.error(node.span, message, hint)
            return UNKNOWN
        return Nullable(MESSAGES) if node.optional else MESSAGES

    def _seen_to_have_run(self, node: n.StepRef) -> bool:
        return self.narrowing.excludes(self.state.facts, path_of(node), None)

    def assume(self, condition: n.Expr, truth: bool) -> None:
        """Goes on along the path where a checked condition is true, or false."""
        if facts := self.narrowing.outcomes(condition)[not truth]:
            self.state = self.state._replace(facts=self.state.facts | facts)

    def forget(self, names: list[str]) -> None:
        if self.state.facts:
            self.state = self.state._replace(facts=self.narrowing.without(self.state.facts, names))

    def _offer_scope(self) -> None:
        visible = {k: step for k, step in self.steps.items() if not self.hidden >> step.number & 1}
        self.index.offered["step"] = {name: step.type for name, step in visible.items()}
        self.index.offered["variable"] = {
            name: found.joined
            for name in self.variables.latest
            if isinstance(found := self.variable(name), Binding)
        } | {each.name: each.type for each in (self.approving.parameters if self.approving else ())}

    def _out_of_scope(self, node: n.StepRef) -> None:
        if node.name == CARET:
            self._offer_scope()
        name = quote(node.name)
        if node.name in self.steps:
            self.report.misplaced(
                node.span,
                f"step {name} runs in parallel work that cannot be seen from here",
                "`yield` its output from its `parallel for`, or read it after its `parallel { }`",
            )
        elif node.name in self.all_steps:
            self.report.error(
                node.span,
                f"step {name} is read before it has run",
                "read only earlier steps; a variable can carry a value to a loop's next pass",
                f"it is declared {self.report.place(self.all_steps[node.name].span)}",
            )
        else:
            hint = "read a step that is declared earlier"
            self.report.unknown(node.span, "step", node.name, self.all_steps, hint)

    def _may_be_skipped(self, node: n.StepRef, step: KnownStep) -> None:
        read = f"steps.{node.name[:60]}.{'messages' if node.messages else 'output'}"
        empty = '`""`' if step.is_text and not node.messages else "null"
        hint = f"write `{read}?` to get {empty} then, or `{read} ?? fallback`"
        message = f"step {quote(node.name)} may not have run"
        fix = Fix(f"Write `{read}?`", Span(node.span.end, node.span.end), "?")
        if self.unconditional >> step.number & 1:
            paths, index = step.home
            is_early = len(self.report.diagnostics) < _MAX_PATHS_SHOWN
            path = paths.path_around(index) if is_early else None
            notes = [f"path: {path}"] if path else []
            self.report.warning(
                node.span, f"{message}, and then this read fails", hint, *notes, fix=fix
            )
        elif not self.report.incomplete:
            place = self.report.place(step.name.span)
            note = f"it is {place}, in an `if`, loop or `try` that may skip it"
            self.report.error(node.span, message, hint, note, fix=fix)

    def read_variable(self, node: n.Variable) -> Type:
        name, latest = node.name, self.variables.latest.get(node.name)
        if tool := self.approving:
            for parameter in tool.parameters:
                if parameter.name == name:
                    self.index.use("parameter", name, node.span, tool.name)
                    return parameter.type
        if latest is None:
            if name == CARET:
                self._offer_scope()
            if not self.report.remarks.misnested:
                self._unknown_variable(node)
            return UNKNOWN
        found = self.variable(name)
        (found if isinstance(found, Binding) else latest).uses.append(node.span)
        if isinstance(found, Binding):
            return found.joined
        if not self.state.live:
            return latest.root().joined
        if self.report.incomplete:
            return UNKNOWN
        if found:
            self.report.error(
                node.span,
                f"{quote(name)} has different types on the paths that lead here",
                "bind it to the same type on each, or use two names",
                *(f"it is {describe(b.joined)} {self.report.place(b.name.span)}" for b in found),
            )
        elif self.variables.reaches(name, self.state):
            self.report.error(
                node.span,
                f"{quote(name)} may be unbound here",
                "bind it with `let` before the `if`, loop, `try` or jump, or in every arm",
                f"it is bound {self.report.place(latest.name.span)}, which some path skips",
            )
        else:
            self.report.error(
                node.span,
                f"{quote(name)} is not bound here",
                "bind it on this path too; only what is yielded comes out of a `parallel for`",
                f"it is bound {self.report.place(latest.name.span)}, in another arm or branch",
            )
        return UNKNOWN

    def variable(self, name: str) -> Binding | tuple[Binding, Binding] | None:
        """None unless every path binds `name`; a pair if they disagree about its type."""
        if not self.variables.is_bound(name, self.state.bound):
            return None
        found, self.state = self.variables.resolve(name, self.state)
        return found

    def _unknown_variable(self, node: n.Variable) -> None:
        name = node.name
        meant = None
        if name in self.steps:
            meant = f"steps.{name}.output"
        elif name in self.declared.context:
            meant = f"context.{name}"
            self.context_read.add(name)
        elif name in (self.declared.inputs or self.inputs_read):
            meant = f"inputs.{name}"
        elif name in ("None", "nil"):
            meant = "null"
        else:
            speller = self.report.speller
            words = sorted(VALUE_WORDS - {"len"})
            meant = speller.closest(name, self.variables.latest) or speller.closest(name, words)
        hint = "bind it with `let` first; an input is `inputs.name`, and text goes in double quotes"
        if self.approving and (names := [each.name for each in self.approving.parameters]):
            meant = self.report.speller.closest(name, names) or meant
            hint = f"the tool's parameters are {', '.join(map(quote, names[:20]))}"
        if not self.report.unsure(name):
            hint = f"did you mean {quote(meant)}?" if meant else hint
            fix = change_to(meant, node.span) if meant else None
            self.report.error(node.span, f"unknown variable {quote(name)}", hint, fix=fix)
