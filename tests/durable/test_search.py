"""Finding stored runs, with the index and without it."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from functools import partial
from unittest.mock import Mock

import pytest

import runtime_support as rt
from runtime_support.core.metrics import aggregate
from runtime_support.store import log, search
from tests.support import ROOT, Replies, load_module, thread

ASK = load_module(thread('step a { llm "m" { inputs.x } }', "text { steps.a.output }"))
TEXTS = [
    "Refund order INV-4711,\nplease",
    "Café STRASSE ann@example.com",
    '我想要退款 \ud800 nul\0after "quoted" back\\nslash',
    "cats AND dogs NEAR home " + "filler " * 60_000 + "finale",
    {"items": [{"price": 19.5, "paid": True}]},
    "दान مُحَمَّد ❤️thanks",
]


@pytest.fixture
def store(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        yield store


def add(store, value, name="Flow"):
    return store.enqueue(name, {"ticket": value}, fingerprint="f", dry=True, module="m", sync=False)


def found(store, text=None, **only):
    return [run.id for run in store.list_previews(search=text, **only)]


@pytest.mark.parametrize("indexed", [False, True])
def test_words_are_found_and_are_never_syntax(store, indexed):
    ids = [add(store, text) for text in TEXTS]
    if indexed:
        store.update_search_index()
    hits = [
        ["please REFUND", "inv-4711", '"refund', "refund*", "(order) -", "ｒｅｆｕｎｄ"],
        ["cafe", "CAFÉ", "cafe\u0301", "straße", "ann@example.com"],
        ["退款", "after", "nul\0after", '"quoted"', "nslash", "\ud800 nul"],
        ["AND", "NEAR(home", "^finale"],
        ["19.5", "true"],
        ["दान", "محمد", "مُحَمَّد", "thanks"],
    ]
    for run_id, searches in zip(ids, hits, strict=True):
        for text in *searches, run_id, f" {run_id[:20]} ", run_id[-10:], f"…{run_id[-10:]}":
            assert found(store, text) == [run_id], text
    misses = "ticket", "price", "refund OR cats", "text:refund", "nplease", "inv-471", "款退"
    for text in *misses, "दिन", "ref*", "%", "_", '"', "'; DROP TABLE runs", "\0", "\ud800":
        assert found(store, text) == [], text
    assert found(store, "  ") == ids[::-1]
    with pytest.raises(ValueError, match="1,000 characters"):
        found(store, "x " * 1_000)


def test_a_search_follows_runs_that_change_or_go(store):
    client = Mock(spec=["complete"], **{"complete.side_effect": [OSError("unplugged"), "answer"]})
    run = partial(ASK.run, {"x": "question"}, llm_client=client, store=store, run_id="one")

    with pytest.raises(rt.LLMError):
        run()
    store.update_search_index()
    assert found(store, "unplugged question") == ["one"]
    run()
    for _ in range(2):
        assert (found(store, "unplugged"), found(store, "question answer")) == ([], ["one"])
        store.update_search_index()
    store.prune(0)
    later = add(store, "other")  # It has the number that the pruned run had.
    assert (found(store, "answer"), found(store, "other")) == ([], [later])


def test_counts_and_totals_are_those_of_the_runs_found(store):
    chance, colours = random.Random(0), ["red", "green", "blue"]
    for n in range(40):
        colour = chance.choices(colours, weights=[1, 1, 6])[0]
        if chance.random() < 0.5:
            ASK.run({"x": colour}, llm_client=Replies("fine"), store=store)
        else:
            add(store, colour)
        if n == 25:
            store.update_search_index()
    store.claim_next(dry=True, modules=["m"])
    for colour in None, *colours:
        for only in {}, {"status": "pending"}, {"workflow": "Flow"}, {"since": "2000-01-01"}:
            runs = [
                run
                for run in store.list_runs()
                if colour in (None, *run.inputs.values())
                and only.get("status", run.status) == run.status
                and only.get("workflow", run.program_name) == run.program_name
            ]
            only = {**only, "search": colour}
            totals = aggregate((run.program_name, run.metrics) for run in runs)
            assert store.aggregate_metrics(**only) == totals
            assert store.counts_by_status(**only) == totals.by_status
            assert [*store.iter_runs(limit=3, offset=2, **only)] == runs[2:5]


def test_both_ends_of_a_span_count(store, monkeypatch):
    ids = []
    for day, hour in (1, 23), (2, 0), (2, 23), (3, 0):
        moment = int(datetime(2027, 3, day, hour, tzinfo=UTC).timestamp()) * 10**9
        monkeypatch.setattr(log.time, "time_ns", lambda moment=moment: moment)
        ids.insert(0, add(store, ""))
    assert found(store, since="2027-03-02", until=date(2027, 3, 2)) == ids[1:3]
    for until in "2027-03-02T00:00Z", "2027-03-02T01:00+01:00", "2027-03-02 01:00 01:00":
        assert found(store, until=until) == ids[2:]
    with pytest.raises(ValueError, match="`since` must be a date"):
        found(store, since="yesterday")


def test_a_preview_holds_the_start_of_each_value(store):
    for value in ["a\nb", {"n": 1}], "é" * 5_000, "\n" * 5_000:
        add(store, value)
    previews = [run.input for run in store.list_previews()]
    assert previews == ["\n" * 199 + "…", "é" * 199 + "…", "a\nb, 1"]


def test_the_index_keeps_up_by_itself(tmp_path):
    with rt.RunStore(tmp_path / "runs.db") as store:
        for _ in range(search.RUNS_A_BATCH):
            add(store, "word")
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        assert db.execute("SELECT count(*) FROM words('word')").fetchone()[0] >= 255


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize(
    ("release", "text"), [("1.0", "chairs ConnectionError"), ("0.14", "failed")]
)
def test_an_old_store_is_searched_as_it_is(tmp_path, monkeypatch, release, text, writable):
    path = tmp_path / "runs.db"
    if release == "1.0":
        shutil.copyfile(ROOT / "tests/fixtures/1.0.0/store.sqlite", path)
    else:
        with closing(sqlite3.connect(path)) as db:
            db.executescript((ROOT / "tests/conformance/store-0.14.sql").read_text("utf-8"))
    before = path.read_bytes()
    monkeypatch.setattr(os, "access", lambda _, mode: writable or mode != os.W_OK)
    with rt.RunStore(path) as store:
        assert [run.status for run in store.list_previews(search=text)] == ["failed"]
        totals = store.aggregate_metrics(search=text)
        assert totals == store.aggregate_metrics(status="failed") and totals.total_runs == 1
    assert (path.read_bytes(), [*tmp_path.iterdir()]) == (before, [path])
    if writable:
        with rt.RunStore(path) as store:
            store.update_search_index()
            assert store.aggregate_metrics(search=text) == totals
