from tests.runtime.test_tools_together import FLOW, Tools, client
from tests.temporal.harness import ending, replay, serving, within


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
