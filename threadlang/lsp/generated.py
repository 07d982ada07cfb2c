"""Finds a source's generated modules, and a step's function in one. They are read, never run."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from os.path import commonprefix
from pathlib import Path

from lsprotocol import types as lsp

from ..codegen.build import UNPARSABLE, parse_python
from ..codegen.files import is_module_of
from ..codegen.layout import mirror
from ..source import Span, quote
from ..workflow_ir import fingerprint_of
from .navigation import step_around
from .project import Document, Project, Refusal
from .text import Text

_FLOW = "flow"


def modules(project: Project, document: Document) -> list[Path]:
    """The likeliest first. An editor may compile over these, so a doubtful one is left out.

    A module has only the name of its source's file, which several sources may share.
    """
    found = []
    for path in project.files(document, ".py") if document.path else ():
        with suppress(OSError):
            if is_module_of(path, document.file):
                found.append(path)
    if not found:
        return []
    name = Path(document.path or "").name
    uris = {project.uri_of(str(each)) for each in project.files(document, name.lower())}
    others = [project.document(uri) for uri in uris - {document.text.uri}]
    fits = {path: _fit(path, document) for path in found}
    return [
        path
        for path in sorted(found, key=fits.__getitem__, reverse=True)
        if all(fits[path] > _fit(path, other) for other in others if is_module_of(path, other.file))
    ]


def importers(project: Project, document: Document) -> Iterator[str]:
    """The URIs of the sources whose modules go stale when this one changes, at any remove."""
    for other in project.importers(document):
        imported = (text.uri for text in project.texts(other).values())
        if document.text.uri in imported:
            yield other.text.uri


def _fit(module: Path, document: Document) -> tuple[bool, int, bool]:
    """Whether it is beside the source, how many folders up they are alike, and if it is current."""
    folder, program = Path(document.path or "").parent, document.analysis.program
    alike = commonprefix([module.parent.parts[::-1], mirror(Path(*folder.parts[1:])).parts[::-1]])
    is_current = program is not None and fingerprint_of(program) in _code(module)
    return module.parent == folder, len(alike), is_current


def _code(module: Path) -> str:
    return module.read_text("utf-8-sig", errors="replace")


def function_of(project: Project, document: Document, offset: int) -> lsp.Location:
    """That of the step which is named or written at `offset`, or else the module's `flow`."""
    path = next(iter(modules(project, document)), None)
    if path is None:
        raise Refusal("this source has no generated module yet: run `threadlang compile` on it")
    code, step = _code(path), _step_at(document, offset)
    with suppress(*UNPARSABLE):
        if function := _function(parse_python(code), step):
            text = Text(project.uri_of(str(path)), code, project.units)
            line = text.offset(lsp.Position(function.lineno - 1, 0))
            start = line + len("async def ")
            return text.location(Span(start, start + len(function.name)))
    missing = quote(step or _FLOW)
    raise Refusal(f"{path.name} has no function for {missing}: run `threadlang compile` again")


def _step_at(document: Document, offset: int) -> str | None:
    mention = document.analysis.mention_at(offset)
    if mention and mention.symbol.kind == "step":
        return mention.symbol.name
    step = step_around(document, offset)
    return step.name.text if step else None


def _function(module: ast.Module, step: str | None) -> ast.AsyncFunctionDef | None:
    """A step's function may have another name, but it uses the constant that names the step."""
    functions = [each for each in module.body if isinstance(each, ast.AsyncFunctionDef)]
    if step is None:
        return next((each for each in functions if each.name == _FLOW), None)
    constants = set()
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(constant)], ast.Call(args=[ast.Constant(name), *_])):
                if name == step:
                    constants.add(constant)
    for function in functions:
        if any(isinstance(each, ast.Name) and each.id in constants for each in ast.walk(function)):
            return function
    return None
