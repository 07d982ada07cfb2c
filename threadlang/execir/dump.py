"""The execution IR as text, for people and for its digest.

The text holds all that a program does and no position, so the digest is simply its hash.
Temporal's task queues are named by the digest, so the text of a program never changes.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import assert_never

import runtime_support as rt

from ..check import types as t
from ..check.facts import ToolSignature
from . import nodes as x
from . import values as v

_CLASSES: dict[object, str] = {
    rt.LLM: "LLM",
    rt.Route: "Route",
    rt.Agent: "Agent",
    rt.EmitLLM: "EmitLLM",
    rt.ToolStep: "ToolStep",
    rt.Call: "Call",
    rt.Approval: "Approval",
    rt.OneOf: "OneOf",
    rt.Matches: "Matches",
    rt.MaxChars: "MaxChars",
    rt.NonEmpty: "NonEmpty",
    rt.Check: "Check",
}
"""What the text calls each, whatever the runtime comes to call it."""


def digest(program: x.Program) -> str:
    text = "".join(map(dump, program.closure().values()))
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def dump(program: x.Program) -> str:
    lines = [f"workflow {program.workflow}({', '.join(program.params)}) -> {_type(program.output)}"]
    for record in program.records:
        lines.append(f"  type {record.name} {_literal(record.doc)} {_members(record.fields)}")
    for tool in program.tools.values():
        effects = " writes" * tool.writes + " idempotent" * tool.idempotent
        signature = f"{_members(tool.parameters)} -> {_type(tool.returns)}{effects}"
        lines.append(f"  tool {tool.name} {_literal(tool.doc)} {signature}")
    for name, given in program.inputs.items():
        lines.append(f"  input {name}: {_type(given.type)}{'' if given.required else ' optional'}")
    if program.defaults is not None:
        lines.append(f"  defaults {_literal(program.defaults)}")
    lines += [f"  context {name} = {_literal(text)}" for name, text in program.context.items()]
    lines += [f"  step {_setting(step.definition)}" for step in program.steps.values()]
    return "\n".join([*lines, "  body", *_block(program.body, "    "), ""])


def _block(block: x.Block, indent: str) -> Iterator[str]:
    for node in block:
        for heading, inner in _node(node):
            yield indent + heading
            yield from _block(inner, indent + "  ")


def _node(node: x.Node) -> list[tuple[str, x.Block]]:
    match node:
        case x.InvokeModel(bind, step, args):
            return [(_call(bind, f"agent {step}", args), ())]
        case x.InvokeTool(bind, uses, args):
            return [(_call(bind, f"tool {uses}", args), ())]
        case x.InvokeWorkflow(bind, workflow, args):
            return [(_call(bind, f"workflow {workflow}", args), ())]
        case x.Approve(bind, args):
            return [(_call(bind, "approve", args), ())]
        case x.Let(bind, value):
            return [(f"let {bind} = {dump_value(value)}", ())]
        case x.Branch(cond, then, otherwise):
            return [(f"if {dump_value(cond)}", then), *[("else", otherwise)] * bool(otherwise)]
        case x.Match(route, cases, otherwise):
            arms = [(f"case {' | '.join(map(_literal, c.labels))}", c.body) for c in cases]
            default = [] if otherwise is None else [("case else", otherwise)]
            return [(f"match {_node(route)[0][0]}", ()), *arms, *default]
        case x.Loop(var, collection, body, parallel, limit, bind):
            heading = f"{'parallel ' * parallel}for {var} in {dump_value(collection)}"
            heading += "" if limit is None else f" limit {limit}"
            return [(f"let {bind} = {heading}" if bind else heading, body)]
        case x.While(cond, limit, body):
            return [(f"while {dump_value(cond)} limit {limit}", body)]
        case x.Fork(branches):
            return [("fork", ()), *[(f"branch {each.bind}", each.nodes) for each in branches]]
        case x.Overlap(steps):
            return [("overlap", steps)]
        case x.Yield(value):
            return [(f"yield {dump_value(value)}", ())]
        case x.Return(value):
            return [(f"return {dump_value(value)}", ())]
        case x.EmitText(terms):
            return [(f"emit text {', '.join(dump_value(value) for _, value in terms)}", ())]
        case x.EmitModel(prompt):
            return [(f"emit llm {dump_value(prompt)}", ())]
    assert_never(node)


def _call(bind: str, target: str, args: Mapping[str, v.Value]) -> str:
    return f"{bind} = " * bool(bind) + f"{target}({_arguments(args)})"


def _arguments(args: Mapping[str, v.Value]) -> str:
    return ", ".join(f"{name} = {dump_value(value)}" for name, value in args.items())


def dump_value(value: v.Value) -> str:
    match value:
        case v.Lit(constant):
            return _literal(constant)
        case v.Ref(path):
            return ".".join(path)
        case v.Field(inner, name):
            return f"{dump_value(inner)}.{name}"
        case v.Leaf(inner):
            return dump_value(inner)
        case v.Not(inner):
            return f"!{dump_value(inner)}"
        case v.BinOp(op, left, right):
            return f"({dump_value(left)} {op} {dump_value(right)})"
        case v.IfRan(binds, inner, otherwise):
            return f"({dump_value(inner)} if ran {', '.join(binds)} else {dump_value(otherwise)})"
        case v.Join(parts):
            return f"text({', '.join(map(dump_value, parts))})"
        case v.Call(function, arguments):
            return f"{function}({', '.join(map(dump_value, arguments))})"
        case v.ListOf(items):
            return f"[{', '.join(map(dump_value, items))}]"
        case v.RecordOf(record, fields):
            return f"{record.name}({_arguments(fields)})"
    assert_never(value)


def _setting(value: object) -> str:
    if isinstance(value, x.Construct):
        keywords = [f"{name}={_setting(item)}" for name, item in value.keywords.items()]
        return f"{_CLASSES[value.of]}({', '.join([*map(_setting, value.args), *keywords])})"
    if isinstance(value, list):
        return f"[{', '.join(map(_setting, value))}]"
    if isinstance(value, ToolSignature):
        return value.name
    if isinstance(value, x.Program):
        return value.workflow
    return _type(value) if isinstance(value, t.Type) else _literal(value)


def _members(fields: tuple[t.Field, ...]) -> str:
    described = (f"{f.name}: {_type(f.type)}" + f" {_literal(f.doc)}" * bool(f.doc) for f in fields)
    return f"{{{', '.join(described)}}}"


def _type(type_: t.Type) -> str:
    match type_:
        case t.Scalar():
            return type_.value
        case t.Labels(values):
            return f"({' | '.join(map(_literal, values))})"
        case t.ListOf(item):
            return f"[{_type(item)}]"
        case t.Nullable(inner):
            return f"{_type(inner)}?"
        case t.Record(name):
            return name
    assert_never(type_)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
