"""Checks a step, and works out the type of its output."""

from collections.abc import Sequence
from typing import assert_never

from runtime_support import unusable_labels
from runtime_support.limits import MAX_AGENT_ITERS, MAX_REGEX_CHARS, MAX_RETRIES

from ..source import quote
from ..syntax import nodes as n
from .contracts import pattern_fault
from .expressions import ExpressionChecker, Parameters
from .facts import ToolSignature
from .index import Definition
from .models import check_settings
from .paths import Home
from .relations import (
    UNKNOWN,
    assignable,
    describe,
    is_void,
    may_be_null,
    non_null,
    nullable,
    spell,
)
from .scope import KnownStep
from .types import (
    FILE,
    MESSAGE,
    MESSAGES,
    Labels,
    ListOf,
    Nullable,
    Record,
    Scalar,
    Type,
    holds_file,
)


class StepChecker(ExpressionChecker):
    def step(self, step: n.Step, home: Home) -> None:
        name = step.name
        self.report.name(name.text, name.span)
        if name.text == n.END:
            hint = "rename it: `end` is the jump target that leaves a block"
            self.report.error(name.span, "a step cannot be named `end`", hint)
        type_ = self._output(step)
        if self.report.unsure(name.text):
            type_ = UNKNOWN
        self.index.define("step", name, Definition(step.span, type_), self.program.name)
        if name.text in self.steps:
            self.report.duplicate(name, self.steps[name.text].name, "step")
            self.report.incomplete = True
            return
        asks_model = isinstance(step, n.ModelStep)
        chosen = isinstance(step, n.RouteStep) or (
            isinstance(step, n.ModelStep) and not step.returns
        )
        is_text = type_ is Scalar.STRING or (chosen and type_ is not UNKNOWN)
        bit = 1 << len(self.steps)
        labels = type_.values if isinstance(type_, Labels) else ()
        if isinstance(step, n.RouteStep):
            labels = tuple(arm.label.text for arm in step.arms)
        self.steps[name.text] = KnownStep(
            len(self.steps), name, type_, is_text, home, asks_model, labels
        )
        self.state = self.state.having_run(bit)
        self.unconditional |= bit

    def _output(self, step: n.Step) -> Type:
        match step:
            case n.LlmStep() | n.AgentStep() | n.RouteStep():
                return self._model_step(step)
            case n.ApproveStep():
                self.infer_text(step.question)
                return Scalar.BOOL
            case n.AskStep():
                self.infer_text(step.question)
                type_ = self._returns(step.returns, "an answer")
                if step.default:
                    found = self.infer(step.default)
                    is_text = step.returns or non_null(found) is Scalar.STRING
                    hint = "" if is_text else "say what type the answer has, with `returns`"
                    wanted = nullable(type_) if may_be_null(found) else type_
                    self.require(step.default, wanted, "the default", hint)
                return type_
            case n.ToolStep():
                tool = self._tool(step.tool)
                takes = self.parameters(tool.parameters, "parameter", tool.name) if tool else None
                self.arguments(step.tool, step.arguments, takes)
                return tool.returns if tool else UNKNOWN
            case n.CallStep():
                return self._call(step)
            case _:
                assert_never(step)

    def _tool(self, name: n.Name) -> ToolSignature | None:
        if tool := self.declared.tools.get(name.text):
            self.index.use("tool", name.text, name.span)
        else:
            hint = "declare it above the thread: `tool name(parameter: string) -> string`"
            self.report.unknown(name.span, "tool", name.text, self.declared.tools, hint)
        return tool

    def _model_step(self, step: n.ModelStep) -> Type:
        self.declared.models.use(step.model, self.report.part(step, "model"))
        check_settings(step.settings, self.report)
        if step.system:
            self.infer_text(step.system)
        self.infer_text(step.prompt)
        if step.history:
            self._history(step.history)
        for value in step.attach:
            self._attached(value)
        if isinstance(step, n.RouteStep):
            return self._route(step)
        self.report.bounded(step, "retries", step.retries, 0, MAX_RETRIES)
        type_ = self._returns(step.returns, "a reply")
        if isinstance(step, n.AgentStep):
            self._agent(step)
        return self._contract(step, type_) if step.expect else type_

    def _agent(self, step: n.AgentStep) -> None:
        self.report.bounded(step, "max_iters", step.max_iters, 1, MAX_AGENT_ITERS)
        self.report.distinct(step.tools, "tool")
        for name in step.tools:
            self.report.tool_name(name)
            if name.text not in self.declared.all_tools:
                # An agent's tool need not be declared, and then this is all that defines it.
                self.index.define("tool", name, Definition(name.span, UNKNOWN))
                continue
            self.index.use("tool", name.text, name.span)
            _, tool = self.declared.all_tools[name.text]
            if any(map(holds_file, [tool.returns, *(each.type for each in tool.parameters)])):
                message = f"an agent cannot call {quote(name.text)}, which takes or returns a file"
                hint = "call it in a `tool` step, and `attach` the file"
                self.report.error(name.span, message, hint)
        self._approvals(step)

    def _returns(self, written: n.TypeNode | None, what: str) -> Type:
        """The type of what a model or a person gives."""
        if written is None:
            return Scalar.STRING
        if holds_file(type_ := self.declared.type(written)):
            hint = "return text or a record without one; only an input or a tool gives a file"
            self.report.error(written.span, f"{what} cannot hold a file", hint)
        return type_

    def _attached(self, value: n.Expr) -> None:
        inner = non_null(found := self.infer(value))
        item = non_null(inner.item) if isinstance(inner, ListOf) else inner
        if item is FILE or is_void(item):
            return
        hint = (
            "give the input the type `file`, as in `inputs { scan: file }`; text goes in the prompt"
        )
        if isinstance(value, n.Constant):
            hint = (
                "a source cannot name a path: add `inputs { scan: file }` and `attach inputs.scan`"
            )
        elif holds_file(found):
            hint = "attach the field that is the file, or a list of files"
        message = f"`attach` takes a file or a list of files, but this is {describe(found)}"
        self.report.error(value.span, message, hint)

    def _history(self, value: n.Expr) -> None:
        found = non_null(self.infer(value))
        item = found.item if isinstance(found, ListOf) else None
        if isinstance(item, Record) and item.name == MESSAGE.name and item != MESSAGE:
            message = "`history` takes the built-in `Message`, but this is your own record"
            self.report.error(value.span, message, "remove or rename your `type Message`")
            return
        hint = "give an input of type `[Message]`, or an earlier step's `steps.name.messages`"
        self.require(value, Nullable(MESSAGES), "`history`", hint)

    def _approvals(self, step: n.AgentStep) -> None:
        unclaimed = {name.text for name in step.tools}
        is_distinct = len(unclaimed) == len(step.tools)
        for approval in step.approve:
            name = approval.tool
            if is_distinct and name.text not in unclaimed:  # Only Workflow IR can say this.
                message = f"{quote(name.text)} is not a tool of this agent, or is approved twice"
                self.report.error(name.span, message, "list it once here, and once in `tools`")
            unclaimed.discard(name.text)
            if approval.condition is None:
                continue
            if tool := self.declared.tools.get(name.text):
                before, certain = self.state, self.certain
                self.forget([parameter.name for parameter in tool.parameters])
                self.approving, self.certain = tool, False
                self.condition(approval.condition)
                self.state, self.approving, self.certain = before, None, certain
            else:
                message = f"`approve if` needs a declared tool, and {quote(name.text)} is not one"
                hint = "declare its parameters: `tool name(amount: float) -> string writes`"
                self.report.error(name.span, message, hint)

    def _route(self, step: n.RouteStep) -> Type:
        if not step.arms and not self.report.unsure(step.name.text):
            hint = 'add `on "label" -> step`'
            self.report.misplaced(step.anchor, "this route has no arms", hint)
            self.report.incomplete = True
            return UNKNOWN
        labels = self._choices(
            [arm.label for arm in step.arms], "label", [arm.means for arm in step.arms]
        )
        return Scalar.STRING if step.otherwise else labels

    def _contract(self, step: n.LlmStep | n.AgentStep, type_: Type) -> Type:
        report = self.report
        seen = set()
        for rule in step.expect:
            match rule:
                case n.OneOf(values, means):
                    word, labels = "one_of", self._choices(values, "value", means)
                    type_ = type_ if step.returns else labels
                case n.OneOfList(given):
                    word = "one_of"
                    self._given_labels(given)
                case n.MaxChars(limit):
                    word = "max_chars"
                    if limit < 1:
                        hint = "raise or remove it"
                        report.error(rule.span, "`max_chars` must be at least 1", hint)
                case n.Matches():
                    word = "matches"
                    self._pattern(rule)
                case n.NonEmpty():
                    word = "nonempty"
                case n.Check():
                    continue
                case _:
                    assert_never(rule)
            if word in seen and word != "matches":
                report.error(rule.span, f"this contract has a second `{word}`", "keep only one")
            elif step.returns:
                message = f"`{word}` is for text, and cannot go with `returns`"
                hint = "remove one of them; a `check` tool can test a typed reply"
                report.error(rule.anchor, message, hint)
            seen.add(word)
        checks = [rule for rule in step.expect if isinstance(rule, n.Check)]
        report.distinct((check.tool for check in checks), "check")
        for check in checks:
            self._check_tool(check, UNKNOWN if report.unsure(step.name.text) else type_)
        return type_

    def _choices(self, labels: Sequence[n.Name], what: str, means: Sequence[str]) -> Labels:
        """The type of a step's choice. Its meanings are for that step's prompt alone."""
        return Labels(self.declared.labels(labels, what, fold=True, means=means).values)

    def _given_labels(self, given: n.Expr) -> None:
        if isinstance(given, n.Variable) and given.name in self.declared.types:
            hint = f"write `returns {given.name[:60]}` in place of the rule"
            self.report.error(given.span, "`one_of` takes values, and this is a type", hint)
            return
        hint = 'write `one_of "a", "b"`, or give a `[string]`'
        if isinstance(non_null(self.infer(given)), ListOf):
            hint = ""
        self.require(given, ListOf(Scalar.STRING), "the list for `one_of`", hint)
        if isinstance(given, n.ListExpr):
            texts = [item.value for item in given.items if isinstance(item, n.Constant)]
            if len(texts) == len(given.items) and (fault := unusable_labels([*map(str, texts)])):
                self.report.error(given.span, f"this list {fault}", "give distinct labels")

    def _pattern(self, rule: n.Matches) -> None:
        if fault := pattern_fault(rule.pattern):
            hint = f"write a pattern for Python's `re`, of at most {MAX_REGEX_CHARS} characters"
            self.report.error(rule.anchor, f"this regular expression is not valid: {fault}", hint)

    def _check_tool(self, check: n.Check, output: Type) -> None:
        name = check.tool
        tool = self._tool(name)
        takes = None
        if tool:
            others = self.parameters(tool.parameters[1:], "parameter", tool.name, "check")
            takes = others._replace(owner=(tool.name,))
            for argument in check.arguments:
                if tool.parameters and argument.name.text == tool.parameters[0].name:
                    message = f"the first parameter of {quote(name.text)} gets the step's output"
                    self.report.error(argument.name.span, message, "name only the others here")
                    takes = None
        self.arguments(name, check.arguments, takes, 1)
        if tool is None:
            return
        if not tool.parameters:
            fault = "it has no parameter for the output"
        elif not assignable(output, tool.parameters[0].type):
            fault = f"it takes {describe(tool.parameters[0].type)}"
        elif tool.returns not in (Scalar.STRING, UNKNOWN):
            fault = f"it returns {describe(tool.returns)}"
        else:
            return
        declaration = f"`tool {name.text[:60]}(value: {spell(output, short=True)}) -> string`"
        hint = f'declare {declaration}, returning "" or what is wrong'
        self.report.error(name.span, f"{quote(name.text)} cannot check this reply: {fault}", hint)

    def _call(self, step: n.CallStep) -> Type:
        name = step.workflow
        if callee := self.declared.callees.get(name.text):
            self.index.use("workflow", name.text, name.span)
        elif not self.declared.partial_imports:
            hint = 'import its file, as in `import "other.thread"`, and use its thread\'s name'
            self.report.unknown(name.span, "workflow", name.text, self.declared.callees, hint)
        if callee is None or callee.incomplete:
            self.arguments(name, step.arguments, None)
            return UNKNOWN
        takes = Parameters("input", (name.text,), callee.facts.inputs, callee.facts.required_inputs)
        self.arguments(name, step.arguments, takes)
        return callee.facts.output
