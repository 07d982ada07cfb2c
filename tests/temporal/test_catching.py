"""A caught failure on Temporal: across executions, and beside a question for a person."""

import pytest

import runtime_support as rt
from runtime_support import temporal
from tests.temporal.harness import flow_of, serving, unique, until, within

RESTARTED = """tool note() -> string
thread Restarted { steps {
  let said = "passed"
  try { step a { llm "m" { "a" } } } catch problem { let said = problem.message }
  step mark { tool note { } }
  step b { llm "m" { "b" } }
} emit text { said } }"""

UNDONE = """tool pay() -> string writes idempotent
thread Undone { steps {
  try { step pay { tool pay { } } } catch { step gate { approve { "Unpaid. Go on?" } } }
} emit text { steps.pay.output ?? "unpaid" } }"""

FANNED = """tool pay(n: int) -> string writes idempotent
thread Fanned { steps {
  try {
    parallel for n in [1, 2, 3] { step a { llm "m" { "a" } } step pay { tool pay { n = n } } }
  } catch { }
  step b { llm "m" { "b" } }
} emit text { "done" } }"""

ASKING = """thread Asking { steps {
  try {
    parallel {
      step before { approve { "Before?" } }
      step a { llm "m" { "a" } }
      step after { approve { "After?" } }
    }
  } catch { }
} emit text { steps.before.output? + steps.after.output? } }"""


class Model:
    mended = False

    def complete(self, model, prompt):
        if not self.mended:
            raise rt.LLMError("refused", shared=prompt == "b")
        return prompt


def test_a_run_id_that_is_started_again_takes_the_same_way(address):
    model, run_id = Model(), unique()

    async def scenario():
        async with serving(address, flow_of(RESTARTED), model, {"note": lambda: "ok"}) as served:
            with pytest.raises(rt.LLMError, match="step 'b'"):
                await served.run(run_id=run_id)
            model.mended = True
            assert (await served.run(run_id=run_id)).output.endswith("step 'a' failed: refused")

    within(30, scenario())


@pytest.mark.parametrize("ending", ["cancel", "terminate"])
def test_a_run_that_was_ended_from_outside_takes_the_same_way(address, ending):
    calls, run_id = [], unique()

    def pay():
        calls.append("pay")
        raise ValueError("declined")

    async def scenario():
        async with serving(address, flow_of(UNDONE), None, [pay]) as served:
            run = await served.start(run_id=run_id)
            await until(lambda: temporal.questions(served.client, run_id))
            await getattr(run.handle, ending)()
            with pytest.raises(temporal.TemporalError):
                await run.result()
            run = await served.start(run_id=run_id)
            await until(lambda: temporal.questions(served.client, run_id))
            await temporal.answer(served.client, run_id, True, site="gate")
            assert (await run.result()).output == "unpaid"

    within(30, scenario())
    assert calls == ["pay"]


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_restart_makes_no_new_call_in_the_other_branches_of_a_failed_try(address, at_once):
    paid, run_id = [], unique()

    def pay(n):
        paid.append(n)
        raise ValueError("declined")

    async def scenario():
        client = rt.ScriptedClient({"a": "a", "b": [rt.LLMError("down"), "b"]})
        async with serving(address, flow_of(FANNED), client, [pay]) as served:
            with pytest.raises(rt.LLMError):
                await served.run(run_id=run_id, max_concurrency=at_once)
            before = len(client.requests), [*paid]
            await served.run(run_id=run_id)
            assert (len(client.requests) - 1, paid) == before

    within(30, scenario())


def test_only_the_questions_before_the_failure_are_waited_for(address):
    async def only_the_first_is_asked(served, run):
        return [*await temporal.questions(served.client, run.run_id)] == ["before"]

    async def scenario():
        async with serving(address, flow_of(ASKING), Model()) as served:
            run = await served.start()
            await until(lambda: only_the_first_is_asked(served, run))
            await temporal.answer(served.client, run.run_id, True, site="before")
            assert (await run.result()).output == "true"

    within(30, scenario())
