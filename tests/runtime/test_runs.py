"""Inputs, clients, labels, limits and failures, alike on every engine."""

import asyncio
import pickle
import threading
import tracemalloc
from unittest.mock import Mock

import pytest

import runtime_support as rt
from runtime_support.contracts.labels import LabelSet
from tests.support import NOWHERE, Replies, load_module, thread

ONE_STEP = thread('step a { llm "m" { inputs.x } }', "text { steps.a.output }")
BRANCHING = thread(
    """step r { route "m" { inputs.x on "a" -> a on "b" -> end } }
       step a { llm "m" { inputs.only_a } }"""
)


@pytest.mark.parametrize(
    ("labels", "reply", "found"),
    [
        (["yes", "yes!"], "YES!", "yes!"),
        (["yes", "yes!"], "yes.", None),
        (["n.a.", "no"], '"N.A."', "n.a."),
        (["yes"], "**yes**", "yes"),
        (["yes"], "“yes”", "yes"),
        (["yes"], "yes。", "yes"),
        (["a", "a*"], "a*.", "a*"),
        (["!", "no"], "", None),
        (["yes"], "yes, I think", None),
    ],
)
def test_a_reply_names_a_label(labels, reply, found):
    assert LabelSet(labels).find(reply) == found


def test_what_can_be_known_is_checked_before_any_call(run):
    client = Replies()
    late = thread('step a { llm "m" { "p" } } step b { agent "m" { tools [ nope ] inputs.x } }')
    with pytest.raises(rt.InputError, match="missing input: x; unknown input: y"):
        run(late, {"y": ""}, llm_client=client)
    with pytest.raises(rt.InputError, match="Expected `str`, got `null` - at `x`"):
        run(late, {"x": None}, llm_client=client)
    with pytest.raises(rt.SetupError, match="not given: nope"):
        run(late, {"x": ""}, llm_client=client)
    with pytest.raises(rt.SetupError, match=r"step 'b' needs a client with agent_step\(\)"):
        run(late, {"x": ""}, llm_client=Mock(spec=["complete"]))
    with pytest.raises(rt.SetupError, match="DryRunClient"):
        run(late, {"x": ""}, llm_client=None)
    with pytest.raises(rt.SetupError, match="max_concurrency"):
        run(ONE_STEP, {"x": ""}, llm_client=client, max_concurrency=0)
    with pytest.raises(TypeError, match="stoer"):
        run(ONE_STEP, {"x": ""}, llm_client=client, stoer=None)
    assert client.prompts == []


def test_a_limit_on_calls_costs_nothing_however_high(run):
    source = thread('parallel for n in [1, 2] { step a { llm "m" { "" + n } } }')
    assert run(source, llm_client=rt.DryRunClient(), max_concurrency=2**63).output == "done"


def test_an_input_of_one_branch_is_needed_only_there(run):
    assert run(BRANCHING, {"x": ""}, llm_client=Replies("b")).output == "done"
    with pytest.raises(rt.InputError, match="only_a") as failure:
        run(BRANCHING, {"x": ""}, llm_client=Replies("a"))
    assert failure.value.step == "a"


def test_an_empty_reply_is_retried_like_any_violation(run):
    client = Replies("", " ok ")
    source = thread('step a { llm "m" { "p" expect { nonempty } } }', "text { steps.a.output }")
    assert run(source, llm_client=client).output == "ok"
    assert "reply is empty" in client.prompts[1]


def test_a_runaway_pattern_fails_its_step(run):
    source = thread('step a { llm "m" { "p" expect { matches "(a+)+b" } } }')
    with pytest.raises(rt.LimitError) as failure:
        run(source, llm_client=Replies("a" * 60))
    assert failure.value.step == "a"


def test_an_async_client_is_awaited(run):
    class Client:
        async def complete(self, model, prompt):
            await asyncio.sleep(0)
            return prompt.upper()

    assert run(ONE_STEP, {"x": "hi"}, llm_client=Client()).output == "HI"


def test_a_blocking_run_works_inside_an_event_loop():
    async def handler():
        return load_module(ONE_STEP).run({"x": "hi"}, llm_client=Replies()).output

    assert asyncio.run(handler()) == "hi"


def test_a_blocking_client_does_not_block_the_loop():
    together = threading.Barrier(20, timeout=10)
    client = Mock(spec=["complete"], complete=lambda model, prompt: str(together.wait()))

    async def many():
        module = load_module(ONE_STEP)
        return await asyncio.gather(*[module.arun({"x": ""}, llm_client=client) for _ in range(20)])

    assert len({result.output for result in asyncio.run(many())}) == 20


