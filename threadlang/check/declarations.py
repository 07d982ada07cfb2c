"""Checks what a file declares and imports, and resolves types as written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import assert_never

from runtime_support import TAG, Bounds
from runtime_support.limits import MAX_NESTING

from ..source import Diagnostic, Span, quote
from ..source.diagnostics import change_to, too_deep
from ..syntax import nodes as n
from ..syntax.names import VALUE_WORDS
from ..syntax.remarks import Remarks
from ..tree import Frozen
from .bounds import bounds_of
from .facts import DeclaredModel, Facts, ToolSignature
from .functions import FUNCTIONS
from .index import Definition, Index, Kind, MemberKind
from .models import Models
from .relations import UNKNOWN, describe, list_of, nullable, records_in
from .reporter import Reporter
from .types import (
    BUILT_IN_RECORDS,
    FILE,
    Field,
    Labels,
    Record,
    Scalar,
    Type,
    Union,
    depth_of,
    named_type_doc,
)

_SCALARS = {name: Scalar(name) for name in ("string", "int", "float", "bool")}
Named = Record | Labels | Union
_Documented = n.RecordDecl | n.TypeDecl | n.ToolDecl | n.Member

_OTHER_SPELLINGS = {"str": "string", "text": "string", "number": "float", "boolean": "bool"}
_KINDS_OF_FILE = {"file", "image", "pdf", "document", "attachment", "bytes", "path", "png", "jpeg"}


class Report(Frozen):
    """The outcome of checking one file. It holds no reference to that file's `Program`."""

    facts: Facts
    """Where there are errors, what they touch is missing or has the type `UNKNOWN`."""
    diagnostics: tuple[Diagnostic, ...]
    declared: Declarations
    remarks: Remarks

    @property
    def incomplete(self) -> bool:
        """Whether a syntax error cost part of the file."""
        return bool(self.remarks.unsure)


