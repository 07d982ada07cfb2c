"""The function of each step, and the lines that call one or end the flow."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any, Self, assert_never

import runtime_support as rt
from runtime_support import EMIT

from ..check import types as t
from ..execir import nodes as x
from ..execir import values as v
from . import views
from .expressions import Expressions
from .literals import literal
from .scope import Scope
from .views import Line, Statement, Suite

_METHODS = {rt.Ask: "question", rt.EmitLLM: "emit_llm"}
"""The method of `ctx` that performs a step, where that is not named after the step's kind."""
_ADAPTING = (x.ATTACH, x.HISTORY, x.ONE_OF)
"""The arguments that go to a method of the step, and not to its call."""
_WIDEST_CALL = 84


@dataclass
class Functions:
    """The functions of a module, as they are written."""

    steps: dict[str, views.Function] = field(default_factory=dict)
    others: list[views.Function] = field(default_factory=list)
    always_run: set[Hashable] | None = None
    """The steps that have run at every exit of the flow."""


class StepWriter:
    """The part of writing a function that has no control flow."""

    def __init__(self, scope: Scope, functions: Functions) -> None:
        self.scope = scope
        self.names = scope.names
        self.functions = functions
        self.expressions = Expressions(scope)

    def callee(self, *, is_step: bool = False) -> Self:
        return type(self)(Scope(self.names, self.scope, is_step=is_step), self.functions)

    def function(self, name: str, returns: str, body: list[Statement]) -> views.Function:
        parameters = [f"{name}: {hint}" for name, (hint, _) in self.scope.parameters.items()]
        return views.Function(name, parameters, returns, self.scope.finish(body))

    def arguments(self) -> list[str]:
        return [argument for _, argument in self.scope.parameters.values() if argument]

    def step(self, node: x.Invoke) -> list[str]:
        """Write the step's function. Gives its name, and its arguments after `ctx`."""
        name = x.step_name(node.bind)
        writer = self.callee(is_step=True)
        body = writer.step_body(node, name)
        if writer.scope.fallible:
            body = [Suite(f"with ctx.in_step({self.names.steps[name]})", body)]
        returns = self.names.annotation(self.names.program.steps[name].output)
        self.functions.steps[name] = writer.function(self.names.functions[name], returns, body)
        return [self.names.functions[name], *writer.arguments()]

    def step_body(self, node: x.Invoke, name: str) -> list[Statement]:
        names, prompt = self.names, self.expressions.prompt
        body: list[Statement] = []
        suffix = ""
        match node:
            case x.Approve():
                arguments = [prompt(node.args["question"])]
                if default := node.args.get(x.DEFAULT):
                    wanted = names.program.steps[name].output
                    suffix = f".with_default({self.expressions.of(default, wanted)})"
            case x.InvokeModel():
                own, checks = x.split_checks(node.args)
                (_, text), *others = (p for p in own.items() if p[0] not in _ADAPTING)
                arguments = [prompt(text), *(f"{key}={prompt(each)}" for key, each in others)]
                if isinstance(files := node.args.get(x.ATTACH), v.ListOf):
                    suffix = f".attach({', '.join(map(self.expressions.of, files.items))})"
                if history := node.args.get(x.HISTORY):
                    suffix += f".with_history({self.expressions.of(history, t.MESSAGES)})"
                for tool, given in checks.items():
                    suffix += f".checking({literal(tool)}, {self.mapping(given, {})})"
                for tool, rule in node.approve_if.items():
                    function = names.local(f"{tool}_needs_approval", x.APPROVE_IF)
                    body.append(self.condition(function, rule))
                    suffix += f".approve_if({literal(tool)}, {function})"
                if labels := node.args.get(x.ONE_OF):
                    suffix += f".one_of({self.expressions.of(labels)})"
                    self.scope.fallible = True
            case x.InvokeTool():
                arguments = [self.mapping(node.args, {})]
            case x.InvokeWorkflow():
                arguments = [self.scope.temporary("arguments")]
                called = names.workflows[node.workflow]
                types = {key: given.type for key, given in called.inputs.items()}
                annotation = f"{names.sibling(node.workflow)}.Inputs"
                body.append(Line(self.mapping(node.args, types), arguments[0], annotation))
            case _:
                assert_never(node)
        return [*body, self.perform(name, *arguments, suffix=suffix)]

    def condition(self, name: str, rule: x.ApproveIf) -> Suite:
        """A function of a tool's arguments. It finds other values in the step's function."""
        inner = self.callee(is_step=True)
        hints = [
            f"{inner.scope.assign(parameter, type_, '').target}: {self.names.annotation(type_)}"
            for parameter, type_ in rule.parameters.items()
        ]
        test = Line(f"return {inner.expressions.of(rule.cond)}")
        return Suite(f"def {name}({', '.join(hints)}) -> bool", [test])

    def perform(self, step: str, *given: str, suffix: str = "") -> Line:
        """The call that performs a step. A long one has an argument on each line."""
        of: Any = self.names.program.steps[step].definition.of
        opening = f"return await ctx.{_METHODS.get(of, of.kind)}"
        arguments = (self.names.steps[step] + suffix, *given)
        if len(code := f"{opening}({', '.join(arguments)})") <= _WIDEST_CALL:
            return Line(code)
        listed = "".join(f"{argument},\n" for argument in arguments)
        return Line(f"{opening}(\n{indent(listed, '    ')})")

    def mapping(self, args: Mapping[str, v.Value], types: Mapping[str, t.Type]) -> str:
        items = (
            f"{literal(k)}: {self.expressions.of(item, types.get(k))}" for k, item in args.items()
        )
        return f"{{{', '.join(items)}}}"

    def awaited(self, node: x.Invoke) -> Line:
        line = Line(f"await {as_call(self.step(node))}")
        self.scope.keep_output(node.bind, line)
        return line

    def exit(self, node: x.Exit) -> Line:
        functions, expressions = self.functions, self.expressions
        ran = self.scope.assigned.keys()
        functions.always_run = (
            {*ran} if functions.always_run is None else functions.always_run & ran
        )
        match node:
            case x.Return(value):
                return Line(f"return {expressions.of(value, self.names.program.output)}")
            case x.EmitModel(prompt):
                return self.perform(EMIT, expressions.prompt(prompt))
            case x.EmitText(terms):
                parts = [f"ctx.term({literal(src)}, {expressions.of(item)})" for src, item in terms]
                return Line(f"return ctx.emit_text({', '.join(parts)}{',' * (len(parts) > 1)})")
        assert_never(node)


def as_call(call: list[str]) -> str:
    return f"{call[0]}({', '.join(['ctx', *call[1:]])})"
