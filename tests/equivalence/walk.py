"""What a program must do, by a plain reading of its source.

Both engines share the lowering, so agreeing with each other proves nothing about it. This walk
shares only the parser with them. It is told what each step gave, and works out which steps run,
in what order, what each is asked, and the output.
"""

import json
import operator
from contextlib import suppress
from dataclasses import dataclass, replace

from threadlang.syntax import nodes as n

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
FUNCTIONS = {
    "len": lambda sized: len(sized or ""),
    "join": lambda items, separator: separator.join(map(text, items or [])),
    "contains": lambda whole, part: part in ([] if whole is None else whole),
    "first": lambda items: (items or [None])[0],
    "last": lambda items: (items or [None])[-1],
    "take": lambda items, count: (items or [])[: max(count, 0)],
    "flatten": lambda lists: [item for items in lists or [] for item in items or []],
    "sum": lambda numbers: sum(filter(None, numbers or [])),
}


class Fails(Exception):
    """The run must fail here."""


class Skipped(Fails):
    """A plain read of a step that did not run."""


class StepFails(Fails):
    """A step gave no output. It has the step's site."""


class Returns(Exception):
    pass


def text(value):
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def steps_within(block):
    for each in block:
        match each:
            case n.If():
                for body in [*(clause.body for clause in each.clauses), each.otherwise]:
                    yield from steps_within(body)
            case n.For(body=body) | n.While(body=body) | n.Let(value=n.For(body=body)):
                yield from steps_within(body)
            case n.Try():
                yield from steps_within(each.body + each.handler)
            case n.Parallel():
                yield from steps_within(each.members)
            case _ if isinstance(each, n.Step):
                yield each.name.text


