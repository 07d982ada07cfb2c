"""A run id that is used again: no finished write comes round, and no two writes share a key."""

import hashlib
import json
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import (
    RegisterNamespaceRequest,
)

import runtime_support as rt
from runtime_support import temporal
from runtime_support.temporal.history import read_start
from tests.temporal.harness import flow_of, replay, serving, unique, within

PAY = """
tool pay(sum: string) -> string writes idempotent
thread Pay { inputs { order: string = "" } steps {
  step sum { llm "m" { "sum" } }
  step send { tool pay { sum = steps.sum.output } }
  step receipt { llm "m" { "receipt"  expect { max_chars 3 } } }
} emit text { steps.sum.output + " " + steps.receipt.output } }"""

GATE = """thread Gate { steps {
  step sum { llm "m" { "sum" } }
  step gate { approve { "Pay " + steps.sum.output + "?" } }
  step receipt { llm "m" { "receipt"  expect { max_chars 3 } } }
} emit text { steps.sum.output } }"""


class World:
    """A model that never gives the same sum twice, and a bank."""

    def __init__(self, receipt="ok"):
        self.receipt, self.sums, self.keys, self.down = receipt, 0, [], False
        self.tools = {"pay": self.pay}

    def complete(self, model, prompt):
        self.sums += prompt == "sum"
        return str(self.sums) if prompt == "sum" else self.receipt

    def pay(self, sum):
        self.keys.append(rt.idempotency_key())
        if self.down:
            raise TimeoutError
        return "paid"


def test_a_failed_run_goes_on_from_its_finished_calls(address):
    world, run_id = World("too long"), unique()

    async def scenario():
        async with serving(address, flow_of(PAY), world, world.tools) as served:
            world.down = True
            with pytest.raises(rt.ToolError):
                await served.run(run_id=run_id)
            world.down = False
            with pytest.raises(rt.ContractError):
                await served.run(run_id=run_id)
            with pytest.raises(rt.SetupError, match="other inputs"):
                await served.run({"order": "other"}, run_id=run_id)
            edited = flow_of(PAY.replace('"receipt"', '"Receipt"'))
            with pytest.raises(rt.SetupError, match="another workflow or version"):
                await temporal.start(served.client, edited, {}, run_id=run_id)
            world.receipt = "ok"
            assert (await served.run(run_id=run_id, models={"m": "n"})).output == "1 ok"
        assert world.keys == [world.keys[0]] * 2  # The call that failed, and the one that paid.
        assert world.keys[0] != key_in_release_1_0(served.flow, run_id)

    within(60, scenario())


def test_a_run_that_only_called_models_starts_afresh_with_any_inputs(address):
    world, run_id = World("too long"), unique()
    flow = flow_of(PAY.replace("step send { tool pay { sum = steps.sum.output } }", ""))

    async def scenario():
        async with serving(address, flow, world) as served:
            with pytest.raises(rt.ContractError):
                await served.run(run_id=run_id)
            world.receipt = "ok"
            assert (await served.run({"order": "other"}, run_id=run_id)).output == "2 ok"

    within(60, scenario())


def test_a_restarted_run_asks_an_open_question_again_and_an_answered_one_never(address):
    world, run_id = World("too long"), unique()

    async def scenario():
        async with serving(address, flow_of(GATE), world) as served:
            run = await served.start(run_id=run_id)
            first = await served.questions(run)
            await run.handle.terminate()
            run = await served.start(run_id=run_id)
            assert await served.questions(run) == first == {"gate": "Pay 1?"}
            with pytest.raises(temporal.TemporalError, match="needs its site"):
                await temporal.answer(served.client, run_id, True)
            await temporal.answer(served.client, run_id, True, site="gate")
            with pytest.raises(rt.ContractError):
                await run.result()
            world.receipt = "ok"
            run = await served.start(run_id=run_id)
            assert (await run.result()).output == "1"
        await replay(served.flow, await run.handle.fetch_history())

    within(60, scenario())


def test_keys_follow_the_namespace_and_the_inputs_when_the_id_is_free_again(address):
    flow, run_id = flow_of(PAY), unique()

    async def scope(client, order):
        """A run that ends before any call frees its id at once, as retention does in the end."""
        run = await temporal.start(client, flow, {"order": order}, run_id=run_id, task_queue=run_id)
        await run.handle.terminate()
        return (await read_start(client, run.handle)).request["key_scope"]

    async def scenario():
        client, other = await temporal.connect(address), unique()
        await client.workflow_service.register_namespace(
            RegisterNamespaceRequest(
                namespace=other, workflow_execution_retention_period=timedelta(days=1)
            )
        )
        scopes = [await scope(client, order) for order in "aab"]
        scopes.append(await scope(await temporal.connect(address, namespace=other), "a"))
        assert scopes[0] == scopes[1] and len(set(scopes)) == 3

    within(60, scenario())


AGENT = """
tool pay(sum: string) -> string writes idempotent
thread Agent { steps {
  step a { agent "m" { tools [pay] "Pay." max_iters 2 returns int } }
} emit value { steps.a.output } }"""
SEND = rt.ToolCall("1", "pay", {"sum": "5"})


def test_an_agent_that_failed_its_run_goes_on_with_a_new_allowance(address):
    world, run_id = World(), unique()
    replies = [SEND, SEND, "x", ConnectionError(), "y", "z", "7"]
    model = rt.ScriptedClient({"a": replies})

    async def scenario():
        async with serving(address, flow_of(AGENT), model, world.tools) as served:
            for problem, calls in ("max_iters", 2), ("ConnectionError", 4), ("rejected", 5):
                with pytest.raises(rt.WorkflowError, match=problem):
                    await served.run(run_id=run_id)
                assert len(model.requests) == calls
            assert (await served.run(run_id=run_id)).output == 7
        assert (len(model.requests), len(world.keys)) == (len(replies), 2)

    within(60, scenario())


def test_a_failed_call_and_its_repeat_each_keep_their_own_result(address):
    world, run_id = World(), unique()
    model = rt.ScriptedClient({"a": [SEND, SEND, "7"]})

    def pay(sum):
        world.down = not world.keys
        return world.pay(sum)

    async def scenario():
        async with serving(address, flow_of(AGENT), model, {"pay": pay}) as served:
            with pytest.raises(rt.ContractError):
                await served.run(run_id=run_id)
            assert (await served.run(run_id=run_id)).output == 7
        results = [
            each["content"] for each in model.requests[-1].messages if "tool_call_id" in each
        ]
        assert results[0].startswith("error") and results[1:] == ["paid"]
        assert world.keys == [world.keys[0]] * 2

    within(60, scenario())


def key_in_release_1_0(flow, run_id):
    call = [f"{flow.fingerprint}:{run_id}", "send", 0, "pay", {"sum": "1"}]
    return hashlib.sha256(json.dumps(call).encode()).hexdigest()


def test_a_run_that_release_1_0_started_keeps_its_keys_through_a_restart(address):
    flow, world, run_id = flow_of(PAY), World(), unique()

    async def scenario():
        async with serving(address, flow, world, world.tools) as served:
            world.down = True
            await served.client.start_workflow(
                temporal.task_queue(flow), {"inputs": {}}, id=run_id, task_queue=served.queue
            )
            with pytest.raises(rt.ToolError):
                await (await temporal.attach(served.client, flow, run_id)).result()
            world.down = False
            await served.run(run_id=run_id)
        assert world.keys == [key_in_release_1_0(flow, run_id)] * 2

    within(60, scenario())
