"""The real command, driven by pytest-lsp's client with the capabilities of real editors."""

import asyncio
import sys

import psutil
import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pytest_lsp import ClientServerConfig, client_capabilities

from tests.lsp.support import CHILD, MAIN, SHARED, Editor, edited, excerpt, position_of
from tests.support import ROOT
from threadlang import compile_source
from threadlang.syntax.formatter import format_source

SLOW_PATTERN = f"""thread T {{
  steps {{ step s {{ llm "m" {{ "" expect {{ one_of "{"a" * 16}b"  matches "(a+)+" }} }} }} }}
  emit text {{ "" }}
}}"""


async def next_diagnostics(client):
    await client.wait_for_notification(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)


class Session:
    """A client whose calls block, so that the tests need no plugin for asyncio."""

    def __init__(self, runner, folder):
        self.runner, self.files = runner, Editor(folder)
        start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import threadlang.__main__"
        command = [sys.executable, "-c", start, "lsp", "--stdio"]
        self.client = self.run(ClientServerConfig(command).start())
        capabilities = client_capabilities("visual-studio-code")
        params = lsp.InitializeParams(capabilities, root_uri=folder.as_uri())
        self.run(self.client.initialize_session(params))

    def run(self, work):
        return self.runner.run(asyncio.wait_for(work, 30))

    def tell(self, method, params, uri):
        """The next diagnostics for `uri`."""

        async def wait():
            self.client.diagnostics.pop(uri, None)
            self.client.protocol.notify(method, params)
            while uri not in self.client.diagnostics:
                await next_diagnostics(self.client)
            return [*self.client.diagnostics[uri]]

        return self.run(wait())

    def open(self, uri, text, watching=None):
        params = lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "threadlang", 1, text))
        return self.tell(lsp.TEXT_DOCUMENT_DID_OPEN, params, watching or uri)

    def change(self, uri, text, watching=None):
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        params = lsp.DidChangeTextDocumentParams(
            lsp.VersionedTextDocumentIdentifier(2, uri), [change]
        )
        return self.tell(lsp.TEXT_DOCUMENT_DID_CHANGE, params, watching or uri)

    def close(self, uri, watching=None):
        params = lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri))
        return self.tell(lsp.TEXT_DOCUMENT_DID_CLOSE, params, watching or uri)

    def ask(self, method, uri, **params):
        document = lsp.TextDocumentIdentifier(uri)
        if method in lsp.METHOD_TO_TYPES:
            sent = lsp.METHOD_TO_TYPES[method][2](text_document=document, **params)
        else:
            sent = {"textDocument": document, **params}

        async def request():
            return await self.client.protocol.send_request_async(method, sent)

        return self.run(request())


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with asyncio.Runner() as runner:
        session = Session(runner, tmp_path_factory.mktemp("a projéct"))
        yield session
        (server,) = (each for each in psutil.Process().children() if "lsp" in each.cmdline())
        helpers = server.children()
        session.run(session.client.shutdown_session())
        session.run(session.client.stop())
        left = psutil.wait_procs(helpers, timeout=0.2)[1]
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
        assert session.client._server.returncode == 0
        assert not [each for each in session.client.messages if each.type == lsp.MessageType.Error]


def at(text, marked):
    return position_of(text, text.index(marked.replace("§", "")) + marked.index("§"))


