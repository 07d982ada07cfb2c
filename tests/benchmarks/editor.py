"""How long an editor waits for `threadlang lsp` in a 1,000-line file, over its real connection."""

import asyncio
import statistics
import sys
import time

import psutil
from lsprotocol import types as lsp
from pytest_lsp import ClientServerConfig

URI = "untitled:bench.thread"
KEYSTROKES = 20
HEAD = """model fast = openai "gpt-5-mini"
type Note { text: string, score: int min 1 max 5, kind: "bug" | "idea" }
thread Bench {
  inputs { topic: string }
  context { tone = "calm" }
  steps {
    step s0 { llm fast { inputs.topic + context.tone  returns Note } }
"""
STEPS = {
    "ordinary steps": """    step s{n} {{
      llm fast {{
        "Improve this note on " + inputs.topic + ": " + steps.s{before}.output.text
        returns Note
      }}
    }}
""",
    "templates with three values a line": '''    step s{n} {{
      llm fast {{
        """
'''
    + "        On ${{inputs.topic}}, be ${{context.tone}}: ${{steps.s{before}.output.text}}\n" * 3
    + '''        """
        returns Note
      }}
    }}
''',
    "a whole step on each line": '    step s{n} {{ llm fast {{ "Improve: " + '
    "steps.s{before}.output.text  returns Note }} }}\n",
}


def source(step, typed):
    count = 990 // step.count("\n")
    steps = "".join(step.format(n=n + 1, before=n) for n in range(count))
    return f"{HEAD}{steps}  }}\n  emit text {{ {typed} }}\n}}\n"


async def timed(server, work):
    """The median seconds of waiting, and the server's CPU seconds, for each time."""
    waits, before = [], sum(server.cpu_times()[:2])
    for number in range(KEYSTROKES):
        started = time.perf_counter()
        await work(number)
        waits.append(time.perf_counter() - started)
    return statistics.median(waits), (sum(server.cpu_times()[:2]) - before) / KEYSTROKES


async def row(client, server, name, step):
    async def keystroke(number):
        text = source(step, "steps.s1.output.text"[: number + 1])
        document = lsp.VersionedTextDocumentIdentifier(number, URI)
        change = lsp.TextDocumentContentChangeWholeDocument(text)
        client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        await client.wait_for_notification(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)

    async def complete(_):
        place = lsp.Position(
            source(step, "").count("\n") - 2, len("  emit text { steps.s1.output.")
        )
        params = lsp.CompletionParams(lsp.TextDocumentIdentifier(URI), place)
        assert len((await client.text_document_completion_async(params)).items) == 3

    found = {"1,000 lines of": name}
    for title, work in (("Diagnostics", keystroke), ("Completion", complete)):
        waited, cpu = await timed(server, work)
        found |= {f"{title}, ms": round(waited * 1000), f"{title}, CPU ms": round(cpu * 1000)}
    return found


async def rows():
    client = await ClientServerConfig([sys.executable, "-m", "threadlang", "lsp"]).start()
    (server,) = (each for each in psutil.Process().children() if "lsp" in each.cmdline())
    await client.initialize_session(lsp.InitializeParams(lsp.ClientCapabilities()))
    opened = lsp.TextDocumentItem(URI, "threadlang", 0, "")
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(opened))
    await client.wait_for_notification(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    found = [await row(client, server, name, step) for name, step in STEPS.items()]
    await client.shutdown_session()
    await client.stop()
    return found


def measure():
    return asyncio.run(rows())
