"""A workflow as a flowchart: a node for each step, condition, loop and exit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, assert_never

from runtime_support.limits import DEFAULT_LOOP_LIMIT

from ..check import facts_of
from ..execir.lower_steps import tools_named
from ..execir.lower_values import ValueLowerer
from ..execir.values import spell
from ..syntax import nodes as n
from ..syntax.jumps import successors
from ..terminal import printable, shortened

_LONGEST_LINE = 80

_BOX, _TERMINAL, _DECISION = ("[", "]"), ("([", "])"), ("{{", "}}")
_TOOL, _CALL, _APPROVAL, _CONTROL = ("[/", "/]"), ("[[", "]]"), (">", "]"), ("(", ")")

# All that Mermaid, Markdown or HTML might read as anything but text. Besides punctuation, that is
# the start of a list or a link, a `_` at the edge of a word, and Mermaid's `direction TB`.
_SYNTAX = re.compile(
    r"""[^\w .,()=!?/+-] | ^[^\w(!] | (?<=\d)[.)](?=\s|$) | (?<=www)\. | (?<=direction)\s
        | (?<![^\W_])_ | _(?![^\W_]) | [ﬂ°¶ß]""",
    re.VERBOSE | re.IGNORECASE,
)

Ends = list[tuple[str, str]]
"""Arrows that have no head yet: the node that each leaves, and its label."""


Kind = Literal["start", "step", "control", "join", "return", "emit_value", "emit"]
"""`emit` is an `emit text` or an `emit llm`, and `control` is any other statement."""


class Node(NamedTuple):
    kind: Kind
    lines: list[str]
    loops: int = 0
    """How many loops it is inside."""

    @property
    def step(self) -> str | None:
        """The name of the step that it stands for."""
        return self.lines[0] if self.kind == "step" else None


class Arrow(NamedTuple):
    tail: str
    head: str
    label: str = ""
    jump: bool = False
    """Whether it goes back to the start of a loop, or from a `try` to its `catch`."""

    @property
    def is_to_catch(self) -> bool:
        return self.jump and self.label == "fails"


def mermaid(program: n.Program) -> str:
    return Chart(program).mermaid()


def label(*lines: str) -> str:
    """Lines of any text as a quoted label, which shows them and does nothing else."""
    visible = (shortened(printable(line).replace("\n", "\\n"), _LONGEST_LINE) for line in lines)
    escaped = (_SYNTAX.sub(lambda found: f"#{ord(found[0])};", line) for line in visible if line)
    return f'"{"<br>".join(escaped) or "#32;"}"'


class Chart:
    """`nodes` are in the order of the source, so only a loop's arrows lead backwards."""

    def __init__(self, program: n.Program) -> None:
        self._program = program
        self._facts = facts_of(program)
        self._values = ValueLowerer(self._facts)
        self.nodes: dict[str, Node] = {}
        self.arrows: list[Arrow] = []
        self._lines: list[str] = []
        self._depth = 1
        self._loops = 0
        start = self._node([], _TERMINAL, self._program.name, kind="start")
        ends = self._block(self._program.steps, [(start, "")])
        match emit := self._program.emit:
            case n.EmitLlm():
                self._node(ends, _TERMINAL, "emit llm", self._models(emit), kind="emit")
            case n.EmitText():
                self._node(ends, _TERMINAL, "emit text", kind="emit")
            case n.EmitValue():
                self._node(ends, _TERMINAL, "emit value", kind="emit_value")
            case _:
                assert_never(emit)

    def mermaid(self) -> str:
        lines = ["flowchart TD", *self._lines]
        for arrow in self.arrows:
            tail, head, text, jump = arrow
            origin = f"{tail}_body" if arrow.is_to_catch else tail
            shaft = ("-.->" if jump else "-->") + (f"|{label(text)}|" if text else "")
            lines.append(f"  {origin} {shaft} {head}")
        return "\n".join(lines)

    def _block(self, block: n.Block, ends: Ends) -> Ends:
        arrivals = {0: ends}
        for index, targets in enumerate(successors(block)):
            statement = block[index]
            leaving = self._statement(statement, arrivals.pop(index, []))
            if isinstance(statement, n.RouteStep):
                arms = [f'"{arm.label.text}"' for arm in statement.arms]
                for target, arm in zip(targets, [*arms, "else"], strict=False):
                    arrivals.setdefault(target, []).append((leaving[0][0], arm))
            else:
                arrivals.setdefault(targets[0], []).extend(leaving)
        return arrivals.get(len(block), [])

    def _statement(self, statement: n.Statement, ends: Ends) -> Ends:
        if isinstance(statement, n.Step):
            shape, *lines = self._step(statement)
            return [(self._node(ends, shape, statement.name.text, *lines, kind="step"), "")]
        match statement:
            case n.Return(value):
                self._node(ends, _TERMINAL, f"return {self._written(value)}", kind="return")
                return []
            case n.If(clauses, otherwise):
                after: Ends = []
                for clause in clauses:
                    test = self._node(ends, _DECISION, f"if {self._written(clause.condition)}")
                    after += self._block(clause.body, [(test, "true")])
                    ends = [(test, "false")]
                return after + self._block(otherwise, ends)
            case n.For() | n.While():
                return self._loop(statement, ends, "")
            case n.Let(name, value):
                if isinstance(value, n.For):
                    return self._loop(value, ends, f"let {name.text} =")
                text = f"let {name.text} = {self._written(value)}"
                return [(self._node(ends, _CONTROL, text), "")]
            case n.Try():
                return self._try(statement, ends)
            case n.Parallel(members):
                fork = [(self._node(ends, _CONTROL, "parallel"), "")]
                joined = [end for member in members for end in self._statement(member, fork)]
                return [(self._node(joined or fork, _CONTROL, "join", kind="join"), "")]
        assert_never(statement)

    def _models(self, step: n.ModelStep | n.EmitLlm) -> str:
        models = self._facts.models_of(step)
        return ", then ".join(each if isinstance(each, str) else each.name for each in models)

    def _step(self, step: n.Step) -> tuple[tuple[str, str], str, str]:
        approvals = step.approve if isinstance(step, n.AgentStep) else ()
        waits = {
            each.tool.text: f" approve if {self._written(each.condition)}"
            if each.condition
            else " approve"
            for each in approvals
        }
        tools = ", ".join(self._tool(name) + waits.get(name, "") for name in tools_named(step))
        match step:
            case n.LlmStep():
                return _BOX, f"llm {self._models(step)}", tools and f"check {tools}"
            case n.AgentStep():
                return _BOX, f"agent {self._models(step)}", tools and f"tools {tools}"
            case n.RouteStep():
                return _DECISION, f"route {self._models(step)}", ""
            case n.ToolStep():
                return _TOOL, f"tool {tools}", ""
            case n.CallStep():
                return _CALL, f"call {step.workflow.text}", ""
            case n.ApproveStep():
                return _APPROVAL, "approve", ""
            case n.AskStep():
                return _APPROVAL, "ask", ""
        assert_never(step)

    def _tool(self, name: str) -> str:
        declared = self._facts.tools.get(name)
        return f"{name} (writes)" if declared and declared.writes else name

    def _try(self, node: n.Try, ends: Ends) -> Ends:
        head = self._node(ends, _CONTROL, "try")
        with self._body_of(head):
            passed = self._block(node.body, [(head, "")])
        caught = self._node([], _CONTROL, f"catch {node.problem.text}" if node.problem else "catch")
        self.arrows.append(Arrow(head, caught, "fails", jump=True))
        return passed + self._block(node.handler, [(caught, "")])

    def _loop(self, loop: n.For | n.While, ends: Ends, binding: str) -> Ends:
        limit = f"limit {DEFAULT_LOOP_LIMIT if loop.limit is None else loop.limit:,}"
        if isinstance(loop, n.While):
            title, entering = f"while {self._written(loop.condition)}", "true"
        else:
            names = ", ".join(name.text for name in (loop.counter, loop.variable) if name)
            title = f"for {names} in {self._written(loop.items)}"
            title, entering = f"parallel {title}" if loop.parallel else title, "each"
        head = self._node(ends, _DECISION, binding, title, limit)

        self._loops += 1
        with self._body_of(head):
            ends = self._block(loop.body, [(head, entering)])
            if isinstance(loop, n.For) and (kept := loop.yields):
                condition = f"if {self._written(kept.condition)}" if kept.condition else ""
                text = f"yield {self._written(kept.value)}"
                ends = [(self._node(ends, _CONTROL, text, condition), "")]
        self._loops -= 1

        if isinstance(loop, n.For) and loop.parallel:
            return [(self._node(ends, _CONTROL, "join", kind="join"), "")]
        self.arrows += [Arrow(tail, head, text or "next", jump=True) for tail, text in ends]
        return [(head, "done")]

    @contextmanager
    def _body_of(self, head: str) -> Iterator[None]:
        """Draws a frame around the nodes that are added inside."""
        self._line(f"subgraph {head}_body [{label()}]")
        self._depth += 1
        yield
        self._depth -= 1
        self._line("end")

    def _node(self, ends: Ends, shape: tuple[str, str], *lines: str, kind: Kind = "control") -> str:
        node = f"n{len(self._lines)}"
        self.nodes[node] = Node(kind, [line for line in lines if line], self._loops)
        self._line(f"{node}{shape[0]}{label(*lines)}{shape[1]}")
        self.arrows += [Arrow(tail, node, text) for tail, text in ends]
        return node

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def _written(self, expr: n.Expr) -> str:
        return spell(self._values.value(expr))
