"""Follows control through a workflow, checking each statement in the state that reaches it."""

from typing import assert_never

from runtime_support.limits import MAX_LOOP_LIMIT, MAX_NESTING

from ..source import Span, quote
from ..source.diagnostics import too_deep
from ..syntax import nodes as n
from ..syntax.caret import CARET
from ..syntax.jumps import successors, targets
from ..syntax.names import RESERVED
from .declarations import Declarations
from .flow import Binding, State
from .narrowing import cases, names_bound_in
from .paths import BlockPaths, Home
from .relations import UNKNOWN, assignable, describe, innermost, is_void, join, list_of, non_null
from .steps import StepChecker
from .types import PROBLEM, ListOf, Scalar, Type, Union

_UNDECIDED = (Scalar.NOTHING, ListOf(Scalar.NOTHING))
"""What `null` and `[]` say of a variable that starts as one. Its next value says the rest."""


class StatementChecker(StepChecker):
    def __init__(self, program: n.Program, declared: Declarations, hints: dict[int, Type]) -> None:
        super().__init__(program, declared, hints)
        self.results: list[n.Expr] = []
        """The value of every `return`."""
        self.finished: State | None = None
        """What holds wherever the workflow has ended so far."""
        self._depth = -1
        self._failing: State | None = None
        """What holds at every step so far whose failure the nearest `try` would catch."""
        self._outer: int | None = None
        """In parallel work, the variables that were bound before it."""
        self._shared: list[n.Name] = []
        """The names bound so far, apart from those private to a `parallel for`."""

    def block(self, block: n.Block, parent: Home | None) -> None:
        if not self._enter(parent):
            return
        paths = BlockPaths(block, successors(block), parent)
        self._jumps(block)
        arriving: dict[int, State] = {0: self.state}
        was_live, newest_read = self.state.live, self.newest_read
        last_reached = 0
        for index, statement in enumerate(block):
            paths.position = index
            paths.steps_before.append(len(self.steps))
            self.state = (
                arriving.pop(index) if index in arriving else self.state._replace(live=False)
            )
            if self.state.live:
                last_reached = index
            elif was_live:
                self._unreachable(statement, block[last_reached])
            self.newest_read = -1
            self._statement(statement, (paths, index))
            paths.newest_read.append(self.newest_read)
            newest_read = max(newest_read, self.newest_read)
            for following in paths.successors[index]:
                arriving[following] = self.state.merge(arriving.get(following))
            if not self.state.live:
                paths.successors[index] = []
        paths.position = len(block)
        self.state = arriving.get(len(block), self.state)
        self.newest_read = newest_read
        self._depth -= 1
        paths.warn_of_fallthrough(self.report)

    def _enter(self, parent: Home | None) -> bool:
        if parent and self._depth >= MAX_NESTING:
            self.report.error(parent[0].block[parent[1]].anchor, *too_deep("blocks"))
            self.report.incomplete = True
            return False
        self._depth += 1
        return True

    def _jumps(self, block: n.Block) -> None:
        later = {n.END: None}
        for statement in reversed(block):
            for target in targets(statement):
                if target.text in self.report.remarks.step_names:
                    self.index.use("step", target.text, target.span, self.program.name)
                if target.text not in later:
                    self._bad_jump(target, later)
            if isinstance(statement, n.Step):
                later[statement.name.text] = None

    def _bad_jump(self, target: n.Name, later: dict[str, None]) -> None:
        self.report.incomplete = True
        if target.text == CARET:
            self.index.offered["step"] = dict.fromkeys(reversed(later))
        hint = "jump to a later step of the same block, or to `end`"
        if target.text in self.all_steps and not self.report.remarks.unsure:
            self.report.misplaced(
                target.span,
                f"cannot jump to {quote(target.text)}, which is not a later step of this block",
                f"{hint}; to repeat steps, use `while`",
                f"it is declared {self.report.place(self.all_steps[target.text].span)}",
            )
        elif target.text not in self.all_steps and not self.report.remarks.misnested:
            self.report.unknown(target.span, "step", target.text, later, hint)

    def _unreachable(self, statement: n.Statement, before: n.Statement) -> None:
        what = f"step {quote(statement.name.text)}" if isinstance(statement, n.Step) else "this"
        if isinstance(before, n.Step) and targets(before):
            cause = f"step {quote(before.name.text)} jumps past it, and nothing jumps to it"
        else:
            cause = f"control never gets past what is {self.report.place(before.anchor)}"
        hint = "remove it, or add a jump that leads to it"
        self.report.warning(statement.anchor, f"{what} is unreachable", hint, cause)

    def _statement(self, statement: n.Statement, home: Home) -> None:
        match statement:
            case _ if isinstance(statement, n.Step):
                self.step(statement, home)
                if not isinstance(statement, n.PersonStep):
                    self._failing = self.state.merge(self._failing)
            case n.Let():
                self._let(statement, home)
            case n.If():
                self._if(statement, home)
            case n.For():
                self._for(statement, home)
                if statement.yields and not self.report.remarks.unsure:
                    hint = "collect the values with `let name = for ...`, or remove the `yield`"
                    self.report.error(statement.yields.anchor, "nothing takes this `yield`", hint)
            case n.While():
                self.report.bounded(statement, "limit", statement.limit, 1, MAX_LOOP_LIMIT)
                self._forget_within(statement.body)
                self.condition(statement.condition)
                before, unconditional = self.state, self.unconditional
                self.assume(statement.condition, True)  # Its limit may end it while this holds.
                self.block(statement.body, home)
                self.state, self.unconditional = before.merge(self.state), unconditional
            case n.Parallel():
                self._parallel(statement, home)
            case n.Try():
                self._try(statement, home)
            case n.Return():
                self._return(statement)
            case _:
                assert_never(statement)

    def _forget_within(self, block: n.Block) -> None:
        """A loop's next pass sees what the last one bound."""
        if self.state.facts:
            self.forget(names_bound_in(block))

    def _let(self, node: n.Let, home: Home) -> None:
        name, value = node.name, node.value
        if not isinstance(value, n.For):
            type_, old = self._bind(name, node.span, self.infer_kept(value))
            excluded = cases(type_) - cases(self.narrowest(value))
            hint = self._rebinding_hint(old, value)
            if self.require(value, type_, quote(name.text), hint) and excluded:
                facts = self.state.facts | self.narrowing.excluding((name.text,), excluded)
                self.state = self.state._replace(facts=facts)
            return
        item = self._for(value, home)
        found = self.types[id(value)] = self.declared.shallow(list_of(item), value.anchor)
        type_, _ = self._bind(name, node.span, found)
        wanted = non_null(type_)
        if value.yields is None:
            if not self.report.remarks.unsure:
                hint = "end its body with `yield value`, or remove the `let`"
                self.report.error(value.anchor, "this loop yields nothing to bind", hint)
        elif isinstance(wanted, ListOf):
            self.require(value.yields.value, wanted.item, f"an item of {quote(name.text)}")
            self.types[id(value)] = wanted
        else:
            self._same_type(name, found, type_)

    def _rebinding_hint(self, old: Binding | None, value: n.Expr) -> str:
        if old is None or assignable(self.types[id(value)], old.joined):
            return ""
        keeps = f"a variable keeps the type that it got {self.report.place(old.name.span)}"
        if isinstance(value, n.Operation) and value.operator == "+":
            return "`+` only joins text: write `sum([a, b])` or `flatten([list, [item]])`"
        if old.joined is Scalar.INT and self.types[id(value)] is Scalar.FLOAT:
            return f"{keeps}: start it as a float, such as `0.0`"
        return f"{keeps}: use another name, or a value of that type"

    def _same_type(self, name: n.Name, found: Type, kept: Type) -> None:
        if not assignable(found, kept):
            message = f"{quote(name.text)} is {describe(kept)}, and cannot take {describe(found)}"
            self.report.error(name.span, message, "a variable keeps its type: use another name")

    def _bind(self, name: n.Name, extent: Span, type_: Type) -> tuple[Type, Binding | None]:
        """The variable's type, which the value has yet to be checked against, and its origin."""
        self.report.name(name.text, name.span)
        if name.text in RESERVED:
            message = f"`{name.text}` is a keyword, and cannot name a variable"
            self.report.error(name.span, message, f"call it `{name.text}_`, say")
        if self._outer and self.variables.is_bound(name.text, self._outer):
            message = f"parallel work cannot rebind {quote(name.text)}, which is bound outside it"
            self.report.misplaced(
                name.span, message, "use a new name, and `yield` or read it after"
            )
            return UNKNOWN, None
        self._shared.append(name)
        self.forget([name.text])
        old = self.variable(name.text)
        if isinstance(old, Binding):
            wider = join(old.joined, type_, self.declared.unions) or old.joined
            inner = innermost(wider)
            is_wider_union = isinstance(inner, Union) and inner != innermost(old.joined)
            if is_wider_union or (non_null(old.joined) in _UNDECIDED and type_ is not UNKNOWN):
                old.joined = wider
            type_ = old.joined
            old.uses.append(name.span)
        else:
            old = None
            type_, self.state = self.variables.bind(name, extent, type_, self.state)
        self.types[id(name)] = type_
        return type_, old

    def _if(self, node: n.If, home: Home) -> None:
        before = self.unconditional
        after: State | None = None
        unconditional = -1
        arms = [
            *((clause.condition, clause.body) for clause in node.clauses),
            (None, node.otherwise),
        ]
        for condition, body in arms:
            if condition:
                self.condition(condition)
            untaken = self.state
            if condition:
                self.assume(condition, True)
            self.block(body, home)
            after = self.state.merge(after)
            if self.state.live:
                unconditional &= self.unconditional
            self.state, self.unconditional = untaken, before
            if condition:
                self.assume(condition, False)
        self.state = after or self.state
        self.unconditional = before if unconditional == -1 else unconditional

    def _try(self, node: n.Try, home: Home) -> None:
        """The `catch` is an arm that starts from any of the steps, before that step has run."""
        before, unconditional, outer = self.state, self.unconditional, self._failing
        self._depth += 1  # Python limits nested blocks, and a `try` takes two of them.
        self._failing = None
        self.block(node.body, home)
        failing, self._failing = self._failing, outer
        if failing is None:
            message = "no step in this `try` can fail, so its `catch` never runs"
            hint = "a `catch` takes a failed model call, contract or tool: move such a step inside"
            self.report.warning(node.anchor, message, hint)
        passed, unconditional_if_passed = self.state, self.unconditional
        self.state = before.merge(failing)._replace(read=(failing or before).read)
        self.unconditional = unconditional
        if name := node.problem:
            self._same_type(name, PROBLEM, self._bind(name, node.span, PROBLEM)[0])
        self.block(node.handler, home)
        self._depth -= 1
        if passed.live:
            self.unconditional = unconditional if self.state.live else unconditional_if_passed
        self.state = passed.merge(self.state)

    def _for(self, node: n.For, home: Home) -> Type:
        """Gives the type of what the loop yields."""
        self.report.bounded(node, "limit", node.limit, 1, MAX_LOOP_LIMIT)
        item = self._item_type(node.items)
        self._forget_within((node,))
        before, unconditional, outer = self.state, self.unconditional, self._outer
        first_step, first_name = len(self.steps), len(self._shared)
        if node.parallel:
            self._outer = before.bound
        self.report.distinct(filter(None, [node.counter, node.variable]), "variable")
        for name, type_ in ((node.counter, Scalar.INT), (node.variable, item)):
            if name:
                self._same_type(name, type_, self._bind(name, node.span, type_)[0])
        self.block(node.body, home)
        yielded: Type = UNKNOWN
        if node.yields:
            if node.yields.condition:
                self.condition(node.yields.condition)
                self.assume(node.yields.condition, True)
            yielded = self.infer_item(node.yields.value)
        if node.parallel:
            self.hidden |= self._steps_since(first_step)
            del self._shared[first_name:]
        self.state = before if node.parallel else before.merge(self.state)
        self.unconditional, self._outer = unconditional, outer
        return yielded

    def _item_type(self, items: n.Expr) -> Type:
        type_ = self.infer(items)
        if isinstance(inner := non_null(type_), ListOf):
            return inner.item
        if is_void(type_):
            return type_
        hint = "declare a list, as in `inputs { files: [string] }` or `returns [string]`"
        self.report.error(items.span, f"`for` takes a list, but this is {describe(type_)}", hint)
        return UNKNOWN

    def _steps_since(self, first: int) -> int:
        return (1 << len(self.steps)) - (1 << first)

    def _parallel(self, node: n.Parallel, home: Home) -> None:
        if not self._enter(home):
            return
        before = after = self.state
        outer, self._outer = self._outer, before.bound
        siblings = 0
        results: dict[str, n.Name] = {}
        bound: dict[str, n.Name] = {}
        for member in node.members:
            for target in targets(member):
                if target.text != n.END:
                    message = "a member of `parallel { }` can jump only to `end`"
                    self.report.misplaced(target.span, message, "jump from a step after the block")
            first_step, first_name = len(self.steps), len(self._shared)
            self.state = before
            self._statement(member, home)
            own = self._steps_since(first_step) & ~self.hidden
            siblings |= own
            self.hidden |= own
            names = {name.text: name for name in self._shared[first_name:]}
            result = member.name.text if isinstance(member, n.Let) else None
            for text, name in names.items():
                # What a member's own loop binds is unreadable after it, so that may repeat.
                if first := (bound if text == result else results).get(text):
                    self.report.duplicate(name, first, "variable in `parallel { }`:")
            bound |= names
            if result in names:
                results[result] = names[result]
            state = self.state
            replaced = before.bindings & ~state.bindings
            after = State(
                before.live,
                after.ran | state.ran,
                after.bound | state.bound,
                after.bindings & ~replaced | state.bindings & ~before.bindings,
                after.read | state.read,
                before.facts,
            )
        self.hidden &= ~siblings
        self.state, self._outer = after, outer
        self._depth -= 1

    def _return(self, node: n.Return) -> None:
        self.infer_kept(node.value)
        if self._outer is not None:
            hint = "`yield` the value, and `return` after the parallel work"
            self.report.misplaced(node.span, "`return` cannot leave parallel work", hint)
            return
        self.results.append(node.value)
        self.finished = self.state.merge(self.finished)
        self.state = self.state._replace(live=False)
