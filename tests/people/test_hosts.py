"""Questions in the commands that run a workflow many times, or with nothing real."""

import json

import pytest

import runtime_support as rt
from tests.analysis.test_verify import check, missed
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


@pytest.mark.parametrize(
    ("condition", "unmet"),
    [
        ('amount > 50 && order == "big"', []),
        ('inputs.mode == "strict" && amount > 50', []),
        ("amount > 50 && amount < 20", ["true"]),
    ],
)
def test_verify_covers_a_condition_each_way_or_says_that_it_did_not(condition, unmet):
    report = check(LITERAL.replace("amount > 50", condition))
    assert report.coverage["conditions"].total == 2
    assert [each.split(" being ")[1].split()[0] for each in missed(report)] == unmet


@pytest.mark.parametrize(
    ("returns", "words", "value"),
    [
        ("int", ["-5"], -5),
        ("float", ["-1.5e1"], -15),
        ("string", ["- milk"], "- milk"),
        ("string", ["--", "--fast"], "--fast"),
        ("string", ["--reject"], None),
    ],
)
def test_an_answer_may_start_with_a_minus_and_is_never_a_flag(cli, write, returns, words, value):
    write("t.thread", thread(f'step q {{ ask {{ "?" returns {returns} }} }}'))
    with rt.RunStore("runs.db") as store:
        assert cli("run", "t.thread", "--store", "runs.db", "--dry-run")[0] == 3
        (run,) = store.list_runs()
        code = cli("answer", run.id, "--site", "q", "--store", "runs.db", *words)[0]
        assert (code, store.load_approvals(run.id)[0].value) == (2 * (value is None), value)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [('approve { "?" }', "true or false"), ('ask { "?" returns [int] }', '"type":"array"')],
)
def test_an_answer_that_is_not_json_is_told_what_the_question_takes(cli, write, body, wanted):
    write("t.thread", thread(f"step q {{ {body} }}"))
    cli("run", "t.thread", "--store", "runs.db", "--dry-run")
    with rt.RunStore("runs.db") as store:
        (run,) = store.list_runs()
    code, _, err = cli("answer", run.id, "--store", "runs.db", "yes")
    assert code == 2 and wanted in err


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
