"""Resuming, refusing, owning and upgrading stored runs."""

import asyncio
import json
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

import runtime_support as rt
from runtime_support.store import RunBusy, RunCancelled, RunMismatch, WrongState, journal
from tests.support import ROOT, Replies, load_module, thread
from threadlang import parse_program, run_program
from threadlang.engine import workflow_of
from threadlang.experiments.probe import run_probe

RECORDED = ROOT / "tests" / "conformance"
TWO = (RECORDED / "two_steps.thread").read_text(encoding="utf-8")


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        yield store
        runs = store.list_runs()
        for run in runs:
            events, duration = store.load_events(run.id), run.metrics.duration_ms
            assert run.metrics == rt.compute_metrics(
                events, status=run.status, duration_ms=duration
            )
        assert store.aggregate_metrics() == rt.aggregate((r.program_name, r.metrics) for r in runs)


def go(store, client, source=TWO, inputs=None, tools=None, run_id="r"):
    inputs = {"topic": "t"} if inputs is None else inputs
    return run_program(parse_program(source), inputs, client, tools, store=store, run_id=run_id)


def test_resumes_add_no_context_value_route_or_agent_to_the_metrics(store):
    source = """thread T { context { tone = "calm" } steps {
      step r { route "m" { "q" on "go" -> a on "stop" -> end } }
      step a { agent "m" { context.tone } }
    } emit text { "done" } }"""
    for replies in (["go", None], [None]):
        with pytest.raises(rt.LLMError):
            go(store, Replies(*replies), source)
    go(store, Replies(), source)
    metrics = store.run_metrics("r")
    assert (metrics.context_vars, metrics.route_steps, metrics.agent_steps) == (1, 1, 1)
    assert metrics.model_calls == 4


def test_a_run_resumes_in_the_generated_module_and_is_then_looked_up(store):
    with pytest.raises(rt.LLMError):
        go(store, Replies("lone \ud83d", None))
    client = Replies("end")
    result = load_module(TWO).run({"topic": "t"}, llm_client=client, store=store, run_id="r")
    assert client.prompts == ["Explain to a new colleague: lone \ud83d"]
    assert go(store, Replies(None)) == result
    assert [bar.state for bar in store.timeline("r").bars] == ["done", "failed", "resumed", "done"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": TWO.replace("Outline", "Sketch")}, "definition of TwoSteps has changed"),
        ({"inputs": {"topic": "u"}}, r"other inputs \(topic\)"),
        ({"client": rt.DryRunClient()}, "it is a real run"),
    ],
)
def test_a_mismatch_is_named_and_changes_nothing(store, change, cause):
    with pytest.raises(rt.LLMError):
        go(store, Replies("a", None))
    before = store.get_run("r"), store.load_events("r")
    with pytest.raises(RunMismatch, match=cause):
        go(store, **{"client": Replies(), **change})
    assert (store.get_run("r"), store.load_events("r")) == before


def test_rejected_replies_replay_unless_they_failed_the_run(store):
    source = thread('step a { llm "m" { "p" expect { one_of "y" } } }')
    with pytest.raises(rt.LLMError):
        go(store, Replies("no", None), source)
    with pytest.raises(rt.ContractError):
        go(store, Replies("no"), source)
    client = Replies("y")
    go(store, client, source)
    assert "previous" not in client.prompts[0]
    assert (store.run_metrics("r").model_calls, store.run_metrics("r").contract_violations) == (
        4,
        2,
    )


def test_tokens_count_once_when_a_kept_reply_was_never_traced(store):
    steps = 'step a { llm "m" { "p" expect { check ok } } }'
    source = thread(steps, before="tool ok(text: string) -> string")
    client = rt.ScriptedClient({"a": [rt.AgentTurn("x", usage={"input_tokens": 7})]})
    with pytest.raises(rt.ToolError):
        go(store, client, source, tools={"ok": lambda text: 1 / 0})
    go(store, client, source, tools={"ok": lambda text: ""})
    assert store.run_metrics("r").input_tokens == 7


def test_a_live_run_is_not_taken_and_can_be_cancelled(store):
    class Meddling:
        def complete(self, model, prompt):
            with rt.RunStore(store.path) as other:
                for each in store, other:
                    with pytest.raises(RunBusy):
                        go(each, Replies())
                assert other.aggregate_metrics().total_model_calls == 1
                other.cancel("r")
            return "kept"

    with pytest.raises(RunCancelled):
        go(store, Meddling())
    assert store.get_run("r").status == "cancelled"
    assert go(store, Replies("b")).step_outputs == {"outline": "kept", "explain": "b"}


