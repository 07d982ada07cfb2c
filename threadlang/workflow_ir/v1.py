"""`threadlang.ir/v1`: the document for a program that has only strings, model steps and jumps."""

from dataclasses import replace
from typing import Any

from ..source import IRCompileError
from ..syntax import nodes as n
from ..syntax.build import operation
from .forms import Form, OneOf, many, optional, scalar, text_of
from .reading import Value

IR_VERSION = "threadlang.ir/v1"
LANGUAGE_VERSION = "threadlang/v0.12"

Json = dict[str, Any]

_NAME, _TEXT, _JUMP = Value.name, Value.text, optional(Value.name)
_TERM = OneOf(
    Form(n.Constant, "literal", value=_TEXT),
    Form(n.ContextRef, "context_ref", name=_TEXT),
    Form(n.InputRef, "input_ref", name=_TEXT),
    Form(
        lambda step_name, **rest: n.StepRef(step_name, **rest),
        "step_ref",
        step_name=_TEXT,
        optional=scalar(bool),
    ),
)
_TERMS = text_of(
    Form(lambda terms, span: operation("+", terms, span), None, terms=many(_TERM.read, 1)).read
)
_RULE = OneOf(
    Form(n.OneOf, "one_of", values=many(_NAME, 1)),
    Form(n.Matches, "matches", pattern=_TEXT),
    Form(n.MaxChars, "max_chars", limit=scalar(int)),
    Form(n.NonEmpty, "nonempty"),
)
_ASKING = {"name": _NAME, "model": _TEXT, "prompt": _TERMS}
_STEP = OneOf(
    Form(
        lambda next_target, **rest: n.LlmStep(then=next_target, **rest),
        "llm",
        **_ASKING,
        expect=many(_RULE.read),
        next_target=_JUMP,
    ),
    Form(
        lambda next_target, **rest: n.AgentStep(then=next_target, **rest),
        "agent",
        **_ASKING,
        tools=many(_NAME),
        max_iters=scalar(int),
        next_target=_JUMP,
    ),
    Form(
        lambda else_target, **rest: n.RouteStep(otherwise=else_target, **rest),
        "route",
        **_ASKING,
        arms=many(Form(n.Arm, None, label=_NAME, target=_NAME).read),
        else_target=_JUMP,
    ),
)
_EMIT = OneOf(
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
    if step["kind"] not in _STEP.forms:
        return step
    jumps = {"next_target": step.get("then"), "else_target": step.get("otherwise")}
    found = step | jumps | {"prompt": _terms(step["prompt"])}
    return {key: found[key] for key in ("kind", *_STEP.forms[step["kind"]].keys)}


def _terms(expression: Json) -> Json:
    terms = expression["operands"] if expression.get("operator") == "+" else [expression]
    return {"terms": [*map(_term, terms)]}


def _term(term: Json) -> Json:
    if term["kind"] != "step_ref":
        return term
    return {"kind": "step_ref", "step_name": term["name"], "optional": term["optional"]}
