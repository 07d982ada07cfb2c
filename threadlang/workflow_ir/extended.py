"""`threadlang.ir/v2`: the Program tree itself, as JSON.

A node is an object with a key for each of its fields, and a `kind` where its place allows several
classes. A `Name` is a string, and an import is the name of an entry in the top-level `workflows`.
Field names are therefore part of the format.
"""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin, get_type_hints

from ..check import facts_of
from ..diagnostics import quote
from ..syntax import nodes as n
from ..syntax.build import as_text, field_access, operation
from .reading import Value

IR_VERSION = "threadlang.ir/v2"
LANGUAGE_VERSION = "threadlang/v2"

_MAX_NODE_DEPTH = 170
"""Above any tree within the language's nesting limits, and well below Python's recursion limit."""

_KINDS: dict[type, str] = {
    n.NamedType: "named",
    n.ListType: "list",
    n.LabelsType: "labels",
    n.NullableType: "nullable",
    n.Constant: "literal",
    n.ContextRef: "context_ref",
    n.InputRef: "input_ref",
    n.StepRef: "step_ref",
    n.Variable: "variable",
    n.Operation: "operation",
    n.Comparison: "comparison",
    n.Negation: "not",
    n.FieldAccess: "field",
    n.Length: "len",
    n.ListExpr: "list",
    n.RecordExpr: "record",
    n.OneOf: "one_of",
    n.Matches: "matches",
    n.MaxChars: "max_chars",
    n.NonEmpty: "nonempty",
    n.Check: "check",
    n.LlmStep: "llm",
    n.AgentStep: "agent",
    n.RouteStep: "route",
    n.ToolStep: "tool",
    n.CallStep: "call",
    n.ApproveStep: "approve",
    n.Let: "let",
    n.If: "if",
    n.For: "for",
    n.While: "while",
    n.Parallel: "parallel",
    n.Return: "return",
    n.EmitText: "text",
    n.EmitLlm: "llm",
    n.EmitValue: "value",
}
_NEVER_EMPTY = {
    (n.LabelsType, "labels"),
    (n.Operation, "operands"),
    (n.FieldAccess, "fields"),
    (n.OneOf, "values"),
    (n.If, "clauses"),
}
_TEXT_KEYS = ("prompt", "system", "question")


def dependencies(program: n.Program) -> list[n.Program]:
    """Every workflow that `program` imports, directly or not: once each, after its own imports."""
    found: dict[str, n.Program] = {}

    def visit(importer: n.Program) -> None:
        for node in importer.imports:
            if node.program.name not in found:
                visit(node.program)
                found[node.program.name] = node.program

    visit(program)
    return list(found.values())


def encode(program: n.Program) -> dict[str, object]:
    return _encode_node(program) | {
        "ir_version": IR_VERSION,
        "language_version": LANGUAGE_VERSION,
        "workflows": [_encode_node(workflow) for workflow in dependencies(program)],
    }


def _encode_node(node: n.Node) -> dict[str, object]:
    cls: type = type(node)
    members: dict[str, object] = {"kind": _KINDS[cls]} if cls in _KINDS else {}
    for key in _fields(cls):
        members[key] = _encode(getattr(node, key))
    return members


def _encode(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_encode, value))
    if isinstance(value, n.Name):
        return value.text
    if isinstance(value, n.Import):
        return value.program.name
    return _encode_node(value) if isinstance(value, n.Node) else value


@cache
def _fields(cls: type) -> dict[str, object]:
    """The annotation of each field that is part of the document."""
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in fields(cls) if field.compare}


@cache
def _alternatives(annotation: object) -> tuple[tuple[object, ...], dict[str, type]]:
    """The members of a union, and those of them that have a `kind`."""
    is_union = get_origin(annotation) in (Union, UnionType)
    members = get_args(annotation) if is_union else (annotation,)
    return members, {_KINDS[cls]: cls for cls in members if isinstance(cls, type) and cls in _KINDS}


def decode(root: Value) -> n.Program:
    """Checks each imported workflow as it is read, so that checking never recurses far."""
    root["language_version"].choice([LANGUAGE_VERSION])
    decoder = _Decoder()
    entries = {}
    for entry in root["workflows"].items():
        workflow = decoder.program(entry)
        if workflow.name in entries:
            raise entry.refusal(f"duplicate workflow {quote(workflow.name)}", "keep only one")
        facts_of(workflow)
        decoder.workflows[workflow.name], entries[workflow.name] = workflow, entry
    program = decoder.program(root, "ir_version", "language_version", "workflows")
    for workflow in dependencies(program):
        del entries[workflow.name]
    for name, entry in entries.items():
        raise entry.refusal(f"nothing imports the workflow {quote(name)}", "remove it")
    return program


class _Decoder:
    def __init__(self) -> None:
        self.workflows: dict[str, n.Program] = {}

    def program(self, value: Value, *other_keys: str) -> n.Program:
        program = self._node(value, n.Program, 0, other_keys)
        assert isinstance(program, n.Program)
        imports: dict[str, n.Import] = {}
        for node in program.imports:
            imports.setdefault(node.program.name, node)
        return replace(program, imports=tuple(imports.values()), span=value["name"].span)

    def _node(self, value: Value, cls: type, depth: int, other_keys: tuple[str, ...]) -> object:
        if depth > _MAX_NODE_DEPTH:
            raise value.refusal("the document nests too deeply")
        annotations = _fields(cls)
        value.only(*annotations, *other_keys)
        members = {}
        for key, annotation in annotations.items():
            member = self._value(value[key], annotation, depth + 1)
            if member == () and (cls, key) in _NEVER_EMPTY:
                value[key].items(at_least=1)
            if isinstance(member, n.Operation) and (key in _TEXT_KEYS or cls is n.EmitText):
                member = as_text(member)
            members[key] = member
        build: Callable[..., object] = cls
        node = build(**members, span=value.span)
        if isinstance(node, n.Operation):
            value["operands"].items(at_least=1 if node.operator == "+" else 2)
            return operation(node.operator, node.operands, node.span)
        if isinstance(node, n.FieldAccess):
            return field_access(node.value, node.fields, node.span)
        return node

    def _value(self, value: Value, annotation: object, depth: int) -> object:
        members, kinds = _alternatives(annotation)
        if value.data is None and NoneType in members:
            return None
        if kinds:
            return self._node(value, kinds[value["kind"].choice(kinds)], depth, ("kind",))
        first = members[0]
        if get_origin(first) is tuple:
            items = []
            for item in value.items():
                items.append(self._value(item, get_args(first)[0], depth))
            return tuple(items)
        if get_origin(first) is Literal:
            return value.choice(get_args(first))
        if first is n.Name:
            return value.name()
        if first is n.Import:
            return self._import(value)
        if isinstance(first, type) and issubclass(first, n.Node):
            return self._node(value, first, depth, ())
        if type(value.data) not in members:
            wanted = {str: "a string", int: "an integer", bool: "true or false"}
            expected = next(words for kind, words in wanted.items() if kind is first)
            raise value.mistyped("a literal" if float in members else expected)
        return value.text() if isinstance(value.data, str) else value.data

    def _import(self, value: Value) -> n.Import:
        if (name := value.text()) not in self.workflows:
            hint = "list it in `workflows`, before any workflow that imports it"
            raise value.refusal(f"unknown workflow {quote(name)}", hint)
        return n.Import(self.workflows[name], span=value.span)
