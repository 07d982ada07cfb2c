"""A resume logs only what is new."""

import sqlite3
from contextlib import closing

import pytest

import runtime_support as rt
from tests.support import Replies, load_module, thread

BODY = """step draft { llm "m" { context.tone + x } }
    step gate { approve { steps.draft.output } }"""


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
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT sum(length(items)) FROM log").fetchone()[0]


@pytest.mark.parametrize("loop", ["for", "parallel for"])
def test_the_log_grows_with_the_work_and_not_with_the_resumes(tmp_path, loop):
    small, large = (approve_in_turn(tmp_path / f"{n}.db", loop, n) for n in (8, 24))
    assert large < 3.2 * small
