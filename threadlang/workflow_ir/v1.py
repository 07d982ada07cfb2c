"""`threadlang.ir/v1`: the document for a program that has only strings, model steps and jumps."""

from ..syntax import nodes as n
from ..syntax.build import as_text, operation
from .reading import Value

IR_VERSION = "threadlang.ir/v1"
LANGUAGE_VERSION = "threadlang/v0.12"

Json = dict[str, object]


class _Extended(Exception):
    """The program uses something that v1 cannot say."""


def encode(program: n.Program) -> Json | None:
    """None for a program beyond v1."""
    if program.imports or program.records or program.tools or program.inputs is not None:
        return None
    try:
        steps, emit = [_step(step) for step in program.steps], _emit(program.emit)
    except _Extended:
        return None
    return {
        "ir_version": IR_VERSION,
        "language_version": LANGUAGE_VERSION,
        "name": program.name,
        "context": [{"name": one.name.text, "value": one.value} for one in program.context],
        "steps": steps,
        "emit": emit,
    }


def _step(step: n.Statement) -> Json:
    if not isinstance(step, n.LlmStep | n.AgentStep | n.RouteStep):
        raise _Extended
    if step.system or step.max_tokens is not None:
        raise _Extended
    shared: Json = {"name": step.name.text, "model": step.model, "prompt": _terms(step.prompt)}
    if isinstance(step, n.RouteStep):
        arms = [{"label": arm.label.text, "target": arm.target.text} for arm in step.arms]
        otherwise = step.otherwise and step.otherwise.text
        return shared | {"kind": "route", "arms": arms, "else_target": otherwise}
    if step.returns or step.retries is not None:
        raise _Extended
    shared["next_target"] = step.then and step.then.text
    if isinstance(step, n.LlmStep):
        return shared | {"kind": "llm", "expect": [_rule(rule) for rule in step.expect]}
    tools = [tool.text for tool in step.tools]
    return shared | {"kind": "agent", "tools": tools, "max_iters": step.max_iters}


def _rule(rule: n.Rule) -> Json:
    match rule:
        case n.OneOf(values):
            return {"kind": "one_of", "values": [value.text for value in values]}
        case n.Matches(pattern):
            return {"kind": "matches", "pattern": pattern}
        case n.MaxChars(limit):
            return {"kind": "max_chars", "limit": limit}
        case n.NonEmpty():
            return {"kind": "nonempty"}
    raise _Extended


def _emit(emit: n.Emit) -> Json:
    match emit:
        case n.EmitText(value):
            return {"kind": "text", "model": None, "expression": _terms(value)}
        case n.EmitLlm(model, prompt):
            return {"kind": "llm", "model": model, "expression": _terms(prompt)}
    raise _Extended


def _terms(node: n.Expr) -> Json:
    joins = isinstance(node, n.Operation) and node.operator == "+"
    terms = node.operands if joins and isinstance(node, n.Operation) else (node,)
    return {"terms": [_term(term) for term in terms]}


def _term(node: n.Expr) -> Json:
    match node:
        case n.Constant(str(value)):
            return {"kind": "literal", "value": value}
        case n.ContextRef(name):
            return {"kind": "context_ref", "name": name}
        case n.InputRef(name):
            return {"kind": "input_ref", "name": name}
        case n.StepRef(name, optional):
            return {"kind": "step_ref", "step_name": name, "optional": optional}
    raise _Extended


def decode(root: Value) -> n.Program:
    root.only("ir_version", "language_version", "name", "context", "steps", "emit")
    root["language_version"].choice([LANGUAGE_VERSION])
    return n.Program(
        root["name"].text(),
        context=tuple(map(_read_context, root["context"].items())),
        steps=tuple(map(_read_step, root["steps"].items())),
        emit=_read_emit(root["emit"]),
        span=root["name"].span,
    )


def _read_context(value: Value) -> n.ContextValue:
    value.only("name", "value")
    return n.ContextValue(value["name"].name(), value["value"].text(), span=value.span)


_STEP_KEYS = {
    "llm": ("expect", "next_target"),
    "agent": ("tools", "max_iters", "next_target"),
    "route": ("arms", "else_target"),
}


def _read_step(value: Value) -> n.Step:
    kind, span = value["kind"].choice(_STEP_KEYS), value.span
    value.only("kind", "name", "model", "prompt", *_STEP_KEYS[kind])
    shared = value["name"].name(), value["model"].text(), _read_terms(value["prompt"])
    if kind == "route":
        arms = tuple(map(_read_arm, value["arms"].items()))
        return n.RouteStep(*shared, arms, value["else_target"].optional_name(), span=span)
    then = value["next_target"].optional_name()
    if kind == "llm":
        return n.LlmStep(*shared, tuple(map(_read_rule, value["expect"].items())), then, span=span)
    tools = tuple(tool.name() for tool in value["tools"].items())
    return n.AgentStep(*shared, tools, value["max_iters"].scalar(int), then, span=span)


def _read_arm(value: Value) -> n.Arm:
    value.only("label", "target")
    return n.Arm(value["label"].name(), value["target"].name(), span=value.span)


def _read_rule(value: Value) -> n.Rule:
    match value["kind"].choice(("one_of", "matches", "max_chars", "nonempty")):
        case "one_of":
            value.only("kind", "values")
            return n.OneOf(tuple(one.name() for one in value["values"].items(1)), span=value.span)
        case "matches":
            value.only("kind", "pattern")
            return n.Matches(value["pattern"].text(), span=value.span)
        case "max_chars":
            value.only("kind", "limit")
            return n.MaxChars(value["limit"].scalar(int), span=value.span)
        case _:
            value.only("kind")
            return n.NonEmpty(span=value.span)


def _read_emit(value: Value) -> n.Emit:
    value.only("kind", "model", "expression")
    expression, model = _read_terms(value["expression"]), value["model"]
    if value["kind"].choice(("text", "llm")) == "llm":
        return n.EmitLlm(model.text(), expression, span=value.span)
    if model.data is not None:
        raise model.mistyped("null")
    return n.EmitText(expression, span=value.span)


def _read_terms(value: Value) -> n.Expr:
    value.only("terms")
    return as_text(operation("+", map(_read_term, value["terms"].items(1)), value.span))


def _read_term(value: Value) -> n.Expr:
    kind = value["kind"].choice(("literal", "context_ref", "input_ref", "step_ref"))
    if kind == "literal":
        value.only("kind", "value")
        return n.Constant(value["value"].text(), span=value.span)
    if kind == "step_ref":
        value.only("kind", "step_name", "optional")
        return n.StepRef(value["step_name"].text(), value["optional"].scalar(bool), span=value.span)
    value.only("kind", "name")
    reference = n.ContextRef if kind == "context_ref" else n.InputRef
    return reference(value["name"].text(), span=value.span)
