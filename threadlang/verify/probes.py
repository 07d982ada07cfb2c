"""Marking the decisions of a workflow, so that a run tells which way each one went.

A probe is a tool call that is given the operands of a decision. Values have no effects, so
evaluating them once more changes nothing. Each operand of `&&` and `||` is a decision of its own,
which lets the search satisfy a long condition one operand at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, assert_never

from runtime_support import ContractError, LLMError, ToolError
from runtime_support.limits import DEFAULT_LOOP_LIMIT

from ..execir import nodes as x
from ..execir import values as v

Kind = Literal["arms", "conditions", "loops"]
Way = str | bool | int | None
"""One way that a decision can go."""

NONE, ONE, SEVERAL, TOO_MANY = "no pass", "one pass", "several passes", "its limit"
_SIGNS = ("below", "equal", "above")
FAILURES = {"model": LLMError, "contract": ContractError, "tool": ToolError}
_PROBE = "<probe>"
BEGIN, PASS, END = "<begin>", "<pass>", "<end>"
"""The probes around and in a loop, which count its passes."""


@dataclass(eq=False)
class Decision:
    """A place where a run can go more than one way."""

    kind: Kind
    workflow: str
    subject: x.InvokeModel | x.Loop | x.While | x.Try | v.Value
    decided_by: v.Value
    ways: Sequence[Way]
    """Those that coverage counts. A route's `else` is None."""
    extras: Sequence[Way] = ()
    """More that are worth a run: a loop's limit, the sign of an ordering, either side of `??`."""
    limit: int = 0

    def judge(self, values: Sequence[Any]) -> list[Way]:
        """The ways that it went, given the values of its probe."""
        if isinstance(self.subject, x.Loop):
            count = len(values[0] or ())
            return [TOO_MANY if count > self.limit else passes(count)]
        if isinstance(self.subject, x.Try):
            return [*values]
        if self.extras == _SIGNS:
            holds, left, right = values
            return [holds, "below" if left < right else "above" if left > right else "equal"]
        return [values[0]]

    def describe(self, way: Way) -> str:
        if isinstance(self.subject, v.Value):
            return f"{v.spell(self.subject)} being {'true' if way else 'false'}"
        match self.subject:
            case x.InvokeModel(_, name):
                return f"route {name} " + ("else" if way is None else f'on "{way}"')
            case x.Loop(variable, items):
                return f"for {variable} in {v.spell(items)} with {way}"
            case x.While(condition):
                return f"while {v.spell(condition)} with {way}"
            case x.Try(name):
                return f"the catch of the try around {name}"
        assert_never(self.subject)


def passes(count: int) -> str:
    return (NONE, ONE, SEVERAL)[min(count, 2)]


