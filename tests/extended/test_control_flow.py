"""Loops, parallel work, overlapped steps and approvals."""

import asyncio
import threading

import pytest

import runtime_support as rt
from tests.support import Replies, load_module, thread
from threadlang import arun_program, parse_program

ITEMS = "inputs { items: [string]? }"


def fan_out(kind="parallel for", limit=""):
    steps = f"""
        let all = {kind} item in inputs.items {limit} {{
          step work {{ llm "m" {{ item }} }}
          yield steps.work.output if item != "skip"
        }}
        step merge {{ llm "m" {{ "merge " + all }} }}
    """
    return thread(steps, "text { steps.merge.output }", inside=ITEMS)


def sites(trace):
    return [e.data.get("site", e.data["step"]) for e in trace if e.message.startswith("Calling")]


@pytest.mark.parametrize("kind", ["for", "parallel for"])
@pytest.mark.parametrize("items", [None, [], ["a"], ["a", "skip", "c"]])
def test_the_merge_runs_once(run, kind, items):
    result = run(fan_out(kind), {"items": items}, llm_client=Replies())
    kept = ",".join(f'"{item}"' for item in items or () if item != "skip")
    assert result.output == f"merge [{kept}]"
    assert sites(result.trace) == [*(f"work[{i}]" for i in range(len(items or ()))), "merge"]
    assert ("work" in result.step_outputs) == (kind == "for" and bool(items))


@pytest.mark.parametrize("kind", ["for", "parallel for"])
def test_a_list_over_the_limit_fails_before_any_call(run, kind):
    client = Replies()
    with pytest.raises(rt.LimitError, match="1,001 items, over its limit of 1,000"):
        run(fan_out(kind), {"items": ["a"] * 1001}, llm_client=client)
    assert client.prompts == []
    assert run(fan_out(kind, "limit 2"), {"items": ["a", "b"]}, llm_client=client).output


def test_each_pass_starts_with_its_steps_not_run(run):
    steps = """let all = for x in inputs.items {
        if x == "a" { step s { llm "m" { x } } }
        yield steps.s.output ?? "skipped"
    }"""
    source = thread(steps, "value { all }", inside=ITEMS)
    result = run(source, {"items": ["a", "b"]}, llm_client=Replies())
    assert (result.output, result.step_outputs) == (["a", "skipped"], {})


def test_a_while_says_when_it_stops_at_its_limit(run):
    source = thread('let x = "" while len(x) < len(inputs.n) limit 3 { let x = x + "." }', "text { x }")
    for wanted, output, stopped in [("abc", "...", False), ("abcd", "...", True), ("", "", False)]:
        result = run(source, {"n": wanted})
        assert (result.output, any(e.phase == "loop" for e in result.trace)) == (output, stopped)


def test_the_first_failure_in_program_order_wins(run):
    later_failed = threading.Event()

    class Client:
        def complete(self, model, prompt):
            if prompt == "slow":
                assert later_failed.wait(10)
            later_failed.set()
            raise ConnectionError(prompt)

    items = ["slow", "fast", "never"]
    with pytest.raises(rt.LLMError, match="slow") as failure:
        run(fan_out(), {"items": items}, llm_client=Client(), max_concurrency=2)
    assert (failure.value.site, sites(failure.value.trace)) == ("work[0]", ["work[0]"])


def test_the_members_of_a_parallel_block_run_at_once(run):
    pair = threading.Barrier(2, timeout=10)
    steps = "parallel { step a { tool meet {} } step b { tool meet {} } }"
    result = run(thread(steps, before="tool meet() -> int"), tools={"meet": lambda: pair.wait()})
    assert sorted(result.step_outputs.values()) == [0, 1]


def test_a_resumed_fan_out_calls_only_unfinished_items(run, tmp_path):
    everyone = threading.Barrier(8, timeout=10)

    class Flaky:
        def complete(self, model, prompt):
            everyone.wait()
            if prompt == "3":
                raise rt.LLMError("HTTP 503")
            return prompt

    inputs, client = {"items": [*"01234567"]}, Replies()
    with rt.RunStore(tmp_path / "runs.db") as store:
        with pytest.raises(rt.LLMError):
            run(fan_out(), inputs, llm_client=Flaky(), store=store, run_id="r")
        output = run(fan_out(), inputs, llm_client=client, store=store, run_id="r").output
    assert client.prompts == ["3", output]


@pytest.mark.parametrize("kind", ["for", "parallel for"])
def test_cancellation_is_never_success(kind):
    class Hanging:
        started = cancelled = 0

        async def complete(self, model, prompt):
            self.started += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled += 1

    client = Hanging()
    running = load_module(fan_out(kind)).arun({"items": ["a"] * 20}, llm_client=client)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(running, 0.2))
    assert client.started == client.cancelled == (1 if kind == "for" else 8)


TWO_CHAINS = thread(
    """step a { llm "m" { "a" } } step b { llm "m" { steps.a.output + "b" } }
       step c { llm "m" { "c" } } step d { llm "m" { steps.c.output + "d" } }""",
    "text { steps.b.output + steps.d.output }",
)


@pytest.mark.parametrize("call", [lambda m, **k: m.run({}, **k), lambda m, **k: asyncio.run(m.arun({}, **k))])
def test_independent_steps_overlap_only_for_a_client_that_allows_it(call):
    pair = threading.Barrier(2, timeout=10)

    class InPairs:
        concurrent = True

        def complete(self, model, prompt):
            pair.wait()
            return prompt

    module, in_order = load_module(TWO_CHAINS), Replies()
    assert call(module, llm_client=InPairs()) == call(module, llm_client=in_order)
    in_order.concurrent = True
    call(module, llm_client=in_order, max_concurrency=1)
    assert in_order.prompts == ["a", "ab", "c", "cd"] * 2


GATES = thread(
    "let all = parallel for x in inputs.items { step gate { approve { x } } yield steps.gate.output }",
    "value { all }",
    inside=ITEMS,
)


def test_each_answer_reaches_its_own_site(run, tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        waiting = {"gate[0]": "a", "gate[1]": "b", "gate[2]": "c"}
        for site, answer in [("gate[2]", False), ("gate[1]", True), ("gate[0]", True)]:
            with pytest.raises(rt.Suspended) as suspended:
                run(GATES, {"items": [*"abc"]}, store=store, run_id="r")
            assert (suspended.value.waiting, store.get_run("r").status) == (waiting, "waiting")
            store.approve("r", site=site, approved=answer)
            del waiting[site]
        assert run(GATES, {"items": [*"abc"]}, store=store, run_id="r").output == [True, True, False]


def test_nothing_approves_by_default(run):
    with pytest.raises(rt.SetupError, match="approver="):
        run(GATES, {"items": ["a"]}, llm_client=rt.DryRunClient())
    with pytest.raises(rt.SetupError, match="not True or False"):
        run(GATES, {"items": ["a"]}, approver=lambda request: "no")
    assert run(GATES, {"items": [*"ab"]}, approver=lambda r: r.question == "b").output == [False, True]

    client = Replies()
    with pytest.raises(rt.SetupError, match="approver="):
        run(thread('step a { llm "m" { "p" } } step gate { approve { "?" } }'), llm_client=client)
    assert client.prompts == []


def test_an_interpreted_loop_without_calls_can_be_cancelled():
    source = thread("while true limit 100000 { while true limit 100000 { let a = 1 } }")
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(arun_program(parse_program(source), {}), 0.05))
