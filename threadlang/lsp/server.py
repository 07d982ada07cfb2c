"""Connects the protocol's messages to the features, on pygls."""

import asyncio
import gc
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from .. import __version__
from ..analysis.graph import mermaid
from ..source import ParseError, Span
from ..syntax.formatter import format_source
from ..syntax.nodes import NO_THREAD
from . import completion, generated, navigation
from .diagnostics import diagnostics, hints, quick_fixes
from .hover import hover
from .project import Document, Project, Refusal
from .rename import rename

_GATHER_SECONDS = 0.003
"""Keystrokes that piled up during one analysis are all read in this time, and share the next."""
_IDLE_SECONDS = 0.5


class Server(LanguageServer):
    project: Project

    def __init__(self) -> None:
        super().__init__("threadlang", __version__, lsp.TextDocumentSyncKind.Full)
        self._published: dict[str, Document] = {}
        self._lacking_hints: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._edited = ""

    def find_folders(self) -> None:
        uris = [*self.workspace.folders] or [self.workspace.root_uri or ""]
        self.project.folders = [Path(path) for uri in uris if uri and (path := to_fs_path(uri))]

    def document(self, params: Any) -> Document:
        return self.project.document(params.text_document.uri)

    def cursor(self, params: Any) -> tuple[Document, int]:
        document = self.document(params)
        return document, document.text.offset(params.position)

    def change(self, uri: str, text: str) -> None:
        self.project.change(uri, text)
        self._edited = uri
        self.refresh()

    def close(self, uri: str) -> None:
        self.project.close(uri)
        self._published.pop(uri, None)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))
        self.refresh()

    def refresh(self) -> None:
        self._schedule(_GATHER_SECONDS, self._publish_changes)

    def _schedule(self, seconds: float, work: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, work)

    def _publish_changes(self) -> None:
        for uri in sorted(self.project.open, key=lambda uri: uri != self._edited):
            document = self.project.document(uri)
            if document is not self._published.get(uri):
                self._publish(document, [])  # First, since freeing the last analysis takes time.
                self._published[uri] = document
                self._lacking_hints.add(uri)
        self._schedule(_IDLE_SECONDS, self._publish_hints)

    def _publish_hints(self) -> None:
        while self._lacking_hints:
            document = self._published.get(self._lacking_hints.pop())
            if document and (found := hints(document)):
                self._publish(document, found)

    def _publish(self, document: Document, more: list[lsp.Diagnostic]) -> None:
        uri = document.text.uri
        found = diagnostics(self.project, document) + more
        version = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, version))


server = Server()


def serve() -> None:
    """Talks to one editor on stdin and stdout, until it says to exit."""
    # An analysis makes many objects and few cycles, so most of the collector's runs find nothing.
    gc.freeze()
    gc.set_threshold(100_000)
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_a_fault)
    with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:  # pygls closes what it is given.
        server.start_io(stdout=stdout)


def _is_a_fault(record: logging.LogRecord) -> bool:
    """pygls would also log a traceback for each request that is refused with a reason."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))


@server.feature(lsp.INITIALIZE)
def _initialize(_: lsp.InitializeParams) -> None:
    server.project = Project(server.workspace.position_codec.client_num_units)
    server.find_folders()


@server.feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def _folders_changed(_: lsp.DidChangeWorkspaceFoldersParams) -> None:
    server.find_folders()


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: lsp.DidOpenTextDocumentParams) -> None:
    server.change(params.text_document.uri, params.text_document.text)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def _changed(params: lsp.DidChangeTextDocumentParams) -> None:
    for change in params.content_changes:
        server.change(params.text_document.uri, change.text)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: lsp.DidCloseTextDocumentParams) -> None:
    server.close(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def _saved(_: lsp.DidSaveTextDocumentParams) -> None:
    server.refresh()


@server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _files_changed(_: lsp.DidChangeWatchedFilesParams) -> None:
    server.refresh()


@server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix]))
def _code_action(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    return quick_fixes(server.document(params), params.range)


@server.feature(
    lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions([mark[-1] for mark in completion.STARTS])
)
def _completion(params: lsp.CompletionParams) -> lsp.CompletionList:
    document, offset = server.cursor(params)
    trigger = params.context and params.context.trigger_character
    if trigger and not document.text.source.endswith(completion.STARTS, 0, offset):
        return lsp.CompletionList(False, [])
    return lsp.CompletionList(False, completion.completions(server.project, document, offset))


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    return hover(*server.cursor(params))


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(params: lsp.DefinitionParams) -> list[lsp.Location] | None:
    return navigation.definitions(server.project, *server.cursor(params)) or None


@server.feature(lsp.TEXT_DOCUMENT_REFERENCES)
def _references(params: lsp.ReferenceParams) -> list[lsp.Location] | None:
    document, offset = server.cursor(params)
    if (mention := document.analysis.mention_at(offset)) is None:
        return None
    found = navigation.references(server.project, document, mention.symbol).mentions.values()
    wanted = params.context.include_declaration
    return [text.location(each.span) for text, each in found if wanted or not each.definition]


@server.feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
def _prepare_rename(params: lsp.PrepareRenameParams) -> lsp.PrepareRenamePlaceholder | None:
    document, offset = server.cursor(params)
    if (mention := document.analysis.mention_at(offset)) is None:
        return None
    return lsp.PrepareRenamePlaceholder(document.text.range(mention.span), mention.symbol.name)


@server.feature(lsp.TEXT_DOCUMENT_RENAME)
def _rename(params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    try:
        return rename(server.project, *server.cursor(params), params.new_name)
    except Refusal as refusal:
        raise JsonRpcException(str(refusal), lsp.LSPErrorCodes.RequestFailed) from None


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    return navigation.outline(server.document(params))


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def _format(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    text = server.document(params).text
    try:
        formatted = format_source(text.source)
    except ParseError:
        return None
    whole = text.range(Span(0, len(text.source)))
    return [] if formatted == text.source else [lsp.TextEdit(whole, formatted)]


@server.feature(lsp.TEXT_DOCUMENT_IMPLEMENTATION)
def _implementation(params: lsp.ImplementationParams) -> lsp.Location | None:
    try:
        return generated.function_of(server.project, *server.cursor(params))
    except Refusal as refusal:
        server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Info, str(refusal)))
        return None


# Requests of our own. pygls gives their parameters under the names that they have in JSON.


@server.feature("threadlang/generatedFunction")
def _generated_function(params: Any) -> dict[str, object]:
    document = server.project.document(params.textDocument.uri)
    try:
        offset = document.text.offset(params.position)
        return {"location": generated.function_of(server.project, document, offset), "reason": None}
    except Refusal as refusal:
        return {"location": None, "reason": str(refusal)}


@server.feature("threadlang/modules")
def _modules(params: Any) -> dict[str, object]:
    document = server.project.document(params.textDocument.uri)
    return {
        "paths": [*map(str, generated.modules(server.project, document))],
        "importers": [*generated.importers(server.project, document)],
    }


@server.feature("threadlang/graph")
def _graph(params: Any) -> dict[str, object]:
    analysis = server.project.document(params.textDocument.uri).analysis
    if analysis.program is None:
        return {"mermaid": None, "reason": analysis.errors[0].message}
    if not analysis.program.has_thread:
        return {"mermaid": None, "reason": f"this file {NO_THREAD}"}
    return {"mermaid": mermaid(analysis.program), "reason": None}
