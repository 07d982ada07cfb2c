"""An answer reaches only the question that its sender saw."""

import sqlite3
from contextlib import closing

import pytest

import runtime_support as rt
from runtime_support.store import WrongState
from tests.support import load_module

PAY = """thread Pay { steps {
  let paid = for sum in ["5", "90000"] {
    step gate { approve { "Pay " + sum + "?" } }
    yield steps.gate.output
  }
} emit value { paid } }"""


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        yield store


def go(store, **options):
    """The run's output, or the questions that it waits on."""
    try:
        return load_module(PAY).run({}, store=store, run_id="r", **options).output
    except rt.Suspended as suspended:
        return suspended.waiting


def test_a_repeated_approval_approves_nothing_new(store):
    go(store)
    first = store.approve("r")
    with pytest.raises(WrongState, match="has its answer"):
        store.approve("r")
    assert go(store) == {"gate[1]": "Pay 90000?"}
    with pytest.raises(WrongState, match=r"gate\[1\] asks: 'Pay 90000\?'"):
        store.approve("r")
    assert store.approve("r", site="gate[0]") == first
    with pytest.raises(WrongState, match="approved already"):
        store.approve("r", site="gate[0]", approved=False)
    assert go(store) == {"gate[1]": "Pay 90000?"}
    store.approve("r", site="gate[1]", approved=False)
    assert go(store) == [True, False]


@pytest.mark.parametrize("waited_first", [False, True])
def test_an_approvers_answer_counts_and_nobody_else_can_answer_for_it(store, waited_first):
    refusals = []

    def approver(request):
        with pytest.raises(WrongState) as refusal:
            store.approve("r", site=request.site, approved=False)
        refusals.append(refusal)
        return {"gate[0]": True}[request.site]

    if waited_first:
        go(store)
    with pytest.raises(rt.WorkflowError, match="KeyError"):
        go(store, approver=approver)
    assert len(refusals) == 2 and store.get_run("r").waiting == {}
    assert go(store) == {"gate[1]": "Pay 90000?"}
    with pytest.raises(WrongState, match="needs its site"):
        store.approve("r")


def test_an_answer_does_not_carry_over_to_another_text(store):
    go(store)
    store.approve("r")
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE approvals SET question = ?", [b'"Pay 1?"'])
    assert go(store) == store.get_run("r").waiting == {"gate[0]": "Pay 5?"}


def test_a_first_question_needs_no_site_however_often_it_was_asked(store):
    assert go(store) == go(store)
    assert store.approve("r").site == "gate[0]"