class Declarations:
    def __init__(self, program: n.Program, imports: Sequence[Report], report: Reporter) -> None:
        self.report = report
        self.index = Index(program.source)
        self._workflow = program.name
        self.imports: dict[str, Report] = {}
        self.workflows: dict[str, n.Program] = {}
        """Every workflow that it imports, directly or not."""
        self.all_tools: dict[str, tuple[str, ToolSignature]] = {}
        """Its tools and those of `workflows`, each with a workflow that declares it."""
        self.import_depth = 0
        self._imported_types: dict[str, list[Named]] = {}
        self.unions: dict[Union, None] = {}
        """Those that are written here or in an import. Unlike records can be joined as these."""
        self._imported_models: list[tuple[str, DeclaredModel]] = []
        self.tools: dict[str, ToolSignature] = {}
        """Its own, and those of the files of declarations that it imports."""
        self.partial_imports = report.remarks.lacks_imports or any(r.incomplete for r in imports)
        for node, imported in zip(program.imports, imports, strict=True):
            self._import(node, imported)
        self.callees: dict[str, Report] = {
            name: imported
            for name, imported in self.imports.items()
            if name in self.workflows and self.workflows[name].has_thread
        }
        """The imports that a `call` step can name."""

        report.name(program.name, program.anchor)
        self.types: dict[str, Named] = {}
        declarations: list[n.RecordDecl | n.TypeDecl] = [*program.records, *program.types]
        self._type_nodes = {each.name.text: each for each in reversed(declarations)}
        report.distinct((each.name for each in declarations), "type")
        self._declare_types(declarations)
        report.partial_records |= self.types.keys() & report.remarks.unsure

        report.distinct((tool.name for tool in program.tools), "tool")
        self.own_tools: dict[str, ToolSignature] = {
            tool.name.text: self._tool(tool) for tool in program.tools
        }
        self.tools |= self.own_tools

        self.models = Models(
            program, self._imported_models, report, self.index, self.partial_imports
        )

        self.inputs: dict[str, Type] | None = None
        self.input_bounds: dict[str, Bounds] = {}
        if program.inputs is not None:
            inputs = self._members(program.inputs, "input", program.name)
            self.inputs = {one.name: one.type for one in inputs}
            self.input_bounds = {one.name: one.bounds for one in inputs if one.bounds}

        report.distinct((value.name for value in program.context), "context value")
        self.context = {value.name.text: value for value in program.context}
        for value in program.context:
            report.name(value.name.text, value.name.span)
            report.text(value.value, value.anchor)
            definition = Definition(value.span, Scalar.STRING)
            self.index.define("context", value.name, definition, program.name)

    def _import(self, node: n.Import, imported: Report) -> None:
        program, theirs = node.program, imported.declared
        for name, workflow in (*theirs.workflows.items(), (program.name, program)):
            if name == self._workflow or self.workflows.setdefault(name, workflow) is not workflow:
                message = f"this import brings in a second workflow named {quote(name)}"
                self.report.error(node.anchor, message, "rename one of the threads")
        for owner, tool in theirs.all_tools.values():
            self._share_tool(owner, tool, node.anchor)
        if theirs.import_depth == MAX_NESTING:
            self.report.error(node.anchor, *too_deep("imports"))
        self.report.partial_records |= theirs.report.partial_records
        self.import_depth = max(self.import_depth, theirs.import_depth + 1)
        if self.imports.setdefault(program.name, imported) is imported:
            self.unions |= theirs.unions
            for record in (*imported.facts.records, *imported.facts.aliases):
                self._imported_types.setdefault(record.name, []).append(record)
            title = self._title(program.name)
            self._imported_models += [(title, model) for model in theirs.models.own.values()]
            if not program.has_thread:
                self.tools |= theirs.own_tools

    def _title(self, workflow: str) -> str:
        """What a message calls an imported file: by its thread, or else by its path."""
        program = self.workflows.get(workflow)
        source = program.source if program and not program.has_thread else None
        return source.path if source and source.path else workflow

    def _share_tool(self, owner: str, tool: ToolSignature, span: Span) -> None:
        first_owner, first = self.all_tools.setdefault(tool.name, (owner, tool))
        if first_owner != owner and _shape(first) != _shape(tool):
            owners = " and ".join(quote(self._title(each)) for each in (first_owner, owner))
            self.report.error(
                span,
                f"{owners} declare the tool {quote(tool.name)} differently",
                "give it the same parameters, result and effects in both, or rename one",
                "one function serves both declarations in a run",
            )

    def _declare_types(self, declarations: Sequence[n.RecordDecl | n.TypeDecl]) -> None:
        """Depth first, so that each comes after those it uses, on a stack of our own."""
        started: set[str] = set()
        stack = [(each, False) for each in reversed(declarations)]
        while stack:
            node, ready = stack.pop()
            name = node.name.text
            if ready:
                if name in _SCALARS or name in VALUE_WORDS:
                    message = f"{quote(name)} is built in, and cannot name a type"
                    self.report.error(node.name.span, message, f"call it `{name.title()}`, say")
                self.types[name] = (
                    self._alias(node) if isinstance(node, n.TypeDecl) else self._record(node)
                )
            elif name not in started:
                started.add(name)
                stack.append((node, True))
                parts = (
                    [node.type] if isinstance(node, n.TypeDecl) else [f.type for f in node.fields]
                )
                for used in reversed([name for part in parts for name in _names_in(part)]):
                    if used in self._type_nodes:
                        stack.append((self._type_nodes[used], False))

    def _alias(self, node: n.TypeDecl) -> Named:
        name, written = node.name, self.type(node.type)
        type_: Named = UNKNOWN
        if isinstance(written, Labels | Union):
            type_ = replace(written, name=name.text, workflow=self._workflow, doc=node.doc)
        elif written is not UNKNOWN:
            message = f"`type ... =` names labels or a union, but this is {describe(written)}"
            hint = 'write `type Size = "small" | "large"` or `type Reply = Answer | Refusal`'
            self.report.error(node.type.span, message, hint)
        if isinstance(type_, Union):  # So that what is joined as this union has its name.
            self.unions.pop(type_, None)
            self.unions[type_] = None
        self._define("record", node, type_, self._workflow)
        return type_

    def _record(self, node: n.RecordDecl) -> Record:
        name = node.name.text
        fields = self._members(node.fields, "field", self._workflow, name)
        record = Record(name, self._workflow, fields, node.doc)
        self._define("record", node, record, self._workflow)
        return record if self.shallow(record, node.name.span) is record else UNKNOWN

    def _tool(self, node: n.ToolDecl) -> ToolSignature:
        name = node.name.text
        if node.idempotent and not node.writes:
            hint = "write `writes idempotent`, or remove it if the tool only reads"
            self.report.error(node.anchor, "`idempotent` is for a tool that `writes`", hint)
        parameters = self._members(node.parameters, "parameter", name)
        returns = self.type(node.returns)
        tool = ToolSignature(name, parameters, returns, node.writes, node.idempotent, node.doc)
        self._define("tool", node, returns)
        self._share_tool(self._workflow, tool, node.anchor)
        return tool

    def _members(
        self, members: Sequence[n.Member], kind: MemberKind, *owner: str
    ) -> tuple[Field, ...]:
        self.report.distinct((member.name for member in members), kind)
        fields = tuple(self._field(one, kind) for one in members)
        for member, field in zip(members, fields, strict=True):
            self._define(kind, member, field.type, *owner)
            if member.default and kind != "input":
                hint = "remove it; with `?` after its type, it may be left out and is null"
                self.report.error(member.default.span, f"a {kind} cannot have a default", hint)
            if member.doc and kind == "input":
                self.report.error(member.anchor, "an input cannot have a `doc`", "make it empty")
        return fields

    def _field(self, member: n.Member, kind: MemberKind) -> Field:
        type_ = self.type(member.type)
        docs = [member.doc, named_type_doc(type_) if kind != "input" else ""]
        return Field(
            member.name.text,
            type_,
            "\n".join(filter(None, docs)),
            bounds_of(member, type_, kind, self.report),
        )

    def _define(self, kind: Kind, node: _Documented, type_: Type, *owner: str) -> None:
        if isinstance(node, n.ToolDecl):
            self.report.tool_name(node.name)
        else:
            self.report.name(node.name.text, node.name.span)
        self.report.text(node.doc, node.anchor)
        doc = node.doc or (node.input_doc if isinstance(node, n.Member) else "")
        self.index.define(kind, node.name, Definition(node.span, type_, doc), *owner)

    def type(self, node: n.TypeNode) -> Type:
        match node:
            case n.NamedType(name):
                return _SCALARS.get(name) or self.named(name, node.span)
            case n.ListType(item):
                return self.shallow(list_of(self.type(item)), node.span)
            case n.LabelsType(labels, means):
                return self.labels(labels, "label", fold=False, means=means)
            case n.UnionType():
                return self._union(node)
            case n.NullableType(inner):
                if isinstance(inner, n.NullableType):
                    self.report.error(node.span, "this type is nullable twice", "keep one")
                return nullable(self.type(inner))
            case _:
                assert_never(node)

    def labels(
        self, labels: Sequence[n.Name], what: str, fold: bool, means: Sequence[str] = ()
    ) -> Labels:
        self.report.distinct(labels, what, fold)
        if means and len(means) != len(labels):
            hint = 'give one for each, which may be `""`'
            self.report.error(labels[0].span, "the meanings do not match the labels", hint)
        meant = {label.text: text for label, text in zip(labels, means, strict=False) if text}
        type_ = Labels(tuple(dict.fromkeys(label.text for label in labels)), tuple(meant.items()))
        for label in labels:
            self.report.text(label.text, label.span)
            self.report.text(meaning := meant.get(label.text, ""), label.span)
            self.index.define("label", label, Definition(label.span, type_, meaning))
        return type_

    def _union(self, node: n.UnionType) -> Type:
        records: dict[str, Record] = {}
        for member in node.members:
            if (type_ := self.type(member)) is UNKNOWN:
                return UNKNOWN
            if not records_in(type_) or type_ is FILE:
                message = f"a union is of records, but this is {describe(type_)}"
                hint = "put it in a record's field; for a value that may be null, write `T?`"
                self.report.error(member.span, message, hint)
                return UNKNOWN
            for record in records_in(type_):
                if TAG in record.types:
                    message = (
                        f"{describe(record)} has a field called `{TAG}`, so no union can hold it"
                    )
                    note = f"a union's JSON uses `{TAG}` for the name of the record"
                    self.report.error(member.span, message, "rename the field to `kind`, say", note)
                if record.name in records:
                    message = f"this union has {describe(record)} twice"
                    self.report.error(member.span, message, "keep only one")
                    return UNKNOWN
                records[record.name] = record
        union = Union(tuple(records.values()))
        self.unions[union] = None
        return union

    def record(self, name: str, span: Span) -> Record:
        """The record that an expression makes."""
        if (found := self.named(name, span)) is FILE:
            hint = "take it as an input of type `file`, or from a tool that returns one"
            self.report.error(span, "a workflow cannot make a file", hint)
        if isinstance(found, Record):
            return found
        hint = "write the label as a string"
        if isinstance(found, Union):
            hint = f"make one of its records, as in `{found.records[0].name[:60]}(...)`"
        self.report.error(span, f"{quote(name)} is not a record", hint)
        return UNKNOWN

    def named(self, name: str, span: Span) -> Named:
        imported = self._imported_types.get(name, [])
        if name in self._type_nodes or len(imported) == 1:
            owner = self._workflow if name in self._type_nodes else imported[0].workflow
            self.index.use("record", name, span, owner)
        if name in self.types:
            return self.types[name]
        if name in self._type_nodes:
            hint = "records cannot be recursive: use a flat list, with an id in place of the link"
            self.report.error(span, f"the type {quote(name)} would contain itself", hint)
        elif len(imported) == 1:
            return imported[0]
        elif imported:
            owners = " and ".join(quote(self._title(record.workflow)) for record in imported[:2])
            message = f"the type {quote(name)} is ambiguous: {owners} both declare it"
            self.report.error(span, message, "rename one of them")
        elif name == FILE.name:
            return FILE
        elif name.lower() in _KINDS_OF_FILE:
            hint = "write `file`, which takes images, PDFs and text; a model step can `attach` it"
            self.report.error(span, f"unknown type `{name}`", hint)
        elif name in BUILT_IN_RECORDS:
            return BUILT_IN_RECORDS[name]
        elif name in FUNCTIONS:
            values = ", ".join(each.name for each in FUNCTIONS[name].parameters)
            hint = f"write `{name}({values})`, with no names before the values"
            self.report.error(span, f"`{name}` is a function, not a type", hint)
        elif name in _OTHER_SPELLINGS:
            fix = change_to(_OTHER_SPELLINGS[name], span)
            self.report.error(span, f"unknown type `{name}`", f"write `{fix.text}`", fix=fix)
        elif not self.partial_imports:
            few = len(self._type_nodes) + len(self._imported_types) < 1000
            names = *_SCALARS, "file", *BUILT_IN_RECORDS
            known = [*names, *self._type_nodes, *self._imported_types] if few else []
            hint = "declare it with `type`, or import the file that does"
            self.report.unknown(span, "type", name, known, hint)
        return UNKNOWN

    def visible_types(self) -> dict[str, Type]:
        """All that a type's name in this file can stand for."""
        imported = {name: found[0] for name, found in self._imported_types.items()}
        return {**_SCALARS, FILE.name: FILE, **BUILT_IN_RECORDS, **imported, **self.types}

    def shallow(self, type_: Type, span: Span) -> Type:
        """`type_`, if it is within the nesting limit."""
        if depth_of(type_) <= MAX_NESTING:
            return type_
        self.report.error(span, *too_deep("lists and records"))
        return UNKNOWN


def _names_in(node: n.TypeNode) -> Iterator[str]:
    match node:
        case n.NamedType(name):
            yield name
        case n.UnionType(members):
            yield from (member.name for member in members)
        case n.ListType(inner) | n.NullableType(inner):
            yield from _names_in(inner)
        case n.LabelsType():
            pass
        case _:
            assert_never(node)


def _shape(tool: ToolSignature) -> object:
    parameters = [(parameter.name, parameter.type) for parameter in tool.parameters]
    return parameters, tool.returns, tool.writes, tool.idempotent
