import asyncio
import json
import re
import threading
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

import runtime_support as rt
from runtime_support import telemetry
from runtime_support.clients.chat_providers import CHAT_PROVIDERS
from tests.provider import Provider, Reply
from threadlang.engine import workflow_of
from threadlang.frontend import parse_program

AGENT = 'step a { agent "m" { system { "secret rules" } tools [ echo ] "secret prompt" } }'
AGENT_REPLIES = Reply(tools=[("id1", "echo", {"text": "secret argument"})]), "secret answer"


class Tracing:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("application")

    @property
    def spans(self):
        return self._exporter.get_finished_spans()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def paths(self):
        """Each span's name after those of its ancestors."""
        by_id = {span.context.span_id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, self.spans))


@pytest.fixture
def tracing():
    tracing = Tracing()
    telemetry.instrument(tracing.provider)
    yield tracing
    telemetry.uninstrument()


def workflow(steps, declarations="", path=None):
    source = f'{declarations} thread T {{ steps {{ {steps} }} emit text {{ "done" }} }}'
    return workflow_of(parse_program(source, path=path))


@pytest.fixture(params=["run", "arun", "astream"])
def run(request):
    async def drain(events):
        return [event async for event in events]

    def run(flow, client, tools=None, **options):
        work = getattr(flow, request.param)({}, client, tools, options)
        if request.param != "run":
            asyncio.run(drain(work) if request.param == "astream" else work)

    return run


@pytest.mark.parametrize("shape", ["openai", "anthropic"])
def test_spans_follow_the_conventions_and_hold_no_content(tracing, run, shape, request):
    with Provider(*AGENT_REPLIES) as provider:
        run(workflow(AGENT), provider.client(shape, max_tokens=50), run_id="r1")
    assert tracing.paths() == [
        "invoke_workflow T",
        "invoke_workflow T > invoke_agent a",
        *["invoke_workflow T > invoke_agent a > chat m"] * 2,
        "invoke_workflow T > invoke_agent a > execute_tool echo",
    ]
    chat = tracing.named("chat m")[0]
    assert chat.kind is SpanKind.CLIENT
    streams = {"gen_ai.request.stream": True} if "astream" in request.node.name else {}
    assert dict(chat.attributes) == streams | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": shape,
        "gen_ai.request.model": "m",
        "gen_ai.request.max_tokens": 50,
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "server.address": "127.0.0.1",
        "server.port": provider.server_port,
        "threadlang.step": "a",
        "threadlang.site": "a",
    }
    assert tracing.named("invoke_workflow T")[0].attributes["threadlang.run_id"] == "r1"
    assert not any("secret" in span.to_json() for span in tracing.spans)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_every_name_is_in_the_conventions_package():
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

    used = set(re.findall(r'"(gen_ai\.[\w.]+)"', Path(telemetry.__file__).read_text()))
    known = {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert used and used <= known
    operations = {each.value for each in gen_ai_attributes.GenAiOperationNameValues}
    assert telemetry._TARGET_KEYS.keys() <= operations
    providers = {each.value for each in gen_ai_attributes.GenAiProviderNameValues}
    named = {each.telemetry_name for each in CHAT_PROVIDERS.values()} - {None}
    assert {*named, *telemetry._OTHER_HOSTS.values()} <= providers


def test_a_known_host_names_its_provider(tracing, run, monkeypatch):
    here = CHAT_PROVIDERS["deepseek"]._replace(url="http://127.0.0.1")
    monkeypatch.setitem(CHAT_PROVIDERS, "deepseek", here)
    with Provider("ok") as provider:
        run(workflow(AGENT), provider.client("openai"))
    names = [span.attributes.get("gen_ai.provider.name") for span in tracing.spans]
    assert names == ["deepseek", "deepseek", None]


def test_captured_text_is_always_valid_unicode(tracing):
    def fail(text):
        raise ValueError(text)

    telemetry.instrument(tracing.provider, capture_content=True)
    steps = 'step a { llm "m" { "p" } } step b { tool fail { text = steps.a.output } }'
    flow = workflow(steps, "tool fail(text: string) -> string")
    with pytest.raises(rt.ToolError):
        flow.run({}, rt.ScriptedClient({"a": "half \ud83d"}), {"fail": fail}, {})
    texts = [f"{span.status.description} {[*span.attributes.values()]}" for span in tracing.spans]
    assert not any("\ud83d" in text or "\\ud83d" in text for text in texts)
    assert "half \ufffd" in tracing.named("chat m")[0].attributes["gen_ai.output.messages"]


def test_cancellation_is_no_error(tracing):
    class Hanging:
        async def complete(self, model, prompt):
            await asyncio.Event().wait()

    running = workflow('step a { llm "m" { "p" } }').arun({}, Hanging(), None, {})
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(running, 0.2))
    assert [span.status.status_code for span in tracing.spans] == [StatusCode.UNSET] * 3
    assert all(span.attributes["threadlang.cancelled"] for span in tracing.spans)


