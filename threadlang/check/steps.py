"""Checks a step, and works out the type of its output."""

from runtime_support.limits import MAX_AGENT_ITERS, MAX_REGEX_CHARS, MAX_RETRIES

from ..source import quote
from ..syntax import nodes as n
from ..syntax.settings import MODEL_SETTINGS
from .contracts import pattern_fault
from .expressions import ExpressionChecker, Parameters
from .paths import BlockPaths
from .relations import UNKNOWN, assignable, describe, nullable
from .scope import KnownStep
from .types import Labels, Scalar, Type

_RULE_WORDS = {
    n.OneOf: "one_of",
    n.Matches: "matches",
    n.MaxChars: "max_chars",
    n.NonEmpty: "nonempty",
    n.Check: "check",
}


class StepChecker(ExpressionChecker):
    def step(self, step: n.Step, home: tuple[BlockPaths, int]) -> None:
        name = step.name
        self.report.name(name.text, name.span)
        if name.text == n.END:
            hint = "rename it: `end` is the jump target that leaves a block"
            self.report.error(name.span, "a step cannot be named `end`", hint)
        type_ = self._output(step)
        if self.report.unsure(name.text):
            type_ = UNKNOWN
        if name.text in self.steps:
            self.report.duplicate(name, self.steps[name.text].name, "step")
            self.report.incomplete = True
            return
        chosen = isinstance(step, n.RouteStep) or isinstance(step, n.LlmStep) and not step.returns
        is_text = type_ is Scalar.STRING or (chosen and type_ is not UNKNOWN)
        optional = Scalar.STRING if is_text else nullable(type_)
        bit = 1 << len(self.steps)
        self.steps[name.text] = KnownStep(len(self.steps), name, type_, optional, home)
        self.state = self.state._replace(ran=self.state.ran | bit)
        self.unconditional |= bit

    def _output(self, step: n.Step) -> Type:
        match step:
            case n.ApproveStep():
                self.infer(step.question)
                return Scalar.BOOL
            case n.ToolStep():
                tool = self.declared.tool(step.tool)
                takes = self.parameters(tool.parameters) if tool else None
                self.arguments(step.tool, step.arguments, takes, "parameter")
                return tool.returns if tool else UNKNOWN
            case n.CallStep():
                return self._call(step)
        self.report.text(step.model, step.span)
        for setting in step.settings:
            if isinstance(setting.value, str):
                self.report.text(setting.value, setting.span)
            elif bounds := MODEL_SETTINGS[setting.name].bounds:
                self.report.bounded(setting, setting.name, setting.value, *bounds)
        if step.system:
            self.infer(step.system)
        self.infer(step.prompt)
        if isinstance(step, n.RouteStep):
            return self._route(step)
        self.report.bounded(step, "retries", step.retries, 0, MAX_RETRIES)
        type_ = self.declared.type(step.returns) if step.returns else Scalar.STRING
        if isinstance(step, n.LlmStep):
            return self._contract(step, type_)
        self.report.bounded(step, "max_iters", step.max_iters, 1, MAX_AGENT_ITERS)
        self.report.distinct(step.tools, "tool")
        for name in step.tools:
            self.report.name(name.text, name.span)
        return type_

    def _route(self, step: n.RouteStep) -> Type:
        if not step.arms and not self.report.unsure(step.name.text):
            self.report.error(step.span, "this route has no arms", 'add `on "label" -> step`')
            self.report.incomplete = True
            return UNKNOWN
        labels = self.report.labels([arm.label for arm in step.arms], "label", fold=True)
        return Scalar.STRING if step.otherwise else Labels(labels)

    def _contract(self, step: n.LlmStep, type_: Type) -> Type:
        report = self.report
        seen = set()
        for rule in step.expect:
            word = _RULE_WORDS[type(rule)]
            if word in seen and not isinstance(rule, n.Matches | n.Check):
                report.error(rule.span, f"this contract has a second `{word}`", "keep only one")
            elif step.returns and not isinstance(rule, n.Check):
                hint = "remove one of them; a `check` tool can test a typed reply"
                report.error(rule.span, f"`{word}` is for text, and cannot go with `returns`", hint)
            seen.add(word)
            if isinstance(rule, n.OneOf):
                labels = Labels(report.labels(rule.values, "value", fold=True))
                type_ = type_ if step.returns else labels
            elif isinstance(rule, n.MaxChars) and rule.limit < 1:
                report.error(rule.span, "`max_chars` must be at least 1", "raise or remove it")
            elif isinstance(rule, n.Matches) and (fault := pattern_fault(rule.pattern)):
                hint = f"write a pattern for Python's `re`, of at most {MAX_REGEX_CHARS} characters"
                report.error(rule.span, f"this regular expression is not valid: {fault}", hint)
        checks = [rule.tool for rule in step.expect if isinstance(rule, n.Check)]
        report.distinct(checks, "check")
        for name in checks:
            self._check_tool(name, UNKNOWN if report.unsure(step.name.text) else type_)
        return type_

    def _check_tool(self, name: n.Name, output: Type) -> None:
        tool = self.declared.tool(name)
        if tool is None:
            return
        if len(tool.parameters) != 1:
            fault = f"it takes {len(tool.parameters)} parameters, not one"
        elif not assignable(output, tool.parameters[0].type):
            fault = f"it takes {describe(tool.parameters[0].type)}"
        elif tool.returns not in (Scalar.STRING, UNKNOWN):
            fault = f"it returns {describe(tool.returns)}"
        else:
            return
        declaration = f"`tool {name.text[:60]}(value: {describe(output)[1:-1]}) -> string`"
        hint = f'declare {declaration}, returning "" or what is wrong'
        self.report.error(name.span, f"{quote(name.text)} cannot check this reply: {fault}", hint)

    def _call(self, step: n.CallStep) -> Type:
        name, known = step.workflow, self.declared.imports
        callee = known.get(name.text)
        if callee is None and not self.declared.partial_imports:
            fix = 'import its file, as in `import "other.thread"`, and use its thread\'s name'
            self.report.unknown(name.span, "workflow", name.text, known, fix)
        if callee is None or callee.incomplete:
            self.arguments(name, step.arguments, None, "input")
            return UNKNOWN
        takes = Parameters(callee.facts.inputs, callee.required_inputs)
        self.arguments(name, step.arguments, takes, "input")
        return callee.facts.output
