"""A run on Temporal gives what a local run gives."""

import asyncio
import dataclasses
import pickle
import zlib

import pytest
from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Worker

import runtime_support as rt
from runtime_support import temporal
from tests.provider import KEY, Provider, Raw, Reply
from tests.temporal.harness import (
    Echo,
    ending,
    events,
    flow_of,
    replay,
    serving,
    unique,
    until,
    within,
)

CHAIN = """thread Chain { steps {
  step draft { llm "m" { "a" + inputs.x } }
  step __temporal_x { llm "m" { "b" + steps.draft.output  expect { matches "(?s)<.*" } } }
} emit llm "m" { steps.__temporal_x.output } }"""

AGENT = """
type Answer { text: string, score: int }
tool look(zeta: string, alpha: int) -> string
thread Ask { steps {
  step research { agent "m" { tools [ look, echo ]  system { "Be brief." }  "q"  returns Answer } }
} emit value { steps.research.output } }"""

WRITES = """
tool post(body: string) -> string writes idempotent
thread Post { steps {
  let sent = parallel for n in ["a", "a", "b"] { step send { tool post { body = n } } yield steps.send.output }
} emit value { sent } }"""  # noqa: E501

INDEPENDENT = """thread Both { steps {
  step left { llm "m" { "l" } }
  step right { llm "m" { "r" } }
} emit text { steps.left.output + steps.right.output } }"""


@pytest.mark.parametrize(
    "text", ["plain", "é 中 \U0001f600 \x00", "\ud800 \ud83d\ude00"], ids=ascii
)
def test_result_equals_the_local_one_and_activities_are_named_for_steps(address, text):
    flow = flow_of(CHAIN)

    async def scenario():
        async with serving(address, flow, Echo()) as served:
            run = await served.start({"x": text}, run_id=f"run {unique()}", models={"m": "n"})
            result = await run.result()
        options = {"run_id": run.run_id, "models": {"m": "n"}}
        assert result == await flow.arun({"x": text}, Echo(), None, options)
        assert run.handle.id == result.run_id
        calls = await events(run, "activity_task_scheduled")
        assert [c.activity_type.name for c in calls] == ["draft", "step __temporal_x", "<emit>"]
        assert all(c.heartbeat_timeout.seconds and c.retry_policy.maximum_attempts for c in calls)

    within(30, scenario())


@pytest.mark.parametrize("shape", ["openai", "anthropic"])
def test_a_provider_sees_the_same_agent_and_its_key_stays_on_the_worker(address, shape):
    flow = flow_of(AGENT)
    tools = {"look": lambda zeta, alpha: zeta * alpha}
    script = [
        Reply(tools=[("1", "look", {"zeta": "z", "alpha": 2}), ("2", "no", {})], thinking="hm"),
        "not JSON",
        '{"text": "t", "score": 3}',
    ]

    async def scenario():
        with Provider(*script) as near, Provider(*script) as far:
            async with near.client(shape) as first, far.client(shape) as second:
                local = await ending(flow.arun({}, first, tools, {}))
                async with serving(address, flow, second, tools) as served:
                    run = await served.start()
                    assert await ending(run.result()) == local
        assert local[0] == "Answer(text='t', score=3)"
        assert [repr(r.body) for r in far.requests] == [repr(r.body) for r in near.requests]
        history = await run.handle.fetch_history()
        assert not any(KEY.encode() in event.SerializeToString() for event in history.events)
        await replay(flow, history)

    within(60, scenario())


def test_a_broken_contract_fails_the_run_once(address):
    flow = flow_of(CHAIN.replace("(?s)<.*", "never"))
    client = Echo()

    async def scenario():
        async with serving(address, flow, client) as served:
            run = await served.start({"x": "\udc80"})
            with pytest.raises(rt.ContractError) as caught:
                await run.result()
            assert len(client.prompts) == 3
            assert pickle.loads(pickle.dumps(caught.value)).run_id == run.run_id
            local = await ending(flow.arun({"x": "\udc80"}, Echo(), None, {}))
            assert await ending(run.result()) == local
            assert not await events(run, "workflow_task_failed")

    within(30, scenario())


