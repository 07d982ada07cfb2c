"""`AnthropicClient` over the application's own client of the SDK, and the SDK's tracing."""

import sys

import anthropic
import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import runtime_support as rt
from tests.provider import KEY, Raw, Reply

BEDROCK = {"api_key": KEY, "aws_region": "us-east-1"}
VERTEX = {"access_token": KEY, "region": "us-east5", "project_id": "p"}


def over(provider, kind, credentials, **options):
    sdk = getattr(anthropic, kind)(base_url=provider.anthropic_url, **credentials)
    return rt.AnthropicClient(client=sdk, **options), sdk


@pytest.mark.parametrize("kind", ["AnthropicVertex", "AsyncAnthropicVertex"])
def test_vertex(provider, kind, ask):
    provider.script = [Raw(503), Reply("hé", [("1", "t", {"n": 1})])]
    client, sdk = over(provider, kind, VERTEX, headers={"x-team": "a"}, extra_body={"top_k": 3})
    for _ in range(2):  # Under asyncio, on two event loops.
        turn = ask(client, system="Be brief.")
        assert (turn.text, turn.tool_calls) == ("hé", (rt.ToolCall("1", "t", {"n": 1}),))
    request = provider.requests[-1]
    assert len(provider.requests) == 3 and "/publishers/anthropic/models/m:" in request.path
    assert (request.body["system"], request.body["top_k"]) == ("Be brief.", 3)
    assert (request.headers["authorization"], request.headers["x-team"]) == (f"Bearer {KEY}", "a")
    client.close()
    assert not sdk.is_closed()


@pytest.mark.parametrize("kind", ["AnthropicBedrock", "AsyncAnthropicBedrock"])
def test_bedrock(provider, kind):
    provider.script = ["ok", Raw(500, {"message": f"no {KEY}"}, {"x-amzn-requestid": "r-1"})]
    client, _ = over(provider, kind, BEDROCK)
    assert client.complete("m", "hi") == "ok"
    assert provider.requests[0].path == "/model/m/invoke"
    assert client.file_limits.image_bytes * 2 == rt.AnthropicClient.file_limits.image_bytes
    with pytest.raises(rt.LLMError) as caught:
        client.complete("m", "hi")
    assert (caught.value.request_id, caught.value.provider_message) == ("r-1", "no [hidden]")
    assert len(provider.requests) == 5  # The SDK adds no retries to ours.


def test_what_stops_the_sdk_is_named(provider, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_VERTEX_PROJECT_ID", raising=False)
    client, _ = over(provider, "AnthropicVertex", {"access_token": KEY, "region": "us-east5"})
    with pytest.raises(rt.LLMError, match="No project_id") as caught:
        client.complete("m", "hi")
    assert caught.value.shared


def test_mistakes_in_giving_a_client(provider):
    _, sdk = over(provider, "AnthropicVertex", VERTEX)
    with pytest.raises(rt.LLMError, match="by name"):
        rt.AnthropicClient(sdk)
    with pytest.raises(rt.LLMError, match="its own key and base URL"):
        rt.AnthropicClient(client=sdk, base_url=provider.anthropic_url)
    with pytest.raises(rt.LLMError, match="not a str"):
        rt.AnthropicClient(client="bedrock")


@pytest.mark.parametrize("given", [False, True])
def test_the_sdk_adds_no_spans_and_sends_no_baggage(provider, monkeypatch, given):
    spans, tracers = InMemorySpanExporter(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", tracers)
    client, sdk = over(provider, "AnthropicVertex", VERTEX)
    token = context.attach(baggage.set_baggage("user", "ada"))
    try:
        (client if given else provider.client("anthropic")).complete("m", "hi")
        assert not spans.get_finished_spans()
        sdk.messages.create(model="m", max_tokens=9, messages=[{"role": "user", "content": "hi"}])
    finally:
        context.detach(token)
    assert [request.headers["baggage"] for request in provider.requests] == [None, "user=ada"]


@pytest.mark.parametrize(
    ("kind", "credentials", "extra"),
    [
        ("AnthropicBedrock", {"aws_region": "us-east-1"}, "bedrock"),
        ("AnthropicVertex", {"region": "us-east5", "project_id": "p"}, "vertex"),
    ],
)
def test_a_missing_package_is_named_with_its_command(
    provider, monkeypatch, kind, credentials, extra
):
    for name in ("boto3", "botocore", "botocore.auth", "google.auth"):
        monkeypatch.setitem(sys.modules, name, None)
    client, _ = over(provider, kind, credentials)
    with pytest.raises(rt.LLMError, match=rf'missing: pip install "anthropic\[{extra}\]"'):
        client.complete("m", "Hi")
