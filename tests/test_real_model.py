"""Compiled modules against a real model, from an application outside the checkout.

THREADLANG_TEST_MODEL_URL names a server that speaks both providers' protocols. A small model will
do: these tests prove the protocol, and do not judge answers.
"""

import json
import os
import subprocess
import sys

import pytest

import runtime_support as rt
from examples import invoice_tools
from generated import invoice_flow
from tests.support import ROOT

URL = os.environ.get("THREADLANG_TEST_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="THREADLANG_TEST_MODEL_URL is not set")

APPLICATION = """
import json, sys
import runtime_support as rt
import triage_flow

kind, url, ticket = sys.argv[1:]
client = getattr(rt, kind)(base_url=url, api_key="none", max_tokens=150)
result = triage_flow.run({"ticket": ticket}, llm_client=client)
events = [event.data for event in result.trace]
print(json.dumps({**result.step_outputs, "output": result.output, "events": events}))
"""
CLIENTS = pytest.mark.parametrize(
    ("kind", "path"), [("OpenAICompatClient", "/v1"), ("AnthropicClient", "")]
)


def triage(folder, kind, path, ticket):
    source = ROOT / "examples/triage.thread"
    compiling = [sys.executable, "-m", "threadlang", "compile", source, "-o", "triage_flow.py"]
    subprocess.run(compiling, cwd=folder, check=True)
    (folder / "app.py").write_text(APPLICATION)
    command = [sys.executable, "app.py", kind, URL + path, ticket]
    return json.loads(
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout
    )


@CLIENTS
def test_a_ticket_is_answered(tmp_path, kind, path):
    seen = triage(tmp_path, kind, path, "billing: I was charged twice for my subscription.")
    print(seen["classify"], seen["output"])
    assert seen["classify"] == "billing" and seen["output"].strip()
    assert any(event.get("usage", {}).get("output_tokens") for event in seen["events"])


@CLIENTS
def test_the_agent_calls_a_tool(tmp_path, kind, path):
    seen = triage(tmp_path, kind, path, "What is 1234*5678? Use the calculator tool.")
    print(seen["classify"], seen["output"])
    assert any(event.get("result") == "7006652" for event in seen["events"])


def test_an_invoice_is_extracted_into_checked_fields():
    """A small model may never get the sums right. Then the check, and only that, fails the run."""
    try:
        invoice = invoice_flow.run(
            {"text": (ROOT / "examples/invoice.txt").read_text("utf-8")},
            llm_client=rt.OpenAICompatClient(base_url=f"{URL}/v1", api_key="none", max_tokens=300),
            tools=invoice_tools,
            approver=lambda request: False,
        ).output.invoice
    except rt.ContractError as error:
        violations = [each for event in error.trace for each in event.data.get("violations", [])]
        print(violations)
        assert len(violations) == 3 and all("the lines add up" in each for each in violations)
    else:
        print(invoice)
        assert isinstance(invoice, invoice_flow.Invoice) and not invoice_tools.check_total(invoice)