def test_a_provider_error_is_retried_by_the_client_alone(address):
    flow = flow_of(CHAIN)
    busy = Raw(503, headers={"Retry-After": "0"})

    async def scenario():
        with Provider(busy) as near, Provider(busy) as far:
            async with near.client("openai") as first, far.client("openai") as second:
                with pytest.raises(rt.LLMError):
                    await flow.arun({"x": ""}, first, None, {})
                async with serving(address, flow, second) as served:
                    with pytest.raises(rt.LLMError, match="step 'draft'.*503"):
                        await served.run({"x": ""})
        assert len(far.requests) == len(near.requests)

    within(30, scenario())


def test_idempotency_keys_outlast_an_attempt(address):
    flow, attempts = flow_of(WRITES), []

    async def post(body):
        key = rt.idempotency_key()
        if activity.in_activity():
            attempts.append(key)
            if body == "b" and activity.info().attempt == 1:
                raise asyncio.CancelledError  # As when its worker shuts down.
        return key

    async def scenario():
        async with serving(address, flow, None, {"post": post}) as served:
            result = await served.run()
        assert set(result.output) == set(attempts)
        assert len(attempts) == 4
        assert len(set(attempts)) == 3

    within(30, scenario())


def test_a_dry_run_spares_tools_and_replays_without_them(address):
    flow, posted = flow_of(WRITES), []
    tools = {"post": lambda body: posted.append(body)}

    async def scenario():
        async with serving(address, flow, rt.DryRunClient(), tools) as served:
            run = await served.start()
            local = await ending(flow.arun({}, rt.DryRunClient(), tools, {}))
            assert await ending(run.result()) == local
        assert "'placeholder': True" in local[2]
        assert not posted
        await replay(flow, await run.handle.fetch_history(), dry_run=True)

    within(30, scenario())


@pytest.mark.parametrize("concurrent", [False, True])
def test_steps_overlap_if_the_client_allows_and_any_worker_replays_that(address, concurrent):
    flow, client = flow_of(INDEPENDENT), Echo()
    client.concurrent = concurrent

    async def scenario():
        async with serving(address, flow, client) as served:
            run = await served.start()
            assert (await run.result()).output == "<l><r>"
        calls = await events(run, "activity_task_scheduled")
        assert len({c.workflow_task_completed_event_id for c in calls}) == (1 if concurrent else 2)
        await replay(flow, await run.handle.fetch_history(), concurrent=not concurrent)

    within(30, scenario())


NESTED = """thread Nested { inputs { rows: [string] } steps {
  let all = parallel for row in inputs.rows {
    let cells = parallel for column in ["1", "2", "3"] {
      step cell { llm "m" { row + column  expect { matches "(?s)<.*" } } }
      yield steps.cell.output
    }
    yield cells
  }
} emit value { all } }"""


@pytest.mark.parametrize("cached", [0, 10])
def test_parallel_calls_keep_their_bound_and_survive_eviction(address, cached):
    flow, flying = flow_of(NESTED), [0]

    class Counting(Echo):
        async def complete(self, model, prompt):
            flying.append(flying[-1] + 1)
            await asyncio.sleep(0.15)
            flying.append(flying[-1] - 1)
            return await super().complete(model, prompt)

    async def scenario():
        client, inputs = Counting(), {"rows": ["a", "b", "c"]}
        async with serving(address, flow, client, max_cached_workflows=cached) as served:
            remote = await ending(served.run(inputs, max_concurrency=4))
        assert remote == await ending(flow.arun(inputs, Echo(), None, {}))
        assert len(client.prompts) == 9
        assert 1 < max(flying) <= 4

    within(60, scenario())


