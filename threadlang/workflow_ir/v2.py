"""`threadlang.ir/v2`: a form for each node of the Program tree.

Stored runs are bound to these bytes, so a kind or key here never changes. A key has the name of
its node's field. A field that is added to a node goes into its form as a `Later`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from ..check import facts_of
from ..source import Span, quote
from ..syntax import nodes as n
from ..syntax.build import field_access, operation
from ..syntax.settings import MODEL_SETTINGS
from ..syntax.walk import imported_workflows
from .forms import Form, Later, M, OneOf, Reader, choice, many, optional, scalar, text_of
from .reading import Value, refusal

IR_VERSION = "threadlang.ir/v2"
LANGUAGE_VERSION = "threadlang/v2"

FORMS: dict[type[n.Node], Form] = {}
TITLES: dict[Form, str] = {}
"""What the hashes in a saved plan call each form. These never change either."""


def _form(
    node: type[n.Node], title: str, kind: str | None = None, /, **keys: Reader | Later
) -> Form:
    form = FORMS[node] = Form(_BUILDERS.get(node, node), kind, **keys)
    TITLES[form] = title
    return form


def _kind(node: type[M], title: str, kind: str, /, **keys: Reader | Later) -> OneOf[M]:
    return OneOf(_form(node, title, kind, **keys))


def _operation(operator: n.ChainOperator, operands: tuple[n.Expr, ...], span: Span) -> n.Node:
    if operator != "+" and len(operands) == 1:
        raise refusal(f"{span.json_path}.operands", "expected 2 or more items, found 1")
    return operation(operator, operands, span)


def _with_settings(node: Callable[..., n.Node], span: Span, **members: Any) -> n.Node:
    given = [(name, members.pop(name)) for name in MODEL_SETTINGS]
    settings = (n.Setting(name, value, span=span) for name, value in given if value is not None)
    return node(**members, settings=tuple(settings), span=span)


_BUILDERS: dict[type[n.Node], Callable[..., n.Node]] = {
    n.Operation: _operation,
    n.FieldAccess: field_access,
    **{step: partial(_with_settings, step) for step in (*get_args(n.ModelStep), n.ModelDecl)},
}

_TYPES = OneOf[n.TypeNode]()
_EXPRESSIONS = OneOf[n.Expr]()
_RULES = OneOf[n.Rule]()
_MEMBERS = OneOf[n.Step | n.Let]()
_BOUND = OneOf[n.Expr | n.For]()
_STATEMENTS = OneOf[n.Statement]()
_EMITS = OneOf[n.Emit]()

_TYPE, _EXPR, _BLOCK = _TYPES.read, _EXPRESSIONS.read, many(_STATEMENTS.read)
_NAME, _TEXT, _INT, _BOOL = Value.name, Value.text, scalar(int), scalar(bool)
_CHAIN, _COMPARISON = choice(*get_args(n.ChainOperator)), choice(*get_args(n.ComparisonOperator))
_PROMPT = text_of(_EXPR)
_ARGUMENTS = many(_form(n.Argument, "Argument", name=_NAME, value=_EXPR).read)

_NAMED = _kind(n.NamedType, "NamedType", "named", name=_TEXT)
_MEANS = Later(many(_TEXT), ())
_TYPE_KINDS = (
    _NAMED
    | _kind(n.UnionType, "UnionType", "union", members=many(_NAMED.read, 2))
    | _kind(n.ListType, "ListType", "list", item=_TYPE)
    | _kind(n.LabelsType, "LabelsType", "labels", labels=many(_NAME, 1), means=_MEANS)
    | _kind(n.NullableType, "NullableType", "nullable", inner=_TYPE)
)
_TYPES.fill(_TYPE_KINDS)

_LEN = Form(lambda value, span: n.FunctionCall("len", (value,), span=span), "len", value=_EXPR)
TITLES[_LEN] = "Length"
_EXPRESSION_KINDS = (
    _kind(n.Constant, "Constant", "literal", value=Value.literal)
    | _kind(n.ContextRef, "ContextRef", "context_ref", name=_TEXT)
    | _kind(n.InputRef, "InputRef", "input_ref", name=_TEXT)
    | _kind(
        n.StepRef, "StepRef", "step_ref", name=_TEXT, optional=_BOOL, messages=Later(_BOOL, False)
    )
    | _kind(n.Variable, "Variable", "variable", name=_TEXT)
    | _kind(n.Operation, "Operation", "operation", operator=_CHAIN, operands=many(_EXPR, 1))
    | _kind(n.Comparison, "Comparison", "comparison", operator=_COMPARISON, left=_EXPR, right=_EXPR)
    | _kind(n.Is, "Is", "is", value=_EXPR, type=_NAME)
    | _kind(n.Negation, "Negation", "not", operand=_EXPR)
    | _kind(n.FieldAccess, "FieldAccess", "field", value=_EXPR, fields=many(_NAME, 1))
    | OneOf[n.FunctionCall](_LEN)
    | _kind(n.FunctionCall, "FunctionCall", "function", function=_TEXT, arguments=many(_EXPR))
    | _kind(n.ListExpr, "ListExpr", "list", items=many(_EXPR))
    | _kind(n.RecordExpr, "RecordExpr", "record", record=_NAME, arguments=_ARGUMENTS)
)
_EXPRESSIONS.fill(_EXPRESSION_KINDS)

_RULE_KINDS = (
    _kind(n.OneOf, "OneOf", "one_of", values=many(_NAME, 1), means=_MEANS)
    | _kind(n.OneOfList, "OneOfList", "one_of_list", values=_EXPR)
    | _kind(n.Matches, "Matches", "matches", pattern=_TEXT)
    | _kind(n.MaxChars, "MaxChars", "max_chars", limit=_INT)
    | _kind(n.NonEmpty, "NonEmpty", "nonempty")
    | _kind(n.Check, "Check", "check", tool=_NAME, arguments=Later(_ARGUMENTS, ()))
)
_RULES.fill(_RULE_KINDS)

_MODEL_REF = _form(n.ModelRef, "ModelRef", name=_TEXT)


def _model(value: Value) -> object:
    return _MODEL_REF.read(value) if isinstance(value.data, dict) else value.text()


def _setting(kind: type[int] | type[float] | type[str]) -> Later:
    """Many writers of JSON spell the float 1.0 as `1`."""

    def read(value: Value) -> object:
        is_whole = kind is float and type(value.data) is int
        return float(str(value.data)) if is_whole else scalar(kind)(value)

    return Later(optional(read), None)


_THEN = optional(_NAME)
_MODEL_SETTINGS = {name: _setting(rule.type) for name, rule in MODEL_SETTINGS.items()}
_ASKING: dict[str, Reader] = {"name": _NAME, "model": _model, "prompt": _PROMPT}
_SETTINGS: dict[str, Reader | Later] = {
    "system": optional(_PROMPT),
    "history": Later(optional(_EXPR), None),
    "attach": Later(many(_EXPR), ()),
    **_MODEL_SETTINGS,
    "max_tokens": optional(_INT),  # Released with the format, so always present.
}
_TYPED = {"then": _THEN, **_SETTINGS, "returns": optional(_TYPE), "retries": optional(_INT)}
_INVOKING = {"arguments": _ARGUMENTS, "then": _THEN}
_ARMS = many(_form(n.Arm, "Arm", label=_NAME, target=_NAME, means=Later(_TEXT, "")).read)
_APPROVAL = _form(n.ToolApproval, "ToolApproval", tool=_NAME, condition=optional(_EXPR))
_MEMBER_KINDS = (
    _kind(n.LlmStep, "LlmStep", "llm", **_ASKING, expect=many(_RULES.read), **_TYPED)
    | _kind(
        n.AgentStep,
        "AgentStep",
        "agent",
        **_ASKING,
        tools=many(_NAME),
        max_iters=_INT,
        approve=Later(many(_APPROVAL.read), ()),
        expect=Later(many(_RULES.read), ()),
        **_TYPED,
    )
    | _kind(n.RouteStep, "RouteStep", "route", **_ASKING, arms=_ARMS, otherwise=_THEN, **_SETTINGS)
    | _kind(n.ToolStep, "ToolStep", "tool", name=_NAME, tool=_NAME, **_INVOKING)
    | _kind(n.CallStep, "CallStep", "call", name=_NAME, workflow=_NAME, **_INVOKING)
    | _kind(n.ApproveStep, "ApproveStep", "approve", name=_NAME, question=_PROMPT, then=_THEN)
    | _kind(
        n.AskStep,
        "AskStep",
        "ask",
        name=_NAME,
        question=_PROMPT,
        default=optional(_EXPR),
        returns=optional(_TYPE),
        then=_THEN,
    )
    | _kind(n.Let, "Let", "let", name=_NAME, value=_BOUND.read)
)
_MEMBERS.fill(_MEMBER_KINDS)

_CLAUSE = _form(n.Clause, "Clause", condition=_EXPR, body=_BLOCK)
_STATEMENT_KINDS = (
    _MEMBER_KINDS
    | _kind(n.If, "If", "if", clauses=many(_CLAUSE.read, 1), otherwise=_BLOCK)
    | _kind(
        n.For,
        "For",
        "for",
        variable=_NAME,
        items=_EXPR,
        body=_BLOCK,
        yields=optional(_form(n.Yield, "Yield", value=_EXPR, condition=optional(_EXPR)).read),
        limit=optional(_INT),
        parallel=_BOOL,
        counter=Later(optional(_NAME), None),
    )
    | _kind(n.While, "While", "while", condition=_EXPR, limit=_INT, body=_BLOCK)
    | _kind(n.Parallel, "Parallel", "parallel", members=many(_MEMBERS.read))
    | _kind(n.Try, "Try", "try", body=_BLOCK, problem=optional(_NAME), handler=_BLOCK)
    | _kind(n.Return, "Return", "return", value=_EXPR)
)
_STATEMENTS.fill(_STATEMENT_KINDS)
_BOUND.fill(_EXPRESSIONS | OneOf[n.For](FORMS[n.For]))

_EMIT_KINDS = (
    _kind(n.EmitText, "EmitText", "text", value=_PROMPT)
    | _kind(n.EmitLlm, "EmitLlm", "llm", model=_model, prompt=_PROMPT)
    | _kind(n.EmitValue, "EmitValue", "value", value=_EXPR)
)
_EMITS.fill(_EMIT_KINDS)

_LIMIT = Later(Value.literal, None)
_FIELDS = many(
    _form(
        n.Member,
        "Member",
        name=_NAME,
        type=_TYPE,
        default=optional(_EXPR),
        doc=_TEXT,
        min=_LIMIT,
        max=_LIMIT,
    ).read
)
_TOOL = _form(
    n.ToolDecl,
    "ToolDecl",
    name=_NAME,
    parameters=_FIELDS,
    returns=_TYPE,
    writes=_BOOL,
    idempotent=_BOOL,
    doc=_TEXT,
)
_MODEL = _form(
    n.ModelDecl,
    "ModelDecl",
    name=_NAME,
    provider=optional(_NAME),
    id=_TEXT,
    fallback=optional(_model),
    **_MODEL_SETTINGS,
)
_PROGRAM = _form(
    n.Program,
    "Program",
    name=_TEXT,
    emit=_EMITS.read,
    steps=_BLOCK,
    context=many(_form(n.ContextValue, "ContextValue", name=_NAME, value=_TEXT).read),
    inputs=optional(_FIELDS),
    imports=lambda _: (),  # They are names here, which `_read_program` looks up.
    records=many(_form(n.RecordDecl, "RecordDecl", name=_NAME, fields=_FIELDS, doc=_TEXT).read),
    tools=many(_TOOL.read),
    types=Later(
        many(_form(n.TypeDecl, "TypeDecl", name=_NAME, type=_TYPE, doc=Later(_TEXT, "")).read),
        (),
    ),
    models=Later(many(_MODEL.read), ()),
    has_thread=Later(_BOOL, True),
)


def encode(program: n.Program) -> dict[str, object]:
    return to_object(program) | {
        "ir_version": IR_VERSION,
        "language_version": LANGUAGE_VERSION,
        "workflows": [*map(to_object, imported_workflows(program))],
    }


def members(node: n.Node) -> tuple[Form, dict[str, object]]:
    """A node's form, and what stands under each key that is written."""
    if isinstance(node, n.FunctionCall) and node.function == "len" and len(node.arguments) == 1:
        return _LEN, {"value": node.arguments[0]}
    form, found = FORMS[type(node)], {}
    settings: dict[str, object] = {}
    if isinstance(node, n.ModelStep | n.ModelDecl):
        settings = dict.fromkeys(MODEL_SETTINGS) | {each.name: each.value for each in node.settings}
    for key, how in form.keys.items():
        value = settings[key] if key in settings else getattr(node, key)
        if not (isinstance(how, Later) and value == how.default):
            found[key] = value
    return form, found


