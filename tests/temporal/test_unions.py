from tests.extended.test_unions import ANSWER, REFUSAL, RELAYED, relay_client
from tests.temporal.harness import ending, flow_of, serving, within


def test_a_union_keeps_its_record_through_inputs_tools_and_the_result(address):
    flow, inputs = flow_of(RELAYED), {"replies": [ANSWER, REFUSAL]}
    tools = {"relay": lambda replies: replies[::-1]}

    async def scenario():
        async with serving(address, flow, relay_client(), tools) as served:
            run = await served.start(inputs)
            result = await run.result()
            assert [type(each).__name__ for each in result.output] == [
                "Refusal",
                "Answer",
                "Answer",
            ]
            local = flow.arun(inputs, relay_client(), tools, {})
            assert await ending(run.result()) == await ending(local)

    within(30, scenario())
