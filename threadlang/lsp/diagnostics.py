"""Errors, warnings and hints as an editor shows them, and their quick fixes."""

from collections.abc import Iterator
from pathlib import PurePath

from lsprotocol import types as lsp

from ..analysis.cache_hints import cache_hints
from ..source import Diagnostic, Source, Span, quote
from ..syntax.parser import parse
from ..syntax.walk import imported_workflows
from .project import Document, Project
from .text import Text

_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "hint": lsp.DiagnosticSeverity.Hint,
}


def diagnostics(project: Project, document: Document) -> list[lsp.Diagnostic]:
    own = (found for found in document.analysis.diagnostics if document.is_own(found.source))
    return [*(_shown(document.text, found) for found in own), *_imported(project, document)]


def hints(document: Document) -> list[lsp.Diagnostic]:
    """These need the workflow lowered, which takes longer than checking it."""
    program = document.analysis.program
    return [_shown(document.text, found) for found in cache_hints(program)] if program else []


def quick_fixes(document: Document, where: lsp.Range) -> list[lsp.CodeAction]:
    text, actions = document.text, []
    start, end = text.offset(where.start), text.offset(where.end)
    for found in document.analysis.diagnostics:
        span, fix = found.span, found.fix
        if (
            fix
            and span
            and document.is_own(found.source)
            and span.start <= end
            and start <= span.end
        ):
            edit = lsp.WorkspaceEdit({text.uri: [text.edit(fix.span, fix.text)]})
            actions.append(
                lsp.CodeAction(
                    fix.title,
                    kind=lsp.CodeActionKind.QuickFix,
                    diagnostics=[_shown(text, found)],
                    is_preferred=True,
                    edit=edit,
                )
            )
    return actions


def _shown(text: Text, found: Diagnostic) -> lsp.Diagnostic:
    lines = [found.message, *(f"note: {note}" for note in found.notes)]
    if found.hint:
        lines.append(f"hint: {found.hint}")
    where, severity = text.range(found.span or Span()), _SEVERITIES[found.severity]
    return lsp.Diagnostic(where, "\n".join(lines), severity, source="threadlang")


def _imported(project: Project, document: Document) -> Iterator[lsp.Diagnostic]:
    """The first error of each imported file, at the `import` that leads to it."""
    errors = [found for found in document.analysis.errors if not document.is_own(found.source)]
    if not errors:
        return
    texts = project.texts(document)
    first = {found.source.path: found for found in reversed(errors) if found.source}
    for path, found in first.items():
        span = _import_of(document, path)
        message = (
            f"the imported file {quote(PurePath(path or '').name)} has an error: {found.message}"
        )
        shown = _shown(document.text, Diagnostic("error", message, span=span))
        there = texts.get(path, document.text).location(found.span or Span())
        shown.related_information = [lsp.DiagnosticRelatedInformation(there, found.message)]
        yield shown


def _import_of(document: Document, path: str | None) -> Span:
    for node in document.file.imports:
        for file in (node.program, *imported_workflows(node.program)):
            if file.source and file.source.path == path:
                return node.anchor
    # A file that is too broken to have a name is missing from the tree, but its `import` is not.
    kept = {node.anchor for node in document.file.imports}
    written = [name.span for _, name in parse(Source(document.text.source)).imports]
    return next((span for span in written if span not in kept), written[0])
