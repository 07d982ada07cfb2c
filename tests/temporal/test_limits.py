"""Past a limit of the server's, a run works or fails once. It never retries for ever."""

import asyncio

import pytest

import runtime_support as rt
from runtime_support import temporal
from runtime_support.temporal import server_limits
from tests.support import thread
from tests.temporal.harness import Echo, ending, events, flow_of, serving, within

FETCH = """
tool fetch(size: int) -> string
thread Fetch { inputs { sizes: [int], fails: bool = false } steps {
  let pages = parallel for size in inputs.sizes {
    step get { tool fetch { size = size } }
    yield steps.get.output
  }
  if inputs.fails { step last { llm "m" { "" + pages } } }
} emit value { pages } }"""

SEND = """thread Send { inputs { text: string, times: [int] } steps {
  let sizes = parallel for n in inputs.times { step read { llm "m" { inputs.text } } yield n }
} emit value { sizes } }"""


class Brief:
    def complete(self, model, prompt):
        return "ok"


def run_fetch(address, inputs):
    flow, calls = flow_of(FETCH), []
    tools = {"fetch": lambda size: calls.append(size) or "x" * size}

    async def scenario():
        async with serving(address, flow, Echo(), tools) as served:
            run = await served.start(inputs)
            remote = await ending(run.result())
        assert sorted(calls) == sorted(inputs["sizes"])
        assert not await events(run, "workflow_task_timed_out")
        return remote, await ending(flow.arun(inputs, Echo(), tools, {}))

    return within(60, scenario())


def test_a_4_mb_tool_result_fails_once_and_says_why(address):
    (kind, message, _, site, _), _ = run_fetch(address, {"sizes": [4_000_000]})
    assert (kind, site) == (rt.LimitError, "get[0]")
    assert "the result of tool 'fetch' takes 4,000,0" in message


def test_an_output_and_a_trace_larger_than_any_payload_arrive_whole(address):
    remote, local = run_fetch(address, {"sizes": [1_500_000, 1_500_001]})
    same = remote == local
    assert same


def test_a_prompt_too_large_fails_with_its_whole_trace(address):
    remote, _ = run_fetch(address, {"sizes": [1_100_000, 1_100_001], "fails": True})
    assert remote[0] is rt.LimitError
    assert "the request to the model" in remote[1]
    assert len(remote[4]) > 6_000_000


def test_large_parallel_requests_are_spread_over_workflow_tasks(address):
    async def scenario():
        async with serving(address, flow_of(SEND), Brief()) as served:
            run = await served.start({"text": "x" * 1_200_000, "times": [1, 2, 3, 4, 5]})
            assert (await run.result()).output == [1, 2, 3, 4, 5]

    within(60, scenario())


@pytest.mark.parametrize(("name", "limit"), [("EVENTS", 18), ("BYTES", 3_500)])
def test_a_full_history_fails_the_run(address, monkeypatch, name, limit):
    monkeypatch.setattr(server_limits, f"MAX_TEMPORAL_HISTORY_{name}", limit)

    async def scenario():
        async with serving(address, flow_of(SEND), Brief()) as served:
            with pytest.raises(rt.LimitError, match=r"history on Temporal.*read\[3\]"):
                await served.run({"text": "", "times": [*range(9)]}, max_concurrency=1)

    within(30, scenario())


SPIN = "let n = true  while true limit 100000 { while true limit 100000 { let n = !n } }"
GROW = f"""let text = ""  while true limit 15000 {{
  let text = "{"x" * 1000}" + text }}"""
FAN = """
  parallel for a in ZEROS { parallel for b in ZEROS { parallel for c in ZEROS { let n = c } } }
""".replace("ZEROS", str([0] * 500))
BESIDE = f"""parallel for i in [0, 1] {{
  if i == 0 {{ step slow {{ llm "m" {{ "hang" }} }} }}
  else {{ step quick {{ llm "m" {{ "go" }} }} {SPIN} }} }}"""
WORDY = f'step long {{ llm "m" {{ "long" }} }} {SPIN}'


@pytest.mark.parametrize("steps", [SPIN, GROW, FAN, BESIDE, WORDY], ids=range(5))
def test_loops_that_outlast_a_workflow_task_fail_once(address, monkeypatch, steps):
    monkeypatch.setattr(server_limits, "MAX_TEMPORAL_COMPUTE_SECONDS", 0.1)

    class Client:
        async def complete(self, model, prompt):
            await asyncio.sleep(60 * (prompt == "hang"))
            return prompt * 100_000 if prompt == "long" else prompt

    async def scenario():
        async with serving(address, flow_of(thread(steps)), Client()) as served:
            run = await served.start()
            with pytest.raises(rt.LimitError, match="computing between calls") as caught:
                await run.result()
        assert caught.value.trace[-1].phase == "error"
        assert not await events(run, "workflow_task_failed")

    within(30, scenario())


def test_inputs_too_large_are_refused_before_the_run_starts(address):
    with pytest.raises(rt.LimitError, match="the run's input takes"):
        temporal.run(address, flow_of(SEND), {"text": "x" * 3_000_000, "times": []})


def test_a_terminated_run_says_so(address):
    async def scenario():
        run = await temporal.start(
            await temporal.connect(address), flow_of(SEND), {"text": "", "times": []}
        )
        await run.handle.terminate(reason="history too long")
        with pytest.raises(temporal.TemporalError, match="Temporal ended run .*history too long"):
            await run.result()

    within(30, scenario())