@pytest.mark.parametrize(
    ("source", "inputs", "calls"),
    [(CHAIN, {"x": ""}, 1), (NESTED, {"rows": [*"abc"]}, 8)],
    ids=[0, 1],
)
def test_cancelling_stops_the_calls_in_flight_and_starts_no_more(address, source, inputs, calls):
    started, stopped = [], []

    class Hanging:
        async def complete(self, model, prompt):
            started.append(prompt)
            try:
                await asyncio.Event().wait()
            finally:
                stopped.append(prompt)

    async def all_of(prompts):
        return len(prompts) == calls

    async def scenario():
        async with serving(address, flow_of(source), Hanging()) as served:
            run = await served.start(inputs)
            await until(lambda: all_of(started))
            await run.cancel()
            with pytest.raises(temporal.Cancelled):
                await run.result()
            await until(lambda: all_of(stopped))
        assert len(await events(run, "activity_task_scheduled")) == calls
        assert await events(run, "workflow_execution_canceled")
        await replay(served.flow, await run.handle.fetch_history())

    within(30, scenario())


def test_a_run_id_gives_its_run_and_no_other(address):
    flow, client, run_id = flow_of(CHAIN), Echo(), unique()

    async def scenario():
        async with serving(address, flow, client) as served:
            twice = await asyncio.gather(*[served.run({"x": "1"}, run_id=run_id) for _ in "12"])
            assert twice[0] == twice[1] == await served.run({"x": "1"}, run_id=run_id)
            assert len(client.prompts) == 3
            with pytest.raises(rt.SetupError, match="other inputs"):
                await served.run({"x": "2"}, run_id=run_id)
            with pytest.raises(rt.SetupError, match="real run"):
                await served.run({"x": "1"}, run_id=run_id, dry_run=True)
            with pytest.raises(rt.SetupError, match="another workflow or version"):
                await temporal.attach(served.client, flow_of(INDEPENDENT), run_id)
            with pytest.raises(temporal.TemporalError, match="has no run"):
                await temporal.attach(served.client, flow, unique())
            with pytest.raises(rt.InputError, match="missing input: x"):
                await served.run({})

    within(30, scenario())


def test_versions_and_dry_runs_each_reach_their_own_workers(address):
    source = CHAIN.replace("Chain", f"Chain{unique()}")
    old, new = flow_of(source), flow_of(source.replace('"a"', '"A"'))
    cases = [(old, Echo(), False), (new, Echo(), False), (old, rt.DryRunClient(), True)]

    async def scenario():
        client = await temporal.connect(address)
        workers = [temporal.worker(client, flow, llm_client=llm) for flow, llm, _ in cases]
        assert len({each.task_queue for each in workers}) == 3
        async with workers[0], workers[1], workers[2]:
            for flow, llm, dry in cases:
                remote = await ending(temporal.arun(client, flow, {"x": ""}, dry_run=dry))
                assert remote == await ending(flow.arun({"x": ""}, llm, None, {}))

    within(30, scenario())


class Zipped(PayloadCodec):
    async def encode(self, payloads):
        packed = [zlib.compress(each.SerializeToString()) for each in payloads]
        return [Payload(metadata={"encoding": b"zipped"}, data=data) for data in packed]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(each.data)) for each in payloads]


def test_an_application_registers_workflows_on_its_own_worker_with_its_own_codec(address):
    gated = (
        'thread Gated { steps { step draft { llm "m" { "d" } } step gate { approve { "ok?" } } }'
    )
    flows = [flow_of(CHAIN), flow_of(gated + " emit value { steps.gate.output } }")]
    registered, queue = temporal.Registration(*flows, llm_client=Echo()), unique()

    async def scenario():
        converter = dataclasses.replace(DataConverter.default, payload_codec=Zipped())
        client = await temporal.connect(address, data_converter=converter)
        async with Worker(
            client,
            task_queue=queue,
            workflows=registered.workflows,
            activities=registered.activities,
        ):
            inputs = {"x": "long" * 30_000}
            remote = await ending(temporal.arun(client, flows[0], inputs, task_queue=queue))
            assert remote == await ending(flows[0].arun(inputs, Echo(), None, {}))
            run = await temporal.start(client, flows[1], {}, task_queue=queue)
            assert await until(lambda: temporal.questions(client, run.run_id)) == {"gate": "ok?"}
            await temporal.answer(client, run.run_id, True)
            assert (await run.result()).output is True

    within(30, scenario())