def test_waiting_for_the_lock_leaves_the_loop_free(store):
    async def main():
        with closing(sqlite3.connect(store.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            asyncio.get_running_loop().call_later(0.05, other.rollback)
            return await load_module(TWO).arun({"topic": "t"}, llm_client=Replies(), store=store)

    assert store.get_run(asyncio.run(main()).run_id).status == "completed"


def test_each_answer_reaches_its_own_site(store):
    body = "step g { approve { x } } yield steps.g.output"
    source = thread(f'let v = parallel for x in ["a", "b", "c"] {{ {body} }}', "value { v }")
    for site, approved in ("g[2]", True), ("g[1]", False), ("g[0]", False):
        with pytest.raises(rt.Suspended):
            go(store, None, source)
        with pytest.raises(WrongState, match="name one of"):
            store.approve("r")
        assert store.approve("r", site=site, approved=approved).answered_at
    assert go(store, None, source).output == [False, False, True]


def test_a_finished_branch_is_stored_while_another_is_in_its_call(run, store):
    called, seen = threading.Event(), []

    class Client:
        def complete(self, model, prompt):
            if prompt == "quick":
                return called.wait(10) and "early"
            called.set()
            deadline = time.monotonic() + 10
            while not store.load_step_outputs("r") and time.monotonic() < deadline:
                time.sleep(0.001)
            seen.append(store.load_step_outputs("r"))
            return "late"

    source = thread('parallel { step a { llm "m" { "slow" } } step b { llm "m" { "quick" } } }')
    run(source, llm_client=Client(), store=store, run_id="r")
    assert seen == [{"b": "early"}]


def test_a_run_has_its_definition_after_another_store_pruned_the_last_one(store):
    first = go(store, Replies(), run_id="first").run_id
    definition = store.get_run(first).definition_json
    with rt.RunStore(store.path) as other:
        assert other.prune(0) == 1
    go(store, Replies(), run_id="second")
    assert store.get_run("second").definition_json == definition is not None


def test_a_store_of_the_original_opens_and_its_runs_resume(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((RECORDED / "store-0.14.sql").read_text(encoding="utf-8"))
    with rt.RunStore(tmp_path / "old.db") as store:
        runs = store.list_runs()
        assert [len(store.load_events(run.id)) for run in runs] == [0, 4, 4, 7]
        assert store.claim_next(dry=True) is None
        assert store.get_run(store.claim_next(dry=False)).inputs == {"topic": "queued"}
        assert store.claim_next(dry=False) is None
        for run, calls in zip(runs, [2, 1, 1, 0], strict=True):
            go(store, client := Replies(), inputs=run.inputs, run_id=run.id)
            assert len(client.prompts) == calls
        assert store.counts_by_status() == {"completed": 4}
        assert (store.prune(1), len(store.list_runs())) == (3, 1)


def test_calls_that_the_original_journalled_inside_a_step_are_not_repeated(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((RECORDED / "store-0.14-mid-step.sql").read_text(encoding="utf-8"))
    source = (RECORDED / "mid_step.thread").read_text(encoding="utf-8")
    calls = [rt.ToolCall(f"c{number}", "echo", {"text": "é"}) for number in (1, 3)]
    turns = [*(rt.AgentTurn("hm", (call,)) for call in calls), rt.AgentTurn("done")]
    replies = ["zzz", "a", "far too long", "ok", *turns]
    with rt.RunStore(tmp_path / "old.db") as store:
        runs = store.list_runs()
        assert len(runs) == 4
        for run in runs:
            client = Replies(*replies[int(run.inputs["x"]) - 1 :])
            assert go(store, client, source, run.inputs, run_id=run.id).output == "done"
            assert not client.replies
            assert all("Your previous reply" in prompt for prompt in client.prompts[:1])


def test_metrics_equal_the_originals():
    lines = (RECORDED / "programs.jsonl").read_bytes().splitlines()
    runs = [run for line in lines for run in json.loads(line)["runs"] if "metrics" in run]
    assert runs
    for run in runs:
        metrics = rt.compute_metrics([rt.TraceEvent(*e) for e in run["trace"]], status="completed")
        assert metrics.to_dict()["deterministic"] == run["metrics"]


def test_a_probe_counts_misses_apart_from_labels(store):
    workflow = workflow_of(
        parse_program(thread('step r { route "m" { "p" on "a" -> end else -> end } }'))
    )
    replies = Replies("a", "x", "x", None, "a")
    config = workflow.configure(replies, None, {"max_concurrency": 1}, durable=True)
    report = asyncio.run(run_probe(workflow, config, store, {}, 4)).to_dict()
    assert (report["failure_rate"], report["route_violations"]) == (0.25, 2)
    assert (report["steps"][0]["label_counts"], report["steps"][0]["misses"]) == ({"a": 2}, 1)
    assert Counter(run.status for run in store.list_runs()) == {"completed": 3, "failed": 1}


def test_idle_time_and_resumed_steps_count_in_no_metric(store, monkeypatch):
    with pytest.raises(rt.LLMError):
        go(store, Replies("outline", None))
    monkeypatch.setattr(journal, "time_ns", lambda: time.time_ns() + 3_600 * 10**9)
    go(store, Replies())
    metrics = store.run_metrics("r")
    assert (metrics.model_calls, metrics.resumed_steps) == (3, 1)
    assert metrics.duration_ms < 3_600_000


def test_a_tool_whose_result_varies_is_not_called_again(store):
    source = thread('step a { agent "m" { tools [now] "p" } }', "text { steps.a.output }")
    times = iter(["noon", "later"])
    tools = {"now": lambda: next(times)}
    with pytest.raises(rt.LLMError):
        go(store, Replies(rt.AgentTurn("", [rt.ToolCall("", "now")]), None), source, tools=tools)
    assert go(store, Replies(), source, tools=tools).output == "noon"
    assert [*times] == ["later"]