def to_object(node: n.Node) -> dict[str, object]:
    form, found = members(node)
    written = dict(zip(found, map(_json, found.values()), strict=True))
    return written | {"kind": form.kind} if form.kind else written


def _json(value: object) -> object:
    if isinstance(value, tuple):
        return [*map(_json, value)]
    if isinstance(value, n.Name):
        return value.text
    if isinstance(value, n.Import):
        return value.program.name
    return to_object(value) if isinstance(value, n.Node) else value


def decode(root: Value) -> n.Program:
    """Checks each imported workflow as it is read, so that checking never recurses far."""
    root["language_version"].choice([LANGUAGE_VERSION])
    workflows: dict[str, n.Program] = {}
    entries = {}
    for entry in root["workflows"].items():
        workflow = _read_program(entry, workflows)
        if workflow.name in entries:
            raise entry.refusal(f"duplicate workflow {quote(workflow.name)}", "keep only one")
        facts_of(workflow)
        workflows[workflow.name], entries[workflow.name] = workflow, entry
    program = _read_program(root, workflows, "ir_version", "language_version", "workflows")
    for workflow in imported_workflows(program):
        del entries[workflow.name]
    for name, entry in entries.items():
        raise entry.refusal(f"nothing imports the workflow {quote(name)}", "remove it")
    return program


def _read_program(value: Value, workflows: dict[str, n.Program], *other_keys: str) -> n.Program:
    program: n.Program = _PROGRAM.read(value, *other_keys)
    if not program.has_thread and (program.steps or program.context or program.inputs):
        message = "a file with no thread cannot have steps, inputs or context values"
        raise value["has_thread"].refusal(message, "remove this key, or remove those")
    imports: dict[str, n.Import] = {}
    for entry in value["imports"].items():
        if (name := entry.text()) not in workflows:
            hint = "list it in `workflows`, before any workflow that imports it"
            raise entry.refusal(f"unknown workflow {quote(name)}", hint)
        imports.setdefault(name, n.Import(workflows[name], span=entry.span))
    return replace(program, imports=tuple(imports.values()), span=value["name"].span)
