import runtime_support as rt
from tests.conversations.test_history import TWO_STEPS, looked_up, tools_of
from tests.temporal.harness import ending, flow_of, serving, within


def test_a_history_reaches_the_worker_and_the_messages_come_back(address):
    flow, inputs, tools = flow_of(TWO_STEPS), {"past": looked_up("a")}, tools_of("ann", [])
    replies = {"a": [rt.ToolCall("c", "lookup", {"order": "B2"}), "Found."], "b": "Done."}
    remote, local = rt.ScriptedClient(replies), rt.ScriptedClient(replies)

    async def scenario():
        async with serving(address, flow, remote, tools) as served:
            run = await served.start(inputs)
            assert (await run.result()).output[:4] == looked_up("a")
            assert await ending(run.result()) == await ending(flow.arun(inputs, local, tools, {}))

    within(30, scenario())
    assert [each.messages for each in remote.requests] == [each.messages for each in local.requests]
