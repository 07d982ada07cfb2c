"""Checks what a file declares and imports, and resolves types as written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runtime_support.limits import MAX_NESTING

from ..source import Diagnostic, Span, quote
from ..syntax import nodes as n
from .facts import Facts, ToolSignature
from .relations import UNKNOWN, list_of, nullable
from .reporter import Reporter
from .types import Field, Labels, Record, Scalar, Type, depth_of

_SCALARS = {
    scalar.value: scalar for scalar in (Scalar.STRING, Scalar.INT, Scalar.FLOAT, Scalar.BOOL)
}
_NOT_RECORDS = {*_SCALARS, "true", "false", "null", "len", "context", "inputs", "steps"}
_OTHER_SPELLINGS = {"str": "string", "text": "string", "number": "float", "boolean": "bool"}


@dataclass(frozen=True, slots=True)
class Report:
    """The outcome of checking one file. It holds no reference to that file's `Program`."""

    facts: Facts
    """Complete only if there are no errors."""
    diagnostics: tuple[Diagnostic, ...]
    workflows: Mapping[str, n.Program]
    """Every workflow that it imports, directly or not."""
    tools: Mapping[str, tuple[str, ToolSignature]]
    """Its tools and those of `workflows`, each with a workflow that declares it."""
    import_depth: int
    required_inputs: tuple[str, ...]
    """Those of `facts`, in source order."""
    incomplete: bool
    """Whether a syntax error cost part of the file."""


