"""From text or a file to a checked `Program`. The only part of the front end that reads files."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from runtime_support.limits import MAX_IR_BYTES, MAX_NESTING

from .check import check
from .check.contracts import ContractProver
from .source import (
    Diagnostic,
    DiagnosticError,
    FileReader,
    ParseError,
    Source,
    Span,
    quote,
    source_of,
)
from .syntax import nodes as n
from .syntax.parser import parse, without_echoes
from .syntax.walk import imported_workflows
from .workflow_ir import load_ir_bytes, program_from_ir

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Analysis:
    program: n.Program | None
    """None if there is any error."""
    diagnostics: tuple[Diagnostic, ...]
    """File by file, imported ones first, and in source order within a file."""

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(found for found in self.diagnostics if found.is_error)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(found for found in self.diagnostics if not found.is_error)


def parse_program(source: str, path: StrPath | None = None, *, stored: bool = False) -> n.Program:
    """The checked program, or a `ParseError` with every error. Imports need `path`.

    A `stored` source was accepted earlier, so like Workflow IR it may have `+` on numbers or lists.
    """
    analysis = _Loader(None, stored).analyze(source, path)
    if analysis.program is None:
        raise ParseError(analysis.errors)
    return analysis.program


def analyze(text: str, path: StrPath | None = None) -> Analysis:
    """Every error and warning of a source text and of the files that it imports."""
    return _Loader(ContractProver()).analyze(text, path)


def analyze_file(path: StrPath, from_ir: bool = False) -> Analysis:
    """Like `analyze`, for a source or Workflow IR file, which need not exist or be readable."""
    name = os.fspath(path)
    try:
        if not from_ir:
            return analyze(FileReader().source(name).text, name)
        program = program_from_ir(load_ir_bytes(FileReader().read(name, MAX_IR_BYTES)))
        prover = ContractProver()
        diagnostics = [
            found
            for workflow in (*imported_workflows(program), program)
            for found in (*check(workflow).diagnostics, *prover.warnings(workflow))
        ]
    except DiagnosticError as error:
        program, diagnostics = None, list(error.diagnostics)
    named = (
        replace(found, source=Source(found.source.text if found.source else "", name))
        for found in diagnostics
    )
    return Analysis(program, tuple(named))


class _Loader:
    """Parses and checks each file once, however many others import it."""

    def __init__(self, prover: ContractProver | None, stored: bool = False) -> None:
        self._stored = stored
        self._prover = prover
        self._diagnostics: list[Diagnostic] = []
        self._loaded: dict[str, n.Program | None] = {}
        self._open: dict[str, str] = {}
        """The files being loaded, outermost first: each real path, and the path as named."""

    def analyze(self, text: str, path: StrPath | None) -> Analysis:
        try:
            program = self._load(source_of(text, None if path is None else os.fspath(path)))
        except ParseError as error:
            return Analysis(None, error.diagnostics)
        failed = any(found.is_error for found in self._diagnostics)
        return Analysis(None if failed else program, tuple(self._diagnostics))

    def _load(self, source: Source) -> n.Program:
        parsed = parse(source)
        program, remarks, found = parsed.program, parsed.remarks, list(parsed.errors)
        if self._stored:
            remarks = replace(remarks, additions=frozenset())
        text = source.text
        if found and "\n" not in text and "\r" in text and ("#" in text or "//" in text):
            message = "the lines end in a carriage return alone, so a comment hides all after it"
            hint = "save the file with LF or CRLF line endings"
            found.insert(0, Diagnostic("error", message, source, Span(), hint))
        if parsed.imports:
            imports: dict[int, n.Import] = {}
            for path in parsed.imports:
                try:
                    imported = self._import(source, path)
                except ParseError as error:
                    imported = None
                    found += error.diagnostics
                if imported is None or not imported.name:
                    remarks = replace(remarks, lacks_imports=True)
                else:
                    imports.setdefault(id(imported), n.Import(imported, span=path.span))
            program = replace(program, imports=tuple(imports.values()))
        found += without_echoes(check(program, remarks).diagnostics, parsed.garbled)
        if self._prover and not parsed.errors:
            found += [*parsed.warnings, *self._prover.warnings(program)]
        self._diagnostics += sorted(found, key=lambda one: one.span or Span(len(source.text)))
        return program

    def _import(self, importer: Source, path: n.Name) -> n.Program | None:
        def refusal(message: str, hint: str, *notes: str) -> ParseError:
            return ParseError([Diagnostic("error", message, importer, path.span, hint, notes)])

        if importer.path is None:
            hint = "compile it from a file or pass `path=`; to a server, send its Workflow IR"
            raise refusal("`import` needs to know which file this source is in", hint)
        name = str(Path(importer.path).parent / path.text)
        if not os.path.isfile(name):
            hint = "give the path of a workflow's file, relative to this one"
            raise refusal(f"cannot import {quote(path.text)}: there is no file {name[:300]}", hint)
        own, real = os.path.realpath(importer.path), os.path.realpath(name)
        if real in self._loaded:
            return self._loaded[real]
        self._open[own] = importer.path
        try:
            if real in self._open:
                cycle = [*list(self._open.values())[list(self._open).index(real) :], name]
                hint = "move what the files share into one that imports neither"
                raise refusal("imports form a cycle", hint, " imports ".join(cycle))
            if len(self._open) > MAX_NESTING:
                message = f"imports nest deeper than the limit of {MAX_NESTING}"
                raise refusal(message, "import the inner workflows from nearer the top")
            try:
                self._loaded[real] = self._load(FileReader().source(name))
            except ParseError as error:
                self._loaded[real] = None
                self._diagnostics += error.diagnostics
            return self._loaded[real]
        finally:
            del self._open[own]
