"""`threadlang.ir/v1`: the document for a program that has only strings, model steps and jumps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..source import IRCompileError
from ..syntax import nodes as n
from ..syntax.build import operation
from .forms import Form, OneOf, Reader, many, optional, scalar, text_of
from .reading import Value

IR_VERSION = "threadlang.ir/v1"
LANGUAGE_VERSION = "threadlang/v0.12"

Json = dict[str, Any]

_FIELDS = {"step_name": "name", "next_target": "then", "else_target": "otherwise"}
"""The keys that the nodes, and so version 2, know by another name."""


def _form(node: Callable[..., n.Node], kind: str, /, **keys: Reader) -> Form:
    def build(**members: object) -> n.Node:
        return node(**{_FIELDS.get(key, key): value for key, value in members.items()})

    return Form(build, kind, **keys)


_NAME, _TEXT, _INT, _JUMP = Value.name, Value.text, scalar(int), optional(Value.name)
_TERM = OneOf[n.Node](
    _form(n.Constant, "literal", value=_TEXT),
    _form(n.ContextRef, "context_ref", name=_TEXT),
    _form(n.InputRef, "input_ref", name=_TEXT),
    _form(n.StepRef, "step_ref", step_name=_TEXT, optional=scalar(bool)),
)
_TERMS = text_of(
    Form(lambda terms, span: operation("+", terms, span), None, terms=many(_TERM.read, 1)).read
)
_RULE = OneOf[n.Node](
    _form(n.OneOf, "one_of", values=many(_NAME, 1)),
    _form(n.Matches, "matches", pattern=_TEXT),
    _form(n.MaxChars, "max_chars", limit=_INT),
    _form(n.NonEmpty, "nonempty"),
)
_ASKING = {"name": _NAME, "model": _TEXT, "prompt": _TERMS}
_ARMS = many(Form(n.Arm, None, label=_NAME, target=_NAME).read)
_STEP = OneOf[n.Node](
    _form(n.LlmStep, "llm", **_ASKING, expect=many(_RULE.read), next_target=_JUMP),
    _form(n.AgentStep, "agent", **_ASKING, tools=many(_NAME), max_iters=_INT, next_target=_JUMP),
    _form(n.RouteStep, "route", **_ASKING, arms=_ARMS, else_target=_JUMP),
)
_EMIT = OneOf[n.Node](
    Form(
        lambda model, expression, span: n.EmitText(expression, span=span),
        "text",
        model=scalar(type(None)),
        expression=_TERMS,
    ),
    Form(
        lambda model, expression, span: n.EmitLlm(model, expression, span=span),
        "llm",
        model=_TEXT,
        expression=_TERMS,
    ),
)
_PROGRAM = Form(
    n.Program,
    None,
    name=_TEXT,
    context=many(Form(n.ContextValue, None, name=_NAME, value=_TEXT).read),
    steps=many(_STEP.read),
    emit=_EMIT.read,
)


def decode(root: Value) -> n.Program:
    root["language_version"].choice([LANGUAGE_VERSION])
    program: n.Program = _PROGRAM.read(root, "ir_version", "language_version")
    return replace(program, span=root["name"].span)


def from_v2(document: Json, program: n.Program) -> Json | None:
    """The program's version 2 document as version 1, or None if that would say less."""
    emit = document["emit"]
    expression = _terms(emit.get("prompt") or emit["value"])
    older = {
        "ir_version": IR_VERSION,
        "language_version": LANGUAGE_VERSION,
        "name": document["name"],
        "context": document["context"],
        "steps": [*map(_step, document["steps"])],
        "emit": {"kind": emit["kind"], "model": emit.get("model"), "expression": expression},
    }
    try:
        return older if decode(Value(older, "$")) == program else None
    except IRCompileError:
        return None


def _step(step: Json) -> Json:
    if step["kind"] in _STEP.forms:
        step = step | {"prompt": _terms(step["prompt"])}
    return _older(step, _STEP)


def _terms(expression: Json) -> Json:
    terms = expression["operands"] if expression.get("operator") == "+" else [expression]
    return {"terms": [_older(term, _TERM) for term in terms]}


def _older(newer: Json, place: OneOf[n.Node]) -> Json:
    """With the keys of version 1. A kind that it lacks stays as it is, for `decode` to refuse."""
    if form := place.forms.get(newer["kind"]):
        return {key: newer[_FIELDS.get(key, key)] for key in ("kind", *form.keys)}
    return newer
