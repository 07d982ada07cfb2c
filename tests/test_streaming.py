import asyncio
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest

import runtime_support as rt
from tests.provider import Provider, Reply
from threadlang.engine import workflow_of
from threadlang.frontend import parse_program

SHAPES = ["openai", "anthropic"]
TWO = 'step a { llm "m" { "A" } } step b { llm "m" { "B" } }'


def workflow(steps, emit='emit text { "done" }'):
    return workflow_of(parse_program(f"thread T {{ steps {{ {steps} }} {emit} }}"))


def collect(flow, client, **options):
    async def read():
        return [event async for event in flow.astream({}, client, None, options)]

    return asyncio.run(read())


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def on_screen(events):
    """By site, what a reader shows who applies the deltas and withdrawals."""
    texts = defaultdict(str)
    for event in only(rt.Delta | rt.Withdrawn, events):
        if isinstance(event, rt.Delta):
            texts[event.site] += event.text
        else:
            assert texts[event.site].endswith(event.text)
            texts[event.site] = texts[event.site].removesuffix(event.text)
    return texts


@pytest.mark.parametrize("shape", SHAPES)
def test_real_clients_stream_tokens_and_then_the_result(shape):
    flow = workflow('step a { llm "m" { "A" } }', 'emit llm "m" { steps.a.output }')
    with Provider("first reply", "last reply") as provider:
        heard = []
        *events, result = collect(flow, provider.client(shape), on_event=heard.append)
    assert result.output == "last reply"
    assert on_screen(events) == {"a": "first reply", "<emit>": "last reply"}
    assert len(only(rt.Delta, events)) > 4
    assert only(rt.TraceEvent, events) == result.trace == heard


@pytest.mark.parametrize("shape", SHAPES)
def test_the_stored_trace_is_the_same_as_without_streaming(shape, tmp_path):
    flow = workflow('step a { llm "m" { "A" expect { max_chars 4 } } }')
    store = rt.RunStore(tmp_path / "runs.db")
    with Provider(*["too long", "fine"] * 2) as provider:
        collect(flow, provider.client(shape), store=store, run_id="streamed")
        flow.run({}, provider.client(shape), None, {"store": store, "run_id": "plain"})
    assert store.load_events("streamed") == store.load_events("plain") != []
    store.close()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("step", "first"),
    [
        ('llm "m" { "A" expect { max_chars 3 } }', "not short enough"),
        ('route "m" { "A" on "yes" -> end }', "perhaps so"),
        ('llm "m" { "A" }', Reply("this connection drops " * 20, cut=True)),
    ],
)
def test_a_rejected_or_retried_reply_is_withdrawn(shape, step, first):
    flow = workflow(f"for x in [1] {{ step a {{ {step} }} }}")
    with Provider(first, "yes") as provider:
        events = collect(flow, provider.client(shape))
    assert [(each.step, each.site) for each in only(rt.Withdrawn, events)] == [("a", "a[0]")]
    assert on_screen(events) == {"a[0]": "yes"}


def test_only_an_agents_rejected_turn_is_withdrawn():
    flow = workflow('step a { agent "m" { tools [ echo ] "A" returns int } }')
    turns = [rt.AgentTurn("Looking. ", [rt.ToolCall("1", "echo", {"text": "x"})]), "many", "3"]
    assert on_screen(collect(flow, rt.ScriptedClient({"a": turns}))) == {"a": "Looking. 3"}


def test_a_client_that_cannot_stream_gives_one_delta():
    class Plain:
        def complete(self, model, prompt):
            return f"reply to {prompt}"

    deltas = only(rt.Delta, collect(workflow(TWO), Plain()))
    assert deltas == [rt.Delta("a", "a", "reply to A"), rt.Delta("b", "b", "reply to B")]


def test_deltas_keep_their_order_when_a_thread_ends_before_the_loop_hears_of_it():
    class Quick(rt.ModelClient):
        def respond(self, request):
            request.stream.write("the re")
            return rt.AgentTurn("the reply")

        async def arespond(self, request):
            with ThreadPoolExecutor(1) as threads:
                return threads.submit(self.respond, request).result()

    assert on_screen(collect(workflow(TWO), Quick())) == {"a": "the reply", "b": "the reply"}


def test_deltas_add_up_to_the_reply_whatever_a_client_writes_from_its_thread():
    class Careless(rt.ModelClient):
        def respond(self, request):
            request.stream.write({"A": "the re", "B": "a draft"}[request.prompt])
            return rt.AgentTurn("the reply")

        async def arespond(self, request):
            return await asyncio.to_thread(self.respond, request)

    assert on_screen(collect(workflow(TWO), Careless())) == {"a": "the reply", "b": "the reply"}


def test_parallel_replies_keep_to_their_sites():
    flow = workflow('parallel for x in ["p", "q", "r"] { step a { llm "m" { x } } }')
    with Provider(lambda request: request.prompt * 30) as provider:
        events = collect(flow, provider.client("openai"))
    assert on_screen(events) == {"a[0]": "p" * 30, "a[1]": "q" * 30, "a[2]": "r" * 30}


def test_a_failure_is_raised_after_its_events():
    events = []

    async def read(client):
        async for event in workflow('step a { llm "m" { "A" } }').astream({}, client, None, {}):
            events.append(event)

    with Provider(Reply("cut off", stop="length")) as provider, pytest.raises(rt.LLMError):
        asyncio.run(read(provider.client("openai")))
    assert on_screen(events) == {"a": ""} and events[-1].phase == "error"


class Stalling(rt.ModelClient):
    """Streams a word, and then waits to be cancelled."""

    def __init__(self):
        self.started, self.cancelled = threading.Event(), threading.Event()

    def respond(self, request):
        raise AssertionError

    async def arespond(self, request):
        request.stream.write("word")
        self.started.set()
        try:
            await asyncio.sleep(30)
        finally:
            self.cancelled.set()


def test_leaving_the_loop_cancels_the_call_in_flight():
    async def leave(client):
        async for event in workflow(TWO).astream({}, client, None, {}):
            if isinstance(event, rt.Delta):
                break
        return await asyncio.to_thread(client.cancelled.wait, 10)

    assert asyncio.run(leave(Stalling()))


def test_a_reader_that_has_left_pays_for_no_new_call_and_the_run_resumes(tmp_path):
    flow, client = workflow(TWO), rt.ScriptedClient({"a": "one", "b": "two"})
    store = rt.RunStore(tmp_path / "runs.db")
    options = {"store": store, "run_id": "r"}

    async def leave():
        async with aclosing(flow.astream({}, client, None, options)) as events:
            async for event in events:
                if isinstance(event, rt.Delta):
                    break
            await asyncio.sleep(0.05)
            assert len(client.requests) == 1
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(leave())
    assert flow.run({}, client, None, options).step_outputs == {"a": "one", "b": "two"}
    assert len(client.requests) == 2
    store.close()
