"""Declared models on Temporal: a worker has the clients, and the workflow falls back."""

import pytest

import runtime_support as rt
from tests.models.test_fallback import COUNT, DOWN, MAILER, MODELS, SEND, Models, causes
from tests.support import thread
from tests.temporal.harness import flow_of, serving, unique, within


def test_a_worker_routes_by_provider_and_skips_a_model_that_is_down(address):
    first, second = Models(mini=[DOWN]), Models(big=["3"])

    async def scenario():
        clients = {"openai": first, "anthropic": second}
        async with serving(address, flow_of(COUNT), clients) as served:
            options = [{}, {}, {"models": {"cheap": "strong"}}]
            return [await served.run(**each) for each in options]

    assert [causes(each.trace) for each in within(30, scenario())] == [["error"], ["down"], []]
    assert first.asked == ["mini"]
    assert second.requests[0].stated() == {"max_tokens": 900, "temperature": 0}


def test_a_catch_does_not_hide_spent_credit_behind_the_fallback(address):
    step = 'try { step a { llm cheap { "p" } } } catch { }'
    no_credit = rt.LLMError("out of credit", shared=True)
    no_credit.status, no_credit.permanent = 429, True
    clients = {"openai": Models(mini=[no_credit]), "anthropic": Models(big=["ok", rt.LLMError()])}

    async def scenario():
        async with serving(address, flow_of(thread(step, before=MODELS)), clients) as served:
            await served.run()
            with pytest.raises(rt.LLMError, match=r"fallback was asked because .*out of credit"):
                await served.run()

    within(30, scenario())


def test_a_restarted_agent_keeps_the_turns_that_its_fallback_took(address):
    sent, run_id = [], unique()
    client = Models(mini=[DOWN, "1"], big=[SEND, DOWN])

    async def scenario():
        tools = {"send": lambda text: sent.append(text) or "sent"}
        async with serving(address, flow_of(MAILER), client, tools) as served:
            with pytest.raises(rt.LLMError):
                await served.run(run_id=run_id)
            return await served.run(run_id=run_id)

    assert within(30, scenario()).output == 1
    assert sent == ["hello"] and len(client.requests[-1].messages) == 3


FELL_BACK = """model cheap = "small" { fallback "large" }
tool pay(amount: string) -> string writes idempotent
thread FellBack { steps {
  step read { llm cheap { "Amount?" } }
  step pay { tool pay { amount = steps.read.output } }
  step last { llm cheap { "Last" } }
} emit text { steps.read.output + " " + steps.last.output } }"""


def test_a_restart_keeps_the_reply_of_a_fallback_and_asks_a_mended_model_the_rest(address):
    paid, run_id = [], unique()

    class Model:
        mended = False

        def complete(self, model, prompt):
            if not self.mended and (model, prompt) != ("large", "Amount?"):
                raise rt.LLMError("refused")
            return model

    def pay(amount):
        paid.append(amount)
        return "paid"

    async def scenario():
        async with serving(address, flow_of(FELL_BACK), model := Model(), [pay]) as served:
            with pytest.raises(rt.LLMError, match="step 'last'"):
                await served.run(run_id=run_id)
            model.mended = True
            assert (await served.run(run_id=run_id)).output == "large small"

    within(30, scenario())
    assert paid == ["large"]
