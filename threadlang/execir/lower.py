"""From a checked program to the execution IR."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import assert_never

import runtime_support as rt
from runtime_support import EMIT

from ..check import facts_of
from ..check.types import Scalar
from ..syntax import nodes as n
from ..syntax.jumps import successors
from ..syntax.walk import nodes_in
from ..workflow_ir import fingerprint_of
from . import nodes as x
from .attached import file_keywords
from .lower_steps import checks_of, conditions_of, definition_of, models_in_order, tools_named
from .lower_values import ValueLowerer, constant, terms
from .overlap import overlapped
from .sharing import with_sharing
from .structure import Vertex, structure
from .values import STEP, ListOf, Lit, Ref

NEXT = "<next_step>"
UNMATCHED = "<unmatched>"

# Python allows 100 levels of indentation, and each `elif` is a level of recursion in its compiler.
# Blocks nest 12 deep, so those further in get a smaller share of both.
_ROUTE_DEPTH = (6, 3, 2, 2, 1)
_CHAIN_LENGTH = (40, 40, 8)


def lower(program: n.Program) -> x.Program:
    return _lower(program, {})


def _lower(program: n.Program, done: dict[str, x.Program]) -> x.Program:
    if program.name not in done:
        imports: dict[str, x.Program] = {}
        for each in program.imports:
            imports |= _lower(each.program, done).closure()
        done[program.name] = with_sharing(_Lowerer(program).program(imports))
    return done[program.name]


class _Lowerer:
    def __init__(self, source: n.Program) -> None:
        self.source = source
        self.facts = facts_of(source)
        self.values = ValueLowerer(self.facts)
        self.steps: list[n.Step] = []
        self.movable: set[str] = set()
        self.tries: Counter[str] = Counter()
        reads = (
            each for each in nodes_in(source.steps, source.emit) if isinstance(each, n.StepRef)
        )
        self.conversing = {each.name for each in reads if each.messages}
        """The steps whose messages are read."""

    def program(self, imports: dict[str, x.Program]) -> x.Program:
        source, facts = self.source, self.facts
        body, continues = self.block(source.steps, 0)
        # Python cannot tell that guards cover every path, so only a plain exit may come last.
        if continues or not x.always_exits(body):
            body.append(self.emit(source.emit))
        certain = _certain_steps(body)
        steps = {}
        for step in self.steps:
            name = step.name.text
            definition = definition_of(step, facts, imports, name in certain)
            steps[name] = x.DefinedStep(definition, facts.steps[name])
        for name, keywords in file_keywords(source, facts, certain).items():
            steps[name] = steps[name].with_keywords(**keywords)
        for name in self.conversing & steps.keys():
            steps[name] = steps[name].with_keywords(keeps_messages=True)
        if isinstance(body[-1], x.EmitModel) and isinstance(source.emit, n.EmitLlm):
            emit = x.Construct(rt.EmitLLM, (), {"model": facts.models_of(source.emit)[0]})
            steps[EMIT] = x.DefinedStep(emit, Scalar.STRING)
        used = {tool for step in self.steps for tool in tools_named(step)}
        defaults = None
        if source.inputs is not None:
            defaults = {i.name.text: constant(i.default) for i in source.inputs if i.default}
        path = source.source and source.source.path
        return x.Program(
            source.name,
            [*facts.inputs],
            body,
            context={value.name.text: value.value for value in source.context},
            inputs={
                name: x.Input(
                    type_,
                    name in facts.required_inputs,
                    facts.input_docs.get(name, ""),
                    facts.input_bounds.get(name),
                )
                for name, type_ in facts.inputs.items()
            },
            defaults=defaults,
            steps=steps,
            output=facts.output,
            records=facts.records,
            aliases=facts.aliases,
            tools={name: tool for name, tool in facts.tools.items() if name in used},
            imports=imports,
            fingerprint=fingerprint_of(source),
            file_name=PurePath(path).name if path else None,
            models=models_in_order(facts),
            named_models=[*facts.models.values()],
            has_thread=source.has_thread,
        )

    def emit(self, emit: n.Emit) -> x.Node:
        values = self.values
        match emit:
            case n.EmitText(value):
                lowered = [(values.source_of(term), values.shown(term)) for term in terms(value)]
                return x.EmitText(lowered, pos=emit.span)
            case n.EmitLlm(_, prompt):
                return x.EmitModel(values.text(prompt), pos=emit.span)
            case n.EmitValue(value):
                return x.Return(values.value(value), pos=emit.span)
        assert_never(emit)

    def block(self, block: n.Block, depth: int) -> tuple[list[x.Node], bool]:
        """The nodes, and whether control can reach their end."""
        vertices = []
        for statement, targets in zip(block, successors(block), strict=True):
            nodes, continues = self.statement(statement, depth)
            name = statement.name.text if isinstance(statement, n.Step) else ""
            arms = statement.arms if isinstance(statement, n.RouteStep) else None
            labels = None if arms is None else [arm.label.text for arm in arms]
            vertices.append(Vertex(name, nodes, targets if continues else (), labels))
        nodes, continues = structure(vertices, f"{NEXT}{depth}", _share(_ROUTE_DEPTH, depth))
        return (self.overlap(nodes) if depth == 0 else nodes), continues

    def statement(self, statement: n.Statement, depth: int) -> tuple[list[x.Node], bool]:
        if isinstance(statement, n.Step):
            return [self.step(statement)], True
        pos = statement.span
        match statement:
            case n.Return(value):
                return [x.Return(self.values.value(value), pos=pos)], False
            case n.If(clauses, otherwise):
                return self.conditional(clauses, otherwise, depth)
            case n.For():
                return [self.loop(statement, depth)], True
            case n.Let(name, value):
                type_ = self.facts.type_of(name)
                if isinstance(value, n.For):
                    return [replace(self.loop(value, depth), bind=name.text, type=type_)], True
                return [x.Let(name.text, self.values.value(value), type=type_, pos=pos)], True
            case n.While(condition, limit, body):
                nodes, _ = self.block(body, depth + 1)
                return [x.While(self.values.value(condition), limit, nodes, pos=pos)], True
            case n.Try():
                return self.try_(statement, depth)
            case n.Parallel(members):
                return [x.Fork([self.member(m, depth) for m in members], pos=pos)], True
        assert_never(statement)

    def step(self, step: n.Step) -> x.Invoke:
        self.steps.append(step)
        name, values, pos = step.name.text, self.values, step.span
        bind = STEP + name
        match step:
            case n.ToolStep():
                return x.InvokeTool(bind, step.tool.text, values.arguments(step.arguments), pos=pos)
            case n.CallStep():
                arguments = values.arguments(step.arguments)
                return x.InvokeWorkflow(bind, step.workflow.text, arguments, pos=pos)
            case n.ApproveStep() | n.AskStep():
                asked = {"question": values.text(step.question)}
                if isinstance(step, n.AskStep) and step.default:
                    asked[x.DEFAULT] = values.value(step.default)
                return x.Approve(bind, asked, pos=pos)
            case n.LlmStep() | n.AgentStep() | n.RouteStep():
                if isinstance(step, n.LlmStep) and not (
                    tools_named(step) or name in self.conversing
                ):
                    self.movable.add(name)
                texts = {"prompt": step.prompt, "system": step.system}
                args = {key: values.text(text) for key, text in texts.items() if text}
                if step.history:
                    args[x.HISTORY] = values.value(step.history)
                if step.attach:
                    args[x.ATTACH] = ListOf([*map(values.value, step.attach)], pos=pos)
                for rule in step.expect if isinstance(step, n.LlmStep | n.AgentStep) else ():
                    if isinstance(rule, n.OneOfList):
                        args[x.ONE_OF] = values.value(rule.values)
                for check in checks_of(step):
                    for parameter, value in values.arguments(check.arguments).items():
                        args[x.check_key(check.tool.text, parameter)] = value
                return x.InvokeModel(bind, name, args, conditions_of(step, values), pos=pos)
        assert_never(step)

    def member(self, member: n.Step | n.Let, depth: int) -> x.ForkBranch:
        nodes, _ = self.statement(member, depth + 1)
        return x.ForkBranch(("" if isinstance(member, n.Let) else STEP) + member.name.text, nodes)

    def loop(self, loop: n.For, depth: int) -> x.Loop:
        body, continues = self.block(loop.body, depth + 1)
        if loop.yields and continues:
            kept: x.Node = x.Yield(self.values.value(loop.yields.value), pos=loop.yields.span)
            if loop.yields.condition:
                kept = x.Branch(self.values.value(loop.yields.condition), [kept], pos=kept.pos)
            body.append(kept)
        return x.Loop(
            loop.variable.text,
            self.values.value(loop.items),
            body,
            loop.parallel,
            loop.limit,
            var_type=self.facts.type_of(loop.variable),
            counter=loop.counter.text if loop.counter else "",
            counter_type=self.facts.type_of(loop.counter) if loop.counter else Scalar.INT,
            pos=loop.span,
        )

    def try_(self, node: n.Try, depth: int) -> tuple[list[x.Node], bool]:
        """It is named after its first step, so that an edit elsewhere leaves its name alone."""
        first_step = len(self.steps)
        body, passes = self.block(node.body, depth + 2)
        name = "".join(step.name.text for step in self.steps[first_step : first_step + 1])
        self.tries[name] += 1
        name += f" {self.tries[name]}" * (self.tries[name] > 1)
        handler, goes_on = self.block(node.handler, depth + 2)
        bind = node.problem.text if node.problem else ""
        type_ = self.facts.type_of(node.problem) if node.problem else Scalar.NOTHING
        return [x.Try(name, body, bind, handler, type_, pos=node.span)], passes or goes_on

    def conditional(
        self, clauses: Sequence[n.Clause], otherwise: n.Block, depth: int
    ) -> tuple[list[x.Node], bool]:
        """An `if` chain. A long one is cut into pieces, each run if the last matched nothing."""
        bodies = [self.block(clause.body, depth + 1) for clause in clauses]
        last, continues = self.block(otherwise, depth + 1)
        flag = Ref((f"{UNMATCHED}{depth}",), type=Scalar.BOOL)

        def set_flag(value: bool) -> x.Node:
            return x.Let(flag.path[0], Lit(value, type=Scalar.BOOL), type=Scalar.BOOL)

        length = _share(_CHAIN_LENGTH, depth)
        nodes: list[x.Node] = []
        for start in range(0, len(clauses), length):
            end = min(start + length, len(clauses))
            chain = last if end == len(clauses) else [set_flag(True)]
            for index in reversed(range(start, end)):
                condition = self.values.value(clauses[index].condition)
                chain = [x.Branch(condition, bodies[index][0], chain, pos=clauses[index].span)]
            if len(clauses) > length:
                chain = [set_flag(False), *chain]
            nodes += [x.Branch(flag, chain)] if start else chain
        return nodes, continues or any(goes_on for _, goes_on in bodies)

    def overlap(self, block: x.Block) -> list[x.Node]:
        return overlapped([x.with_blocks(node, self.overlap) for node in block], self.movable)


def _share(shares: Sequence[int], depth: int) -> int:
    return shares[min(depth, len(shares) - 1)]


def _certain_steps(body: x.Block) -> set[str]:
    """Steps that every run reaches, unless it fails first."""
    certain: set[str] = set()
    for node in body:
        members = [each.nodes[0] for each in node.branches] if isinstance(node, x.Fork) else [node]
        certain |= {x.step_name(each.bind) for each in members if isinstance(each, x.Invoke)}
        if x.may_exit([node]):
            break
    return certain
