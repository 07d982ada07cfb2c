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

TOOLS = {"post": lambda body: f"posted {body}"}


class Model(Echo):
    concurrent = True

    def agent_step(self, model, messages, tools):
        text = messages[-1]["content"]
        calls = [rt.ToolCall("1", "echo", {"text": text})] if len(messages) == 1 else []
        return rt.AgentTurn(text, calls)


def recorded_as(flow):
    history = WorkflowHistory.from_json("recorded", RECORDED.read_text("utf-8"))
    started = history.events[0].workflow_execution_started_event_attributes
    started.workflow_type.name = temporal.task_queue(flow)
    return history


def test_the_recorded_history_replays_to_the_local_result():
    flow, outcomes = flow_of(SOURCE), []
    within(30, replay(flow, recorded_as(flow), on_outcome=outcomes.append))
    options = {"approver": lambda request: True, "run_id": "recorded"}
    assert outcomes == [within(30, flow.arun({}, Model(), TOOLS, options))]
    assert outcomes[0].output == 'posted <l>["a","b"]'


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
