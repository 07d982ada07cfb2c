import asyncio

import pytest

import runtime_support as rt
from runtime_support import temporal
from tests.temporal.harness import Echo, ending, flow_of, replay, serving, within

GATES = """thread Gates { inputs { items: [string] } steps {
  let kept = parallel for item in inputs.items {
    step draft { llm "m" { item  expect { max_chars 50 } } }
    parallel {
      step gate { approve { "Keep " + item + "?" } }
      step aside { llm "m" { "aside" } }
    }
    yield item if steps.gate.output
  }
} emit value { kept } }"""


def test_waiting_branches_let_siblings_run_and_each_answer_reaches_its_site(address):
    flow, inputs = flow_of(GATES), {"items": ["a", "b", "\ud800"]}

    async def scenario():
        async with serving(address, flow, Echo()) as served:
            run = await served.start(inputs, max_concurrency=1)
            asked = await served.questions(run, 3)
            assert asked == {f"gate[{n}]": f"Keep {x}?" for n, x in enumerate(inputs["items"])}
            for number in (2, 1, 0):
                await temporal.answer(
                    served.client, run.run_id, number != 1, site=f"gate[{number}]"
                )
            remote = await ending(run.result())
        options = {"approver": lambda request: request.site != "gate[1]"}
        assert remote == await ending(flow.arun(inputs, Echo(), None, options))
        await replay(flow, await run.handle.fetch_history())

    within(30, scenario())


def test_of_two_opposite_answers_only_the_one_that_counts_succeeds(address):
    async def scenario():
        async with serving(address, flow_of(GATES), Echo()) as served:
            run = await served.start({"items": ["a", "b"]})
            await served.questions(run, 2)
            both = [
                temporal.answer(served.client, run.run_id, verdict, site="gate[0]")
                for verdict in (True, False)
            ]
            yes, no = await asyncio.gather(*both, return_exceptions=True)
            await temporal.answer(served.client, run.run_id, False, site="gate[1]")
            won, lost = (yes, no) if (await run.result()).output == ["a"] else (no, yes)
        assert won == "gate[0]"
        assert isinstance(lost, temporal.TemporalError) and "already" in str(lost)

    within(30, scenario())


def test_an_approval_outlives_every_worker_and_is_answered_with_none(address):
    flow, llm = flow_of(GATES), Echo()

    async def scenario():
        async with serving(address, flow, llm) as served:
            run = await served.start({"items": ["a", "b"]})
            await served.questions(run, 2)
        client, run_id = served.client, run.run_id
        with pytest.raises(temporal.TemporalError, match=r"name one of: gate\[0\], gate\[1\]"):
            await temporal.answer(client, run_id, True)
        with pytest.raises(temporal.TemporalError, match="does not wait at 'gate'"):
            await temporal.answer(client, run_id, True, site="gate")
        for _ in range(2):
            await temporal.answer(client, run_id, False, site="gate[0]")
        with pytest.raises(temporal.TemporalError, match="rejected already"):
            await temporal.answer(client, run_id, True, site="gate[0]")
        with pytest.raises(
            temporal.TemporalError, match=r"needs its site(?s:.*)\[1\] asks: 'Keep b"
        ):
            await temporal.answer(client, run_id, True)
        with pytest.raises(TypeError, match="True or False"):
            await temporal.answer(client, run_id, "no", site="gate[1]")
        assert await temporal.answer(client, run_id, True, site="gate[1]") == "gate[1]"
        async with serving(client, flow, llm, queue=served.queue):
            assert (await run.result()).output == ["b"]
        assert llm.prompts.count("aside") == len(llm.prompts) - 2
        assert await temporal.questions(client, run_id) == {}
        with pytest.raises(temporal.TemporalError, match="has ended"):
            await temporal.answer(client, run_id, True)

    within(40, scenario())


def test_early_and_malformed_signals_approve_nothing_and_a_waiting_run_cancels(address):
    flow = flow_of(GATES)

    async def scenario():
        async with serving(address, flow, Echo()) as served:
            run = await served.start({"items": ["a"]}, task_queue=served.queue + "-later")
        await run.handle.signal("threadlang.answer", {"site": "gate[0]", "approved": True})
        async with serving(served.client, flow, Echo(), queue=served.queue + "-later"):
            await served.questions(run)
            await run.handle.signal("threadlang.answer")
            await run.handle.signal("threadlang.answer", {"site": "gate[0]", "approved": "no"})
            await temporal.cancel(served.client, run.run_id)
            with pytest.raises(temporal.Cancelled):
                await run.result()

    within(30, scenario())


def test_a_failure_does_not_wait_for_a_siblings_approval(address):
    async def scenario():
        async with serving(address, flow_of(GATES), Echo()) as served:
            with pytest.raises(rt.ContractError) as caught:
                await served.run({"items": ["a", "b" * 50]})
        assert caught.value.site == "draft[1]"

    within(30, scenario())


def test_a_run_id_that_is_not_text_is_an_error_of_ours(address):
    async def scenario():
        with pytest.raises(temporal.TemporalError, match="valid UTF-8"):
            await temporal.answer(await temporal.connect(address), "\udcff", True)

    within(30, scenario())