@pytest.mark.parametrize("start", ["", "\ufeff", "# \f \u2028 \x85 end no line\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mistake_is_marked_fixed_and_cleared(session, newline, start):
    uri, meant = session.files.uri("main"), (start + MAIN).replace("\n", newline)
    text = meant.replace("+ inputs.question", "+ inputs.qestion")
    (found,) = session.open(uri, text)
    assert excerpt(text, found.range) == "inputs.qestion"
    assert "did you mean `question`?" in found.message
    context = lsp.CodeActionContext([found])
    (fix,) = session.ask(lsp.TEXT_DOCUMENT_CODE_ACTION, uri, range=found.range, context=context)
    assert edited(text, fix.edit.changes[uri]) == meant
    assert session.change(uri, meant) == []


def test_an_importer_follows_unsaved_edits_and_then_the_disk_again(session):
    main, child = session.files.uri("main"), session.files.uri("child")
    assert session.open(main, MAIN) == []
    unknown = session.open(child, CHILD.replace("topic", "theme"), watching=main)
    assert "has no input `topic`" in unknown[-1].message
    assert session.close(child, watching=main) == []


def test_each_request(session):
    uri, text = session.files.uri("main"), MAIN.replace("\n", " \r\n")
    session.open(uri, text)

    def ask(method, marked, **params):
        return session.ask(method, uri, position=at(text, marked), **params)

    offered = ask(lsp.TEXT_DOCUMENT_COMPLETION, ': " + inputs.§question')
    assert [item.label for item in offered.items] == ["question", "past", "scans"]
    shown = ask(lsp.TEXT_DOCUMENT_HOVER, "returns §Ticket")
    assert excerpt(text, shown.range) == "Ticket"
    (definition,) = ask(lsp.TEXT_DOCUMENT_DEFINITION, "returns §Ticket")
    assert excerpt(SHARED, definition.range) == "Ticket"
    uses = ask(lsp.TEXT_DOCUMENT_REFERENCES, "§tone =", context=lsp.ReferenceContext(False))
    assert [use.range.start for use in uses] == [at(text, "context.§tone")]
    assert ask(lsp.TEXT_DOCUMENT_PREPARE_RENAME, '"§easy"').placeholder == "easy"
    changes = ask(lsp.TEXT_DOCUMENT_RENAME, "§Ticket", new_name="Case").changes
    assert edited(SHARED, changes[session.files.uri("shared")]) == SHARED.replace("Ticket", "Case")
    with pytest.raises(JsonRpcException, match="duplicate step"):
        ask(lsp.TEXT_DOCUMENT_RENAME, "step §read", new_name="pick")
    assert session.ask(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, uri)[0].name == "Main"
    options = lsp.FormattingOptions(2, True)
    edits = session.ask(lsp.TEXT_DOCUMENT_FORMATTING, uri, options=options)
    assert edited(text, edits) == format_source(text) != text


def test_the_graph_is_of_unsaved_text(session):
    uri = "untitled:Untitled-1"
    session.open(uri, CHILD)
    assert "think" in session.ask("threadlang/graph", uri).mermaid
    session.change(uri, CHILD.replace("inputs.topic", "inputs.tpic"))
    answer = session.ask("threadlang/graph", uri)
    assert (answer.mermaid, answer.reason) == (None, "unknown input `tpic`")


def test_the_generated_module(session):
    uri, folder = session.files.uri("child"), session.files.folder
    position = at(CHILD, "step §think")
    assert (
        "no generated" in session.ask("threadlang/generatedFunction", uri, position=position).reason
    )
    module, code = folder / "child_flow.py", compile_source(CHILD, folder / "child.thread")
    module.write_text(code)
    assert session.ask("threadlang/modules", uri).paths == [str(module)]
    main = session.files.uri("main")
    assert session.ask("threadlang/modules", uri).importers == [main]
    assert session.ask("threadlang/modules", main).importers == []
    found = session.ask(lsp.TEXT_DOCUMENT_IMPLEMENTATION, uri, position=position)
    assert excerpt(code, found.range) == "think"
    own = session.ask("threadlang/generatedFunction", uri, position=position).location
    assert (own.uri, own.range.start.line) == (found.uri, found.range.start.line)


def test_hints_follow_when_typing_pauses(session):
    uri = session.files.uri("looping")
    text = """thread T { inputs { document: string, questions: [string] }
      steps { for q in inputs.questions { step s { llm "m" { q + inputs.document } } } }
      emit text { "" } }"""
    found = session.open(uri, text)
    while not found:
        session.run(next_diagnostics(session.client))
        found = session.client.diagnostics[uri]
    assert [each.severity for each in found] == [lsp.DiagnosticSeverity.Hint]
    assert session.close(uri) == []


def test_a_pattern_that_needs_the_helper_process_leaves_the_connection_whole(session):
    uri = session.files.uri("slow")
    (found,) = session.open(uri, SLOW_PATTERN)
    assert "no reply can satisfy" in found.message
    assert session.close(uri) == []


@pytest.mark.parametrize("text", ["", "\0", '"\ud800', "{" * 5000, "x" * 300_000], ids=len)
def test_what_is_no_program_gets_an_error(session, text):
    uri = session.files.uri("odd")
    assert session.open(uri, text)[0].severity == lsp.DiagnosticSeverity.Error
    assert session.ask(lsp.TEXT_DOCUMENT_HOVER, uri, position=lsp.Position(9, 9)) is None


def test_without_pygls_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    outcome = cli("lsp")
    assert outcome.code == 2
    assert 'threadlang[lsp]: pip install "pygls' in outcome.err