@dataclass
class Walk:
    program: n.Program
    outputs: dict
    """What the run's steps gave, by site. A site that is missing failed, and if that was caught,
    the problem stands under `(site, "problem")`. Under `(site, "calls")` are an agent's valid
    calls, each with its tool, its arguments and whether a person was asked."""
    asked: list
    """Gets each site with its prompt, question or arguments."""
    inputs: dict
    variables: dict
    steps: dict
    calls: str = ""
    passes: str = ""

    @classmethod
    def output_of(cls, program, inputs, outputs, asked, calls=""):
        walk = cls(program, outputs, asked, {}, {}, {}, calls)
        defaults = {m.name.text: m.default and walk.value(m.default) for m in program.inputs or ()}
        walk.inputs = defaults | inputs
        try:
            walk.block(program.steps)
        except Returns as early:
            return early.args[0]
        if isinstance(program.emit, n.EmitLlm):
            asked.append((f"{calls}<emit>", text(walk.value(program.emit.prompt))))
            return walk.given(calls[:-1] or "<emit>")
        value = walk.value(program.emit.value)
        return text(value) if isinstance(program.emit, n.EmitText) else value

    def given(self, site):
        if site not in self.outputs:
            raise StepFails(site)
        return self.outputs[site]

    def apart(self):
        return replace(self, variables=dict(self.variables), steps=dict(self.steps))

    def block(self, block):
        sought = None
        for each in block:
            if sought is None or (isinstance(each, n.Step) and each.name.text == sought.text):
                sought = self.statement(each)

    def statement(self, statement):
        """Gives the target of a jump, if there is one. No step is called `end`."""
        match statement:
            case n.Let(name=name, value=n.For() as loop):
                self.variables[name.text] = self.loop(loop)
            case n.Let():
                self.variables[statement.name.text] = self.value(statement.value)
            case n.For():
                self.loop(statement)
            case n.If():
                true = (each.body for each in statement.clauses if self.value(each.condition))
                self.block(next(true, statement.otherwise))
            case n.While():
                for number in range(statement.limit):
                    if not self.value(statement.condition):
                        break
                    self.start_pass(statement, number).block(statement.body)
            case n.Parallel():
                branches = [(member, self.apart()) for member in statement.members]
                for member, branch in branches:
                    branch.statement(member)
                    self.steps.update(branch.steps)
                for member, branch in branches:
                    if isinstance(member, n.Let):
                        self.variables[member.name.text] = branch.variables[member.name.text]
            case n.Try():
                try:
                    self.block(statement.body)
                except StepFails as failure:
                    problem = self.given((failure.args[0].removesuffix("/<emit>"), "problem"))
                    if statement.problem:
                        self.variables[statement.problem.text] = problem
                    self.block(statement.handler)
            case n.Return():
                raise Returns(self.value(statement.value))
            case _:
                return self.step(statement)
        return None

    def start_pass(self, loop, number):
        for name in steps_within(loop.body):
            self.steps.pop(name, None)
        return replace(self, passes=f"{self.passes}[{number}]")

    def loop(self, loop):
        items, kept = self.value(loop.items) or [], []
        if len(items) > (loop.limit or 1000):
            raise Fails
        for number, item in enumerate(items):
            inner = (self.apart() if loop.parallel else self).start_pass(loop, number)
            inner.variables[loop.variable.text] = item
            if loop.counter:
                inner.variables[loop.counter.text] = number + 1
            inner.block(loop.body)
            if loop.yields and (not loop.yields.condition or inner.value(loop.yields.condition)):
                kept.append(inner.value(loop.yields.value))
        return kept

    def step(self, step):
        site = self.calls + step.name.text + self.passes
        if isinstance(step, n.ToolStep | n.CallStep):
            asked = self.arguments(step.arguments)
        else:
            asked = text(
                self.value(step.question if isinstance(step, n.PersonStep) else step.prompt)
            )
        self.asked.append((site, asked))
        if isinstance(step, n.CallStep):
            imports = {each.program.name: each.program for each in self.program.imports}
            called = imports[step.workflow.text]
            returned = self.output_of(called, asked, self.outputs, self.asked, f"{site}/")
            assert returned == self.outputs[site], site
        if isinstance(step, n.AgentStep):
            for tool, arguments, was_asked in self.outputs.get((site, "calls"), ()):
                assert was_asked == self.needs_approval(step, tool, arguments), (site, arguments)
        output = self.steps[step.name.text] = self.given(site)
        if isinstance(step, n.RouteStep):
            return next((a.target for a in step.arms if a.label.text == output), step.otherwise)
        return step.then

    def needs_approval(self, agent, tool, arguments):
        rule = next((each for each in agent.approve if each.tool.text == tool), None)
        if rule is None or rule.condition is None:
            return rule is not None
        programs = [self.program, *(each.program for each in self.program.imports)]
        declared = next(t for each in programs for t in each.tools if t.name.text == tool)
        given = {each.name.text: arguments.get(each.name.text) for each in declared.parameters}
        return replace(self, variables=self.variables | given).value(rule.condition)

    def arguments(self, arguments):
        return {each.name.text: self.value(each.value) for each in arguments}

    def value(self, node):
        match node:
            case n.Constant():
                return node.value
            case n.ContextRef():
                return next(c.value for c in self.program.context if c.name.text == node.name)
            case n.InputRef():
                return self.inputs[node.name]
            case n.Variable():
                return self.variables[node.name]
            case n.StepRef():
                if node.name not in self.steps and not node.optional:
                    raise Skipped
                return self.steps.get(node.name)  # The programs only join an `output?`.
            case n.Operation(operator="+"):
                return "".join(text(self.value(each)) for each in node.operands)
            case n.Operation(operator="&&"):
                return all(map(self.value, node.operands))
            case n.Operation(operator="||"):
                return any(map(self.value, node.operands))
            case n.Operation(operator="??"):
                for each in node.operands[:-1]:
                    with suppress(Skipped):
                        if (found := self.value(each)) is not None:
                            return found
                return self.value(node.operands[-1])
            case n.Comparison():
                return COMPARISONS[node.operator](self.value(node.left), self.value(node.right))
            case n.Is():
                return (self.value(node.value) or {}).get("type") == node.type.text
            case n.Negation():
                return not self.value(node.operand)
            case n.FieldAccess():
                found = self.value(node.value)
                for field in node.fields:
                    found = found and found[field.text]
                return found
            case n.FunctionCall():
                return FUNCTIONS[node.function](*map(self.value, node.arguments))
            case n.ListExpr():
                items = [self.value(each) for each in node.items]
                return [*map(float, items)] if {*map(type, items)} == {int, float} else items
            case n.RecordExpr():
                programs = [self.program, *(each.program for each in self.program.imports)]
                records = {r.name.text: r for program in programs for r in program.records}
                names = [field.name.text for field in records[node.record.text].fields]
                return dict.fromkeys(names) | self.arguments(node.arguments)
        raise NotImplementedError(node)
