"""Questions in the commands that run a workflow many times, or with nothing real."""

import json

import pytest

from tests.analysis.test_verify import check
from tests.people.flows import MAIL, REFUNDS
from tests.support import thread
from threadlang import compile_source

LITERAL = REFUNDS.replace("> most", "> 50").replace("let amount = 0", "")


@pytest.mark.parametrize("source", [MAIL, REFUNDS])
def test_verify_passes(source):
    assert check(source).difference is None


@pytest.mark.parametrize("edited", ["amount >= 50", "amount > 51", "False"])
def test_verify_finds_an_edited_condition(edited):
    assert check(LITERAL, compile_source(LITERAL).replace("amount > 50", edited)).difference


def test_a_batch_row_waits_and_takes_text_as_it_is(cli, write, tmp_path):
    write("t.thread", thread("step q { ask { inputs.x } }", "text { steps.q.output }"))
    write("rows.jsonl", '{"x": "Name?"}\n')
    batch = ["batch", "t.thread", "--inputs", "rows.jsonl", "--store", "runs.db", "--dry-run"]
    code, out, err = cli(*batch)
    assert code == 3 and "waits for an answer" in err and "--site q TEXT" in err
    assert (
        cli("answer", json.loads(out)["run_id"], "--store", "runs.db", "--site", "q", "12")[0] == 0
    )
    assert json.loads(cli(*batch)[1])["output"] == "12"