@pytest.mark.parametrize(
    ("complete", "cause"),
    [(Mock(side_effect=[]), "StopIteration"), (Mock(return_value=None), "NoneType, not str")],
)
def test_a_broken_client_fails_the_step(run, complete, cause):
    with pytest.raises(rt.LLMError, match=cause):
        run(ONE_STEP, {"x": ""}, llm_client=Mock(spec=["complete"], complete=complete))


def test_a_subclass_of_a_client_has_its_override_called(run):
    class Fixed(rt.DryRunClient):
        def complete(self, model, prompt):
            return "mine"

    assert run(ONE_STEP, {"x": ""}, llm_client=Fixed()).output == "mine"


def test_failures_and_results_survive_pickling(run):
    with pytest.raises(rt.ContractError) as failure:
        run(BRANCHING, {"x": ""}, llm_client=Replies("?", "?"), run_id="r1")
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (type(copy), str(copy), copy.step) == (rt.ContractError, str(failure.value), "r")
    assert (copy.run_id, copy.trace, copy.trace[-1].phase) == ("r1", failure.value.trace, "error")
    result = run(ONE_STEP, {"x": "hi"}, llm_client=Replies())
    assert pickle.loads(pickle.dumps(result)) == result
    assert pickle.loads(pickle.dumps(rt.Suspended({"gate": "Go?"}))).waiting == {"gate": "Go?"}


def test_a_listener_and_a_model_override(run):
    seen = []
    result = run(ONE_STEP, {"x": ""}, llm_client=Replies(), on_event=seen.append, models={"m": "n"})
    assert seen == result.trace
    assert seen[0].data["model"] == "n"


DOUBLING = 'step s0 { llm "m" { "ab" } }' + "".join(
    f'step s{i + 1} {{ llm "m" {{ steps.s{i}.output + steps.s{i}.output }} }}' for i in range(30)
)
WIDE = 'step a { llm "m" { ' + " + ".join(["inputs.x"] * 500) + " } }"
SHARED = (
    "let a0 = [inputs.x] "
    + " ".join(f"let a{i + 1} = [{', '.join([f'a{i}'] * 30)}]" for i in range(8))
    + ' step a { llm "m" { "" + a8 } }'
)


@pytest.mark.parametrize(
    "steps",
    [DOUBLING, WIDE, SHARED, 'let x = "a" while true limit 99 { let x = x + x }'],
    ids=range(4),
)
def test_text_stops_growing_at_the_limit(run, steps):
    inputs = {"x": "x" * 4_000_000}
    tracemalloc.start()
    try:
        with pytest.raises(rt.LimitError, match="16,777,216 characters"):
            run(thread(steps), inputs, llm_client=Replies())
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_text_at_the_limit_passes(run):
    text = "x" * 16 * 1024 * 1024
    assert run(ONE_STEP, {"x": text}, llm_client=Replies()).output == text


def test_a_replaced_respond_is_called_on_every_engine_and_off_the_loop(run):
    class Cached(rt.DryRunClient):
        def respond(self, request):
            with pytest.raises(RuntimeError, match="no running event loop"):
                asyncio.get_running_loop()
            return rt.AgentTurn("cached")

    source = thread('step a { llm "m" { "p" } }', "text { steps.a.output }")
    assert run(source, llm_client=Cached()).output == "cached"
    patched = rt.OpenAICompatClient(base_url=f"{NOWHERE}/v1", api_key="")
    patched.respond = Cached().respond
    assert run(source, llm_client=patched).output == "cached"


@pytest.mark.parametrize("options", [{}, {"on_event": lambda event: None}])
def test_a_reply_over_the_limit_fails_its_step_even_if_nothing_reads_it(run, options):
    client = Replies("x" * (16 * 1024 * 1024 + 1))
    with pytest.raises(rt.LimitError, match="the reply is over") as failure:
        run(thread('step a { llm "m" { "p" } }'), llm_client=client, **options)
    assert failure.value.step == "a"


def test_a_trace_holds_plain_text(run):
    result = run(thread('step a { llm "m" { "hi" } }'), llm_client=rt.DryRunClient())
    assert {type(event.data["step"]) for event in result.trace if "step" in event.data} == {str}
