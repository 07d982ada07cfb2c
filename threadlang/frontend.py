"""From text or a file to a checked `Program`, with its imports, its errors and its names."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from runtime_support.limits import MAX_IR_BYTES, MAX_NESTING

from .check import check
from .check.contracts import ContractProver
from .check.index import Mention, Symbol
from .source import Diagnostic, DiagnosticError, FileReader, ParseError, Source, quote, source_of
from .source.diagnostics import in_source_order, too_deep
from .syntax import nodes as n
from .syntax.parser import parse
from .syntax.walk import imported_workflows
from .tree import Frozen

StrPath = str | os.PathLike[str]

_DISK = FileReader()


class Analysis(Frozen):
    files: tuple[n.Program, ...]
    """What was understood of each file, however broken: imported ones first, the one given last.

    `check(file).facts` has the types of as much as could be checked.
    """
    diagnostics: tuple[Diagnostic, ...]
    """File by file, and in source order within a file."""

    @property
    def program(self) -> n.Program | None:
        """The workflow, fit to run. None if there is any error."""
        return None if self.errors else self.files[-1]

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(found for found in self.diagnostics if found.is_error)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(found for found in self.diagnostics if not found.is_error)

    def mentions(self, of: Symbol | None = None) -> Iterator[Mention]:
        """The definitions and uses of a symbol, or of all, in the order of `diagnostics`."""
        for file in self.files:
            mentions = check(file).declared.index.mentions
            yield from (one for one in mentions if of in (None, one.symbol))

    def mention_at(self, offset: int) -> Mention | None:
        """The name that a cursor touches, in the file that was given."""
        mentions = check(self.files[-1]).declared.index.mentions
        return next((one for one in mentions if one.span.touches(offset)), None)


def parse_program(source: str, path: StrPath | None = None, *, stored: bool = False) -> n.Program:
    """The checked program, or a `ParseError` with every error. Imports need `path`.

    A `stored` source was accepted earlier, so like Workflow IR it may have `+` on numbers or lists.
    """
    analysis = _analysis(_Loader(_DISK, stored).files(source, path), None)
    if analysis.program is None:
        raise ParseError(analysis.errors)
    return analysis.program


def analyze(text: str, path: StrPath | None = None, reader: FileReader = _DISK) -> Analysis:
    """All that is known of a source text and of the files that it imports. It never raises."""
    return _analysis(_Loader(reader).files(text, path), ContractProver())


def analyze_file(path: StrPath, from_ir: bool = False, reader: FileReader = _DISK) -> Analysis:
    """Like `analyze`, for a source or Workflow IR file, which need not exist or be readable."""
    name = os.fspath(path)
    try:
        if not from_ir:
            return analyze(reader.source(name).text, name, reader)
        from .workflow_ir import load_ir_bytes  # Here, so that `check` starts sooner.

        program = load_ir_bytes(reader.read(name, MAX_IR_BYTES)).program
        files = [*imported_workflows(program), program]
    except DiagnosticError as error:
        files = [_unreadable(name, error)]
    analysis = _analysis(files, ContractProver())
    named = (
        replace(found, source=Source(found.source.text if found.source else "", name))
        for found in analysis.diagnostics
    )
    return replace(analysis, diagnostics=tuple(named))


def _analysis(files: Sequence[n.Program], prover: ContractProver | None) -> Analysis:
    diagnostics = []
    for file in files:
        report = check(file)
        proved = prover.warnings(file) if prover and not report.incomplete else ()
        diagnostics += in_source_order([*report.diagnostics, *proved])
    return Analysis(tuple(files), tuple(diagnostics))


def _unreadable(path: str | None, error: DiagnosticError) -> n.Program:
    """An empty program that has these errors."""
    parsed = parse(Source("", path))
    parsed.remarks.diagnostics = [*error.diagnostics]
    check(parsed.program, parsed.remarks)
    return parsed.program


class _Loader:
    """Parses and checks each file once, however many others import it."""

    def __init__(self, reader: FileReader, stored: bool = False) -> None:
        self._reader = reader
        self._stored = stored
        self._loaded: dict[str, n.Program] = {}
        self._declarations: dict[str, n.Program] = {}
        """The files with no thread, by name."""
        self._open: dict[str, str] = {}
        """The files being loaded, outermost first: each real path, and the path as named."""

    def files(self, text: str, path: StrPath | None) -> list[n.Program]:
        name = None if path is None else os.fspath(path)
        try:
            program = self._load(source_of(text, name))
        except ParseError as error:
            program = _unreadable(name, error)
        return [*{id(each): each for each in self._loaded.values()}.values(), program]

    def _load(self, source: Source) -> n.Program:
        parsed = parse(source)
        remarks = parsed.remarks
        imports: dict[int, n.Import] = {}
        for extent, path in parsed.imports:
            try:
                imported = self._import(source, path)
            except ParseError as error:
                imported = None
                remarks.diagnostics += error.diagnostics
            if imported and imported.name:
                imports.setdefault(id(imported), n.Import(imported, span=extent, head=path.span))
            else:
                remarks.lacks_imports = True
        program = replace(parsed.program, imports=tuple(imports.values()))
        if not program.has_thread:
            from .workflow_ir import declarations_name  # Here, so that `check` starts sooner.

            program = replace(program, name=declarations_name(program))
            same = self._declarations.setdefault(program.name, program)
            if same is not program and not remarks.diagnostics:
                return same  # Copies of one file are that file.
        if self._stored:
            remarks.additions.clear()
        check(program, remarks)
        return program

    def _import(self, importer: Source, path: n.Name) -> n.Program:
        def refusal(message: str, hint: str, *notes: str) -> ParseError:
            return ParseError([Diagnostic("error", message, importer, path.span, hint, notes)])

        if importer.path is None:
            hint = "compile it from a file or pass `path=`; to a server, send its Workflow IR"
            raise refusal("`import` needs to know which file this source is in", hint)
        name = str(Path(importer.path).parent / path.text)
        if not self._reader.exists(name):
            hint = "give the path of a .thread file, relative to this one"
            raise refusal(f"cannot import {quote(path.text)}: there is no file {name[:300]}", hint)
        own, real = self._reader.real_path(importer.path), self._reader.real_path(name)
        if real in self._loaded:
            return self._loaded[real]
        self._open[own] = importer.path
        try:
            if real in self._open:
                cycle = [*list(self._open.values())[list(self._open).index(real) :], name]
                hint = "move what the files share into one that imports neither"
                raise refusal("imports form a cycle", hint, " imports ".join(cycle))
            if len(self._open) > MAX_NESTING:
                raise refusal(*too_deep("imports"))
            try:
                self._loaded[real] = self._load(self._reader.source(name))
            except ParseError as error:
                self._loaded[real] = _unreadable(name, error)
            return self._loaded[real]
        finally:
            del self._open[own]
