"""Compiled modules against a real model, from an application outside the checkout.

THREADLANG_TEST_MODEL_URL names a server that speaks both providers' protocols. A small model will
do: these tests prove the protocol, so they ask only what SmolLM2-360M-Instruct gets right.
"""

import json
import os
import subprocess
import sys

import pytest

import runtime_support as rt
from tests.support import load_module

URL = os.environ.get("THREADLANG_TEST_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="THREADLANG_TEST_MODEL_URL is not set")

TRIAGE = r"""
thread Triage {
  steps {
    step classify {
      route "m" {
        "Which team owns this ticket?\n" + inputs.ticket
        on "billing" -> refund
        on "bug" -> investigate
        on "spam" -> end
        else -> investigate
      }
    }
    step refund {
      llm "m" {
        "Answer this billing ticket. Be calm and brief.\n" + inputs.ticket
        expect { nonempty }
        then -> end
      }
    }
    step investigate { agent "m" { tools [ calculator ]  inputs.ticket } }
  }
  emit text { steps.refund.output? + steps.investigate.output? }
}
"""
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
    ("kind", "path"),
    [("OpenAIClient", "/v1"), ("OpenAICompatClient", "/v1"), ("AnthropicClient", "")],
)


def triage(folder, kind, path, ticket):
    source = folder / "triage.thread"
    source.write_text(TRIAGE)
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


EXTRACTION = """
type Bill { vendor: string, currency: "GBP" | "EUR" | "USD", total: float }
thread Extract {
  steps { step read { llm "m" { "Extract this invoice:\\n" + inputs.text  returns Bill } } }
  emit value { steps.read.output }
}
"""


def test_an_invoice_is_extracted_into_typed_fields():
    module = load_module(EXTRACTION)
    text = "Vendor: Example Paper Ltd\nTotal due: 52.75 EUR"
    with rt.OpenAICompatClient(base_url=f"{URL}/v1", api_key="none", max_tokens=100) as client:
        bill = module.run({"text": text}, llm_client=client).output
    assert bill == module.Bill(vendor="Example Paper Ltd", currency="EUR", total=52.75)
