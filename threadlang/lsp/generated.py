"""Finds a source's generated modules, and a step's function in one. They are read, never run."""

import ast
from contextlib import suppress
from pathlib import Path

from lsprotocol import types as lsp

from ..codegen.build import UNPARSABLE, parse_python
from ..codegen.files import is_module_of
from ..source import Span, quote
from ..syntax import nodes as n
from ..syntax.walk import statements_in
from ..workflow_ir import fingerprint_of
from .project import Document, Project, Refusal
from .text import Text

_FLOW = "flow"


def modules(project: Project, document: Document) -> list[Path]:
    """The one beside the source comes first.

    A module names only its source's file, so one that lies beside another such file is that one's.
    """
    if document.path is None:
        return []
    own, found = Path(document.path), []
    for path in project.files(document, ".py"):
        with suppress(OSError):
            is_anothers = path.parent != own.parent and path.with_name(own.name).exists()
            if not is_anothers and is_module_of(path, document.file):
                found.append(path)
    return sorted(found, key=lambda path: path.parent != own.parent)


def function_of(project: Project, document: Document, offset: int) -> lsp.Location:
    """That of the step which is named or written at `offset`, or else the module's `flow`."""
    codes = {
        path: path.read_text("utf-8-sig", errors="replace") for path in modules(project, document)
    }
    if not codes:
        raise Refusal("this source has no generated module yet: run `threadlang compile` on it")
    fingerprint = fingerprint_of(program) if (program := document.analysis.program) else ""
    path = max(codes, key=lambda each: fingerprint in codes[each])
    step = _step_at(document, offset)
    with suppress(*UNPARSABLE):
        if function := _function(parse_python(codes[path]), step):
            text = Text(project.uri_of(str(path)), codes[path], project.units)
            line = text.offset(lsp.Position(function.lineno - 1, 0))
            start = line + len("async def ")
            return text.location(Span(start, start + len(function.name)))
    missing = quote(step or _FLOW)
    raise Refusal(f"{path.name} has no function for {missing}: run `threadlang compile` again")


def _step_at(document: Document, offset: int) -> str | None:
    mention = document.analysis.mention_at(offset)
    if mention and mention.symbol.kind == "step":
        return mention.symbol.name
    for step in statements_in(document.file.steps):
        if isinstance(step, n.Step) and step.span.start <= offset <= step.span.end:
            return step.name.text
    return None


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
