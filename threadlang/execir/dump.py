"""The execution IR as text, for people and for its digest.

The text holds all that a program does and no position, so the digest is simply its hash.
Temporal's task queues are named by the digest, so the text of a program never changes.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import assert_never

from runtime_support import Bounds

from ..check import types as t
from ..check.facts import DeclaredModel, ToolSignature
from . import nodes as x
from . import values as v
from .lower_steps import declared_model
from .sharing import SHARING_KEYWORDS

_FROZEN_NAMES = {"always_asked": "certain"}
"""The keywords of steps that this text spells in another way than the runtime does."""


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
    lines += [f"  model {_setting(declared_model(model))}" for model in program.models]
    for name, given in program.inputs.items():
        optional = "" if given.required else " optional"
        lines.append(f"  input {name}: {_type(given.type, given.bounds)}{optional}")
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
            rules = (
                f" approve {_literal(tool)} if {_value(each.cond)}"
                for tool, each in node.approve_if.items()
            )
            return [(_call(bind, f"agent {step}", args) + "".join(rules), ())]
        case x.InvokeTool(bind, uses, args):
            return [(_call(bind, f"tool {uses}", args), ())]
        case x.InvokeWorkflow(bind, workflow, args):
            return [(_call(bind, f"workflow {workflow}", args), ())]
        case x.Approve(bind, args):
            return [(_call(bind, "approve", args), ())]
        case x.Let(bind, value):
            return [(f"let {bind} = {_value(value)}", ())]
        case x.Branch(cond, then, otherwise):
            return [(f"if {_value(cond)}", then), *[("else", otherwise)] * bool(otherwise)]
        case x.Match(route, cases, otherwise):
            arms = [(f"case {' | '.join(map(_literal, c.labels))}", c.body) for c in cases]
            default = [] if otherwise is None else [("case else", otherwise)]
            return [(f"match {_node(route)[0][0]}", ()), *arms, *default]
        case x.Loop(_, collection, body, parallel, limit, bind):
            heading = (
                f"{'parallel ' * parallel}for {', '.join(node.variables)} in {_value(collection)}"
            )
            heading += "" if limit is None else f" limit {limit}"
            return [(f"let {bind} = {heading}" if bind else heading, body)]
        case x.While(cond, limit, body):
            return [(f"while {_value(cond)} limit {limit}", body)]
        case x.Try(name, body, bind, handler):
            return [(f"try {name}", body), (f"catch {bind}", handler)]
        case x.Fork(branches):
            return [("fork", ()), *[(f"branch {each.bind}", each.nodes) for each in branches]]
        case x.Overlap(steps):
            return [("overlap", steps)]
        case x.Yield(value):
            return [(f"yield {_value(value)}", ())]
        case x.Return(value):
            return [(f"return {_value(value)}", ())]
        case x.EmitText(terms):
            return [(f"emit text {', '.join(_value(value) for _, value in terms)}", ())]
        case x.EmitModel(prompt):
            return [(f"emit llm {_value(prompt)}", ())]
    assert_never(node)


def _call(bind: str, target: str, args: Mapping[str, v.Value]) -> str:
    given = ", ".join(f"{name} = {_value(value)}" for name, value in args.items())
    return f"{bind} = " * bool(bind) + f"{target}({given})"


def _value(value: v.Value) -> str:
    return v.spell(value, exact=True)


def _setting(value: object) -> str:
    if isinstance(value, x.Construct):
        keywords = [
            f"{_FROZEN_NAMES.get(name, name)}={_setting(item)}"
            for name, item in value.keywords.items()
            if name not in SHARING_KEYWORDS
        ]
        return f"{value.of.__name__}({', '.join([*map(_setting, value.args), *keywords])})"
    if isinstance(value, list):
        return f"[{', '.join(map(_setting, value))}]"
    if isinstance(value, ToolSignature | DeclaredModel):
        return value.name
    if isinstance(value, x.Program):
        return value.workflow
    return _type(value) if isinstance(value, t.Type) else _literal(value)


def _members(fields: tuple[t.Field, ...]) -> str:
    described = (
        f"{f.name}: {_type(f.type, f.bounds)}" + f" {_literal(f.doc)}" * bool(f.doc) for f in fields
    )
    return f"{{{', '.join(described)}}}"


def _type(type_: t.Type, bounds: Bounds | None = None) -> str:
    if bounds:
        return f"{_type(type_)} within {_literal(bounds)}"
    match type_:
        case t.Scalar():
            return type_.value
        case t.Labels(values, means):
            meant = f" means {_literal(dict(means))}" if means else ""
            return f"({' | '.join(map(_literal, values))}{meant})"
        case t.Union(records):
            return f"({' | '.join(map(_type, records))})"
        case t.ListOf(item):
            return f"[{_type(item)}]"
        case t.Nullable(inner):
            return f"{_type(inner)}?"
        case t.Record(name):
            return name
    assert_never(type_)


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
