"""A history that an earlier release recorded still replays, to the same result. Needs no server.

If a change breaks this, it would break runs in flight. Raise HISTORY_FORMAT, and record again:

    python -m tests.temporal.test_histories HOST:PORT
"""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.workflow import NondeterminismError

import runtime_support as rt
from runtime_support import temporal
from runtime_support.temporal import payloads
from runtime_support.temporal.history import identify
from tests.temporal.harness import Echo, flow_of, replay, serving, within

RECORDED = Path(__file__).with_name("history.json")

SOURCE = """
tool post(body: string) -> string writes idempotent
thread Recorded { steps {
  step left { llm "m" { "l" } }
  step right { llm "m" { "r"  expect { matches "(?s)<r.*" } } }
  let found = parallel for topic in ["a", "b"] {
    step research { agent "m" { tools [ echo ]  topic } }
    yield steps.research.output
  }
  step gate { approve { "Post " + found + "?" } }
  if steps.gate.output { step send { tool post { body = steps.left.output + found } } }
} emit text { steps.send.output? } }"""

SLOPPY = Path(__file__).with_name("sloppy_history.json")
"""Recorded by 1.0, which took the replies `They are [120] or so.`; `{'n': 1}` and then
`{"n": 2, "x": 0}`; and `Hm.</think>`, a blank line and `yes`, and then `no`."""

SLOPPY_SOURCE = """
type Count { n: int, unit: string? }
thread Sloppy { steps {
  step list { agent "m" { tools [ echo ]  "List"  returns [int] } }
  step count { llm "m" { "Count"  returns Count } }
  step pick { route "m" { "Pick"  on "yes" -> end  on "no" -> end } }
} emit text { "" + steps.list.output + steps.count.output.n + steps.pick.output } }"""

TOOLS = {"post": lambda body: f"posted {body}"}


class Model(Echo):
    concurrent = True

    def agent_step(self, model, messages, tools):
        text = messages[-1]["content"]
        calls = [rt.ToolCall("1", "echo", {"text": text})] if len(messages) == 1 else []
        return rt.AgentTurn(text, calls)


def recorded_as(flow, path=RECORDED):
    history = WorkflowHistory.from_json("recorded", path.read_text("utf-8"))
    started = history.events[0].workflow_execution_started_event_attributes
    started.workflow_type.name = temporal.task_queue(flow)
    return history


def test_the_recorded_history_replays_to_the_local_result():
    flow, outcomes = flow_of(SOURCE), []
    within(30, replay(flow, recorded_as(flow), on_outcome=outcomes.append))
    options = {"approver": lambda request: True, "run_id": "recorded"}
    assert outcomes == [within(30, flow.arun({}, Model(), TOOLS, options))]
    assert outcomes[0].output == 'posted <l>["a","b"]'


def test_replies_that_1_0_acted_on_are_read_as_it_read_them():
    flow, outcomes = flow_of(SLOPPY_SOURCE), []
    within(30, replay(flow, recorded_as(flow, SLOPPY), on_outcome=outcomes.append))
    assert [outcome.output for outcome in outcomes] == ["[120]2no"]


def test_a_restart_knows_a_call_whose_schema_1_0_worded_otherwise():
    flow = flow_of(SLOPPY_SOURCE)
    client = rt.ScriptedClient({"list": "[1]", "count": {"n": 1}, "pick": "no"})
    within(30, flow.arun({}, client, None, {}))
    today = {"model": payloads.from_request(client.requests[0])}
    events = recorded_as(flow, SLOPPY).events
    sent = (event.activity_task_scheduled_event_attributes.input.payloads for event in events)
    then = json.loads(next(filter(None, sent))[0].data)
    assert then["model"]["messages"] != today["model"]["messages"]
    assert identify(then) == identify(today)


def test_replay_notices_another_order_of_calls():
    flow = flow_of(SOURCE.replace("step left", 'step first { llm "m" { "f" } } step left'))
    with pytest.raises(NondeterminismError):
        within(30, replay(flow, recorded_as(flow)))


async def record(address):
    client = await temporal.connect(address, identity="recorder")
    async with serving(client, flow_of(SOURCE), Model(), TOOLS) as served:
        run = await served.start()
        await served.questions(run)
        await temporal.answer(client, run.run_id, True)
        await run.result()
    events = (await run.handle.fetch_history()).to_json_dict()["events"]
    lines = ",\n".join(map(json.dumps, events))
    RECORDED.write_text(f'{{"events": [\n{lines}\n]}}\n', "utf-8")


if __name__ == "__main__":
    asyncio.run(record(sys.argv[1]))