class Declarations:
    def __init__(self, program: n.Program, imports: Sequence[Report], report: Reporter) -> None:
        self.report = report
        self._workflow = program.name
        self.imports: dict[str, Report] = {}
        self.workflows: dict[str, n.Program] = {}
        self.all_tools: dict[str, tuple[str, ToolSignature]] = {}
        self.import_depth = 0
        self._imported_records: dict[str, list[Record]] = {}
        self.partial_imports = report.remarks.lacks_imports or any(r.incomplete for r in imports)
        for node, imported in zip(program.imports, imports, strict=True):
            self._import(node, imported)

        report.name(program.name, program.span)
        self.records: dict[str, Record] = {}
        self._record_nodes = {record.name.text: record for record in reversed(program.records)}
        report.distinct((record.name for record in program.records), "type")
        self._declare_records(program.records)

        report.distinct((tool.name for tool in program.tools), "tool")
        self.tools = {tool.name.text: self._tool(tool) for tool in program.tools}

        self.inputs: dict[str, Type] | None = None
        if program.inputs is not None:
            self.inputs = {one.name: one.type for one in self._members(program.inputs, "input")}

        report.distinct((value.name for value in program.context), "context value")
        self.context = {value.name.text: value for value in program.context}
        for value in program.context:
            report.name(value.name.text, value.name.span)
            report.text(value.value, value.span)

    def _import(self, node: n.Import, imported: Report) -> None:
        program = node.program
        for name, workflow in (*imported.workflows.items(), (program.name, program)):
            if name == self._workflow or self.workflows.setdefault(name, workflow) is not workflow:
                message = f"this import brings in a second workflow named {quote(name)}"
                self.report.error(node.span, message, "rename one of the threads")
        for owner, tool in imported.tools.values():
            self._share_tool(owner, tool, node.span)
        if imported.import_depth == MAX_NESTING:
            message = f"imports nest deeper than the limit of {MAX_NESTING}"
            self.report.error(node.span, message, "import the inner workflows from nearer the top")
        self.import_depth = max(self.import_depth, imported.import_depth + 1)
        if self.imports.setdefault(program.name, imported) is imported:
            for record in imported.facts.records:
                self._imported_records.setdefault(record.name, []).append(record)

    def _share_tool(self, owner: str, tool: ToolSignature, span: Span) -> None:
        first_owner, first = self.all_tools.setdefault(tool.name, (owner, tool))
        if first_owner != owner and _shape(first) != _shape(tool):
            owners = f"{quote(first_owner)} and {quote(owner)}"
            self.report.error(
                span,
                f"{owners} declare the tool {quote(tool.name)} differently",
                "give it the same parameters, result and effects in both, or rename one",
                "one function serves both declarations in a run",
            )

    def _declare_records(self, records: Sequence[n.RecordDecl]) -> None:
        """Depth first, so that each comes after those it uses, on a stack of our own."""
        started: set[str] = set()
        stack = [(record, False) for record in reversed(records)]
        while stack:
            node, ready = stack.pop()
            if ready:
                self.records[node.name.text] = self._record(node)
            elif node.name.text not in started:
                started.add(node.name.text)
                stack.append((node, True))
                for member in reversed(node.fields):
                    if used := self._record_nodes.get(_base_name(member.type)):
                        stack.append((used, False))

    def _record(self, node: n.RecordDecl) -> Record:
        name = node.name.text
        self.report.name(name, node.name.span)
        self.report.text(node.doc, node.span)
        if name in _NOT_RECORDS:
            message = f"{quote(name)} is built in, and cannot name a type"
            self.report.error(node.name.span, message, f"call it `{name.title()}`, say")
        record = Record(name, self._workflow, self._members(node.fields, "field"), node.doc)
        return record if self.shallow(record, node.name.span) is record else UNKNOWN

    def _tool(self, node: n.ToolDecl) -> ToolSignature:
        self.report.name(node.name.text, node.name.span)
        self.report.text(node.doc, node.span)
        if node.idempotent and not node.writes:
            hint = "write `writes idempotent`, or remove it if the tool only reads"
            self.report.error(node.span, "`idempotent` is for a tool that `writes`", hint)
        parameters, returns = self._members(node.parameters, "parameter"), self.type(node.returns)
        tool = ToolSignature(
            node.name.text, parameters, returns, node.writes, node.idempotent, node.doc
        )
        self._share_tool(self._workflow, tool, node.span)
        return tool

    def _members(self, members: Sequence[n.Member], what: str) -> tuple[Field, ...]:
        self.report.distinct((member.name for member in members), what)
        for member in members:
            self.report.name(member.name.text, member.name.span)
            self.report.text(member.doc, member.span)
            if member.default and what != "input":
                hint = "remove it; with `?` after its type, it may be left out and is null"
                self.report.error(member.default.span, f"a {what} cannot have a default", hint)
            if member.doc and what == "input":
                self.report.error(member.span, "an input cannot have a `doc`", "make it empty")
        return tuple(Field(one.name.text, self.type(one.type), one.doc) for one in members)

    def type(self, node: n.TypeNode) -> Type:
        match node:
            case n.NamedType(name):
                return _SCALARS.get(name) or self.record(name, node.span)
            case n.ListType(item):
                return self.shallow(list_of(self.type(item)), node.span)
            case n.LabelsType(labels):
                return Labels(self.report.labels(labels, "label", fold=False))
            case n.NullableType(inner):
                if isinstance(inner, n.NullableType):
                    self.report.error(node.span, "this type is nullable twice", "keep one")
                return nullable(self.type(inner))

    def record(self, name: str, span: Span) -> Record:
        if name in self.records:
            return self.records[name]
        imported = self._imported_records.get(name, [])
        if name in self._record_nodes:
            hint = "records cannot be recursive: use a flat list, with an id in place of the link"
            self.report.error(span, f"the type {quote(name)} would contain itself", hint)
        elif len(imported) == 1:
            return imported[0]
        elif imported:
            owners = " and ".join(quote(record.workflow) for record in imported[:2])
            message = f"the type {quote(name)} is ambiguous: {owners} both declare it"
            self.report.error(span, message, "rename one of them")
        elif name in _OTHER_SPELLINGS:
            self.report.error(span, f"unknown type `{name}`", f"write `{_OTHER_SPELLINGS[name]}`")
        elif not self.partial_imports:
            few = len(self._record_nodes) + len(self._imported_records) < 1000
            known = [*_SCALARS, *self._record_nodes, *self._imported_records] if few else []
            fix = "declare it with `type`, or import the file that does"
            self.report.unknown(span, "type", name, known, fix)
        return UNKNOWN

    def shallow(self, type_: Type, span: Span) -> Type:
        """`type_`, if it is within the nesting limit."""
        if depth_of(type_) <= MAX_NESTING:
            return type_
        message = f"lists and records nest deeper than the limit of {MAX_NESTING}"
        self.report.error(span, message, "use a flatter type")
        return UNKNOWN

    def tool(self, name: n.Name) -> ToolSignature | None:
        if name.text not in self.tools:
            fix = "declare it above the thread: `tool name(parameter: string) -> string`"
            self.report.unknown(name.span, "tool", name.text, self.tools, fix)
        return self.tools.get(name.text)


def _base_name(node: n.TypeNode) -> str:
    while isinstance(node, n.ListType | n.NullableType):
        node = node.item if isinstance(node, n.ListType) else node.inner
    return node.name if isinstance(node, n.NamedType) else ""


def _shape(tool: ToolSignature) -> object:
    parameters = [(parameter.name, parameter.type) for parameter in tool.parameters]
    return parameters, tool.returns, tool.writes, tool.idempotent