def test_content_is_captured_when_asked_for(tracing):
    telemetry.instrument(tracing.provider, capture_content=True)
    with Provider(*AGENT_REPLIES) as provider:
        workflow(AGENT).run({}, provider.client("openai"), None, {})
    last = tracing.named("chat m")[1].attributes
    call = {"id": "id1", "name": "echo", "arguments": {"text": "secret argument"}}
    response = {"type": "tool_call_response", "id": "id1", "response": "secret argument"}
    assert json.loads(last["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "secret prompt"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", **call}]},
        {"role": "tool", "parts": [response]},
    ]
    assert "secret answer" in last["gen_ai.output.messages"]
    assert "secret rules" in last["gen_ai.system_instructions"]
    tool = tracing.named("execute_tool echo")[0].attributes
    assert tool["gen_ai.tool.call.result"] == "secret argument"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_parents_are_right_across_threads_and_tasks(tracing, run, asynchronous):
    together = threading.Barrier(3, timeout=10)

    def look(key):
        with tracing.tracer.start_as_current_span("query", attributes={"key": key}):
            together.wait()
        return key

    async def look_async(key):
        return await asyncio.to_thread(look, key)

    steps = 'parallel for x in ["0", "1", "2"] { step s { tool look { key = x } } }'
    flow = workflow(steps, "tool look(key: string) -> string")
    with tracing.tracer.start_as_current_span("request"):
        run(flow, None, {"look": look_async if asynchronous else look})
    whole = "request > invoke_workflow T > step s > execute_tool look > query"
    assert tracing.paths().count(whole) == 3
    by_id = {span.context.span_id: span for span in tracing.spans}
    for query in tracing.named("query"):
        step = by_id[by_id[query.parent.span_id].parent.span_id]
        assert step.attributes["threadlang.site"] == f"s[{query.attributes['key']}]"


def test_a_called_workflow_nests_and_a_plain_client_is_traced(tracing, tmp_path):
    class Plain:
        def complete(self, model, prompt):
            return "reply"

    (tmp_path / "inner.thread").write_text('thread Inner { emit llm "m" { "B" } }')
    steps = 'step a { llm "m" { "A" } } step b { call Inner {} }'
    flow = workflow(steps, 'import "inner.thread"', tmp_path / "outer.thread")
    flow.run({}, Plain(), None, {})
    assert [path for path in tracing.paths() if path.endswith("chat m")] == [
        "invoke_workflow T > invoke_workflow Inner > step <emit> > chat m",
        "invoke_workflow T > step a > chat m",
    ]
    telemetry.uninstrument()
    before = tracing.paths()
    flow.run({}, Plain(), None, {})
    assert tracing.paths() == before


def test_a_failure_marks_its_spans_without_quoting_the_reply(tracing, run):
    flow = workflow('step a { route "m" { "A" on "yes" -> end } }')
    with pytest.raises(rt.ContractError, match="secret"):
        run(flow, rt.ScriptedClient({"a": "secret"}))
    failed = [span for span in tracing.spans if span.status.status_code is StatusCode.ERROR]
    assert [span.name for span in failed] == ["step a", "invoke_workflow T"]
    assert {span.attributes["error.type"] for span in failed} == {"ContractError"}
    assert not any("secret" in span.to_json() for span in tracing.spans)


def test_a_tool_error_that_an_agent_survives_marks_only_the_tool(tracing):
    client = rt.ScriptedClient({"a": [rt.ToolCall("1", "echo", {"wrong": 1}), "answer"]})
    workflow(AGENT).run({}, client, None, {})
    assert [span.name for span in tracing.spans if not span.status.is_ok] == ["execute_tool echo"]


def test_waiting_is_no_error_and_a_resumed_step_has_no_span(tracing, tmp_path):
    flow = workflow('step a { llm "m" { "A" } } step gate { approve { "Go?" } }')
    store = rt.RunStore(tmp_path / "runs.db")
    for _attempt in range(2):
        with pytest.raises(rt.Suspended):
            flow.run({}, rt.DryRunClient(), None, {"store": store, "run_id": "r"})
    store.close()
    assert all(span.status.is_ok for span in tracing.spans)
    assert tracing.named("step gate")[0].attributes["threadlang.waiting"]
    assert len(tracing.named("chat m")) == 1
