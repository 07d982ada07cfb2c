"""A run logs each thing once, and a resume only what is new."""

import sqlite3
from contextlib import closing

import pytest

import runtime_support as rt
from tests.support import Replies, load_module, thread

BODY = """step draft { llm "m" { context.tone + x } }
    step gate { approve { steps.draft.output } }"""


def logged_bytes(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT sum(length(items)) FROM log").fetchone()[0]


def approve_in_turn(path, loop, drafts):
    """The bytes that were logged."""
    inside = 'inputs { xs: [string] } context { tone = "Briefly: " }'
    module = load_module(thread(f"{loop} x in inputs.xs {{ {BODY} }}", inside=inside))
    inputs, client = {"xs": [f"{number:2000}" for number in range(drafts)]}, Replies()
    with rt.RunStore(path) as store:
        keywords = {"llm_client": client, "store": store, "run_id": "r"}
        for number in range(drafts):
            with pytest.raises(rt.Suspended):
                module.run(inputs, **keywords)
            store.approve("r", site=f"gate[{number}]")
        result = module.run(inputs, **keywords)
        assert module.run(inputs, **keywords) == result
        metrics = store.run_metrics("r")
        assert metrics == rt.compute_metrics(
            store.load_events("r"), status="completed", duration_ms=metrics.duration_ms
        )
    assert len(client.prompts) == metrics.model_calls == drafts
    assert (metrics.steps_completed, metrics.resumed_steps) == (2 * drafts, 2 * drafts - 1)
    return logged_bytes(path)


@pytest.mark.parametrize("loop", ["for", "parallel for"])
def test_the_log_grows_with_the_work_and_not_with_the_resumes(tmp_path, loop):
    small, large = (approve_in_turn(tmp_path / f"{n}.db", loop, n) for n in (8, 24))
    assert large < 3.2 * small


@pytest.mark.parametrize("around", ["{}", "for x in inputs.xs {{ {} }}"])
def test_a_reply_is_logged_once(tmp_path, around):
    source = thread(around.format('step a { llm "m" { "go" } }'), inside="inputs { xs: [string] }")
    module, path, reply = load_module(source), tmp_path / "runs.db", "long " * 2000
    with rt.RunStore(path) as store:
        keywords = {"llm_client": rt.ScriptedClient({"a": reply}), "store": store, "run_id": "r"}
        result = module.run({"xs": ["x"]}, **keywords)
        assert module.run({"xs": ["x"]}, **keywords) == result
        assert [*store.load_step_outputs("r").values()] == [reply]
    assert len(reply) < logged_bytes(path) < 1.2 * len(reply)
