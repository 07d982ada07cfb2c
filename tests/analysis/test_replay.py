"""Replaying a stored run against an edited workflow."""

import asyncio
import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runtime_support as rt
from tests.equivalence.engines import parsed
from tests.equivalence.programs import cases_from, v1_case
from tests.equivalence.typed_programs import typed_case
from tests.equivalence.world import Crash, World
from tests.support import Replies, examples, thread
from threadlang import arun_program, parse_program, run_program

STEPS = """
step a { llm "m" { "Count " + inputs.x returns int } }
step b { agent "m" { "Look up " + steps.a.output tools [look] } }
"""
reads = rt.tool(side_effects=False)
TOOLS = {"look": reads(lambda: "found")}


def program(steps=STEPS, emit="text { steps.b.output }"):
    return parse_program(thread(steps, emit))


@pytest.fixture
def store():
    with rt.RunStore(":memory:") as store:
        client = Replies(
            "many", "3", rt.AgentTurn("", [rt.ToolCall("1", "look")]), rt.AgentTurn("ok")
        )
        run_program(program(), {"x": "sheep"}, client, TOOLS, store=store, run_id="r")
        yield store


def test_an_edit_around_the_prompts_needs_no_model(store):
    client = rt.ReplayClient(store, "r")
    edited = program(emit='text { steps.a.output + "/" + steps.b.output }')
    for _ in range(2):
        assert run_program(edited, client.inputs, client, TOOLS).output == "3/ok"
    assert (client.replayed, client.missed) == (["a", "a", "b", "b"] * 2, [])


@pytest.mark.parametrize(
    ("steps", "tools", "cause"),
    [
        (STEPS.replace("Count", "Tally"), TOOLS, "prompt has changed, from 'Count.* to 'Tally"),
        (STEPS.replace('llm "m"', 'llm "n"'), TOOLS, "model has changed"),
        (STEPS, {"look": reads(lambda: "gone")}, "result of a tool has changed"),
        (STEPS + 'step c { llm "m" { "" } }', TOOLS, "step 'c'.*no such step"),
    ],
)
def test_a_changed_call_fails_and_says_why(store, steps, tools, cause):
    with pytest.raises(rt.LLMError, match=cause):
        run_program(program(steps), {"x": "sheep"}, rt.ReplayClient(store, "r"), tools)


def test_changes_can_be_ignored(store):
    client = rt.ReplayClient(store, "r", ignore_changes=True)
    assert run_program(program(), {"x": "goats"}, client, TOOLS).step_outputs == {"a": 3, "b": "ok"}


@pytest.mark.parametrize("run", [run_program, lambda *args: asyncio.run(arun_program(*args))])
def test_the_fallback_gets_only_what_is_new(store, run):
    fallback = Replies("fresh")
    client = rt.ReplayClient(store, "r", fallback=fallback)
    assert (
        run(program(emit='llm "m" { steps.b.output }'), client.inputs, client, TOOLS).output
        == "fresh"
    )
    assert (fallback.prompts, client.missed) == (["ok"], ["<emit>"])


def test_a_replay_is_never_a_real_run(store):
    client = rt.ReplayClient(store, "r", fallback=Replies())
    run_program(program(), client.inputs, client, TOOLS, store=store, run_id="again")
    assert store.get_run("again").dry is True
    with pytest.raises(rt.StoreError, match="real run"):
        run_program(program(), client.inputs, client, TOOLS, store=store, run_id="r")


def test_writes_are_not_repeated(store):
    sent = []
    steps = STEPS + "step c { tool send {} }"
    edited = parse_program(thread(steps, before="tool send() -> string writes"))
    tools = TOOLS | {"send": lambda: sent.append(1) or ""}
    run_program(edited, {"x": "sheep"}, rt.ReplayClient(store, "r"), tools)
    assert sent == []


def test_an_unknown_run(store):
    with pytest.raises(rt.StoreError, match="no run nope"):
        rt.ReplayClient(store, "nope")


@pytest.mark.parametrize("make", [v1_case, typed_case])
@examples(10)
@given(data=st.data(), seed=st.integers(0, 99), crash_at=st.none() | st.integers(0, 6))
def test_any_run_replays_to_the_same_end(make, data, seed, crash_at):
    case = data.draw(cases_from(make))
    workflow, world = parsed(case), World(case, seed, faults=False, crash_at=crash_at)

    def ending(**keywords):
        try:
            result = run_program(workflow, case.inputs, **world.keywords() | keywords)
        except rt.WorkflowError as error:
            return str(error)
        return result.output, result.step_outputs

    with rt.RunStore(":memory:") as store:
        expected = None
        with contextlib.suppress(Crash):
            expected = ending(store=store, run_id="r", max_concurrency=1)
        world.crash_at = None
        # An agent that failed a run gets more turns on a resume than any one run allows it.
        if not (isinstance(expected, str) and "agent" in case.source):
            expected = ending(store=store, run_id="r")
        if store.get_run("r"):
            assert ending(llm_client=rt.ReplayClient(store, "r", skips_effects=False)) == expected


def test_a_text_is_replayed_as_it_was_whatever_its_prompt_mentions(store):
    asks = program('step a { llm "m" { "What is a JSON schema?" } }', "text { steps.a.output }")
    run_program(asks, {}, Replies("A contract."), store=store, run_id="text")
    assert run_program(asks, {}, rt.ReplayClient(store, "text")).output == "A contract."