class Probes:
    """One workflow with its probes. Each calls the tool that is its key in `decisions`."""

    def __init__(self, program: x.Program) -> None:
        self._workflow, self._steps = program.workflow, program.steps
        self.decisions: dict[str, Decision] = {}
        self.routes: dict[str, Decision] = {}
        self.approvals: dict[str, dict[str, Decision]] = {}
        """By step and tool. An `approve if` reads a call's arguments, so it can have no probe."""
        self.program = replace(program, body=self._block(program.body))

    def _block(self, block: x.Block) -> list[x.Node]:
        return [probed for node in block for probed in self._node(node)]

    def _node(self, node: x.Node) -> list[x.Node]:
        match node:
            case x.Branch(condition):
                before = [] if _is_guard(condition) else self._condition(condition)
            case x.Match(route):
                settings = self._steps[route.step].definition.keywords
                arms: Any = settings["arms"]
                ways = [*arms, *[None] * ("otherwise" in settings)]
                output = v.Ref((route.bind,))
                self.routes[route.step] = Decision("arms", self._workflow, route, output, ways)
                before = self._inside_all(x.values_in(route))
            case x.Loop():
                return self._for(node)
            case x.While():
                return self._while(node)
            case x.Try():
                return self._try(node)
            case x.Overlap(steps):
                return self._block(steps)
            case x.InvokeModel() if node.approve_if:
                self.approvals[node.step] = {
                    tool: Decision(
                        "conditions", self._workflow, rule.cond, rule.cond, [True, False]
                    )
                    for tool, rule in node.approve_if.items()
                    if not isinstance(rule.cond, v.Lit)
                }
                before = self._inside_all(x.values_in(node))
            case _ if isinstance(node, x.Simple | x.Fork):
                before = self._inside_all(x.values_in(node))
            case _:
                assert_never(node)
        return [*before, x.with_blocks(node, self._block)]

    def _for(self, loop: x.Loop) -> list[x.Node]:
        items = loop.collection
        before = self._inside(items)
        if not isinstance(items, v.ListOf):
            limit = DEFAULT_LOOP_LIMIT if loop.limit is None else loop.limit
            counts = (NONE, ONE, SEVERAL)[: limit + 1]
            decision = Decision("loops", self._workflow, loop, items, counts, [TOO_MANY], limit)
            before.append(self._probe(decision, items))
        return [*before, replace(loop, body=[x.InvokeTool(PASS, ""), *self._block(loop.body)])]

    def _while(self, loop: x.While) -> list[x.Node]:
        counts = (NONE, ONE, SEVERAL)[: loop.limit + 1]
        key = self._add(Decision("loops", self._workflow, loop, loop.cond, counts))
        test = self._condition(loop.cond)
        body = [x.InvokeTool(PASS, key), *self._block(loop.body), *test]
        return [*test, x.InvokeTool(BEGIN, key), replace(loop, body=body), x.InvokeTool(END, key)]

    def _try(self, node: x.Try) -> list[x.Node]:
        """Each kind of failure is worth a run, since the `catch` may tell them apart."""
        bind = node.bind or "<problem>"
        kind = v.Field(v.Ref((bind,)), "kind")
        decision = Decision("conditions", self._workflow, node, kind, [True], list(FAILURES))
        key = self._add(decision)
        reached = x.InvokeTool(_PROBE, key, {"values": v.ListOf([])})
        caught = x.InvokeTool(_PROBE, key, {"values": v.ListOf([v.Lit(True), kind])})
        handler = [caught, *self._block(node.handler)]
        return [reached, replace(node, body=self._block(node.body), bind=bind, handler=handler)]

    def _condition(self, value: v.Value) -> list[x.Node]:
        """Probes for a condition. One that is no comparison or chain gets its own."""
        if isinstance(value, v.Not):
            return self._condition(value.x)
        if isinstance(value, v.Lit) or (isinstance(value, v.BinOp) and value.op != "??"):
            return self._inside(value)
        whole = Decision("conditions", self._workflow, value, value, [True, False])
        return [*self._inside(value), self._probe(whole, value)]

    def _inside(self, value: v.Value) -> list[x.Node]:
        """Probes for the decisions in a value. None reads what the value itself would not."""
        if isinstance(value, v.Lit | v.Ref | v.Field | v.Not | v.Computed):
            return self._inside_all(v.operands(value))
        match value:
            case v.BinOp("&&" | "||" as op, left, right):
                undecided = left if op == "&&" else v.Not(left)
                return [*self._condition(left), x.Branch(undecided, self._condition(right))]
            case v.BinOp("??", left, right):
                is_null = v.BinOp("==", left, v.Lit(None))
                second = x.Branch(is_null, self._inside(right))
                return [*self._inside(left), self._fallback(value, is_null), second]
            case v.BinOp(op, left, right):
                signs = _SIGNS if op in ("<", "<=", ">", ">=") else ()
                test = Decision("conditions", self._workflow, value, value, [True, False], signs)
                return [*self._inside_all([left, right]), self._probe(test, value, left, right)]
            case v.IfRan(binds, first, second):
                ran = v.IfRan(binds, v.Lit(True), v.Lit(False))
                either = x.Branch(ran, self._inside(first), self._inside(second))
                return [self._fallback(value, ran), either]
        assert_never(value)

    def _inside_all(self, values: Sequence[v.Value]) -> list[x.Node]:
        return [probe for value in values for probe in self._inside(value)]

    def _fallback(self, subject: v.Value, test: v.Value) -> x.Node:
        """`??` and `?` are often written where only one side can occur, so neither side counts."""
        decision = Decision("conditions", self._workflow, subject, test, [], [True, False])
        return self._probe(decision, test)

    def _probe(self, decision: Decision, *values: v.Value) -> x.Node:
        return x.InvokeTool(_PROBE, self._add(decision), {"values": v.ListOf(values)})

    def _add(self, decision: Decision) -> str:
        key = str(len(self.decisions))
        self.decisions[key] = decision
        return key


def _is_guard(condition: v.Value) -> bool:
    """Whether lowering made this condition up, to stand for a jump."""
    return any(ref.path[0].startswith("<") for ref in v.refs(condition))
