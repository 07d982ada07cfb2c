import asyncio

import pytest

import runtime_support as rt
from runtime_support import temporal
from tests.people.flows import DRAFT, EDITED, MAIL, REFUNDED, REFUNDS, TOLD, Shop, three_refunds
from tests.temporal.harness import flow_of, replay, serving, within


def test_only_an_answer_that_fits_counts(address, spawn):
    flow, shop = flow_of(MAIL), Shop()

    async def scenario():
        async with serving(address, flow, shop, shop) as served:
            run = await served.start({})
            await served.questions(run, 1)
            asked = await temporal.open_questions(served.client, run.run_id)
            assert asked["edit"].default == DRAFT
            with pytest.raises(rt.WrongAnswer, match=r"\$.body"):
                await temporal.answer(served.client, run.run_id, DRAFT | {"body": ""}, site="edit")
            await run.handle.signal("threadlang.answer", {"site": "edit", "approved": True})
            words = "threadlang", "answer", run.run_id, "--temporal", address, "--site", "edit"
            assert (await asyncio.to_thread(spawn, *words, rt.compact(EDITED)))[0] == 0
            assert rt.plain((await run.result()).output) == EDITED
        await replay(flow, await run.handle.fetch_history())

    within(30, scenario())
    assert shop.done == [("send", "Hello")]


def test_a_refund_waits_across_workers(address):
    flow, shop = flow_of(REFUNDS), three_refunds()

    async def scenario():
        async with serving(address, flow, shop, shop) as served:
            run = await served.start({})
            (site,) = await served.questions(run, 1)
        await temporal.answer(served.client, run.run_id, False, site=site)
        async with serving(address, flow, shop, shop, queue=served.queue) as served:
            while "act[turn2.call1]" not in await served.questions(run, 1):
                pass
            asked = await temporal.open_questions(served.client, run.run_id)
            assert asked["act[turn2.call1]"].arguments == {"order": "c", "amount": 60}
            await temporal.answer(served.client, run.run_id, True, site="act[turn2.call1]")
            assert (await run.result()).output == TOLD

    within(30, scenario())
    assert shop.done == REFUNDED


def test_a_restarted_run_keeps_each_yes_and_no_and_shows_what_the_tool_gets(address):
    source = """thread T { steps {
      step act { agent "m" { tools [ refund approve ]  "Help." } }
      step note { ask { "Any note?" } }
      step last { llm "m" { steps.note.output } }
    } emit text { steps.act.output + "|" + steps.last.output } }"""
    calls = [rt.ToolCall("1", "refund", {"amount": amount}) for amount in ("900", "x", "60")]
    model = rt.ScriptedClient({"act": [*calls, "done"], "last": [rt.LLMError("down"), "ok"]})
    answers = {"act[turn1.call1]": False, "act[turn3.call1]": True, "note": "None."}
    refunded, shown = [], []

    def refund(amount: int):
        refunded.append(amount)
        return "refunded"

    async def scenario():
        async with serving(address, flow_of(source), model, [refund]) as served:
            run = await served.start()
            for site, value in answers.items():
                while site not in await served.questions(run):
                    pass
                asked = await temporal.open_questions(served.client, run.run_id)
                shown.append(asked[site].arguments)
                await temporal.answer(served.client, run.run_id, value, site=site)
            with pytest.raises(rt.LLMError):
                await run.result()
            run = await served.start(run_id=run.run_id)
            assert (await run.result()).output == "done|ok"
        await replay(served.flow, await run.handle.fetch_history(), dry_run=served.dry_run)

    within(30, scenario())
    assert shown == [{"amount": 900}, {"amount": 60}, None]
    assert (refunded, len(model.requests), model.requests[-1].prompt) == ([60], 6, "None.")
