import asyncio

import pytest

import runtime_support as rt
from runtime_support import temporal
from tests.durable.test_at_most_once import AGENT, MAIL, STEP, stubborn_model
from tests.runtime.test_tools_together import FLOW, Tools, client
from tests.support import thread
from tests.temporal.harness import ending, flow_of, replay, serving, unique, within


def test_lookups_of_one_turn_overlap_and_the_history_replays_with_no_tools(address):
    flow, tools = FLOW.WORKFLOW, Tools(backwards=True)
    calls = "save 1", "look a", "look b", "look c", "vague 2"

    async def scenario():
        async with serving(address, flow, client(*calls), tools) as served:
            run = await served.start()
            remote = await ending(run.result())
        in_order = flow.arun({}, client(*calls), Tools(), {"max_concurrency": 1})
        assert remote == await ending(in_order)
        await replay(flow, await run.handle.fetch_history(), dry_run=True)

    within(30, scenario())
    assert "".join(tools.order) == "1cba2"


@pytest.mark.parametrize(
    ("again", "output"), [(True, "sent bob|sent ann"), (False, "sent bob|error: t|error: t")]
)
def test_a_write_whose_worker_is_lost_waits_for_a_person(address, again, output):
    flow, sent = flow_of(AGENT), []

    async def mail(to):
        sent.append(to)
        if sent == ["bob", "ann"]:
            raise asyncio.CancelledError  # As when its worker shuts down.
        return f"sent {to}"

    async def scenario():
        async with serving(address, flow, stubborn_model(), [mail]) as served:
            run = await served.start()
            assert [*await served.questions(run)] == ["act[turn1.call2.try2]"]
            assert sent == ["bob", "ann"]
            await temporal.answer(served.client, run.run_id, again)
            assert (await run.result()).output == output
        await replay(flow, await run.handle.fetch_history(), dry_run=True)

    within(30, scenario())
    assert len(sent) == 2 + again


def test_a_restarted_run_asks_about_a_failed_write_and_not_about_a_finished_one(address):
    steps = 'step send { tool mail { to = "ann" } } step say { llm "m" { "p" } }'
    flow, run_id, sent = flow_of(thread(steps, before=MAIL)), unique(), []
    model = rt.ScriptedClient({"say": [rt.LLMError("down"), "ok"]})

    def mail(to):
        sent.append(to)
        return str(1 / (len(sent) // 3))

    async def scenario():
        async with serving(address, flow, model, [mail]) as served:
            with pytest.raises(rt.ToolError):
                await served.run(run_id=run_id)
            for tries, error in (1, rt.ToolError), (2, rt.LLMError):  # No yes counts twice.
                run = await served.start(run_id=run_id)
                (site,) = await served.questions(run)
                assert (site, len(sent)) == (f"send[call1.try{tries + 1}]", tries)
                await temporal.answer(served.client, run_id, True, site=site)
                with pytest.raises(error):
                    await run.result()
            assert (await served.run(run_id=run_id)).output == "done"

    within(30, scenario())
    assert sent == ["ann"] * 3


def test_a_no_stands_after_the_tool_is_made_idempotent(address):
    flow, run_id, sent = flow_of(STEP.replace("writes", "writes idempotent")), unique(), []

    def tools(idempotent):
        @rt.tool(side_effects=True, idempotent=idempotent)
        def mail(to: str) -> str:
            sent.append(to)
            raise TimeoutError

        return [mail]

    async def scenario():
        async with serving(address, flow, None, tools(False)) as served:
            with pytest.raises(rt.ToolError, match="TimeoutError"):
                await served.run(run_id=run_id)
            run = await served.start(run_id=run_id)
            await served.questions(run)
            await temporal.answer(served.client, run_id, False, site="send[call1.try2]")
            with pytest.raises(rt.ToolError, match="chose not to call"):
                await run.result()
        async with serving(address, flow, None, tools(True)) as served:
            with pytest.raises(rt.ToolError, match="chose not to call"):
                await served.run(run_id=run_id)

    within(30, scenario())
    assert sent == ["ann"]
