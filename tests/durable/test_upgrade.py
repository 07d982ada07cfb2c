"""A store of threadlang 0.14 is read as it is, and upgraded only by a write."""

import sqlite3
from contextlib import closing

import pytest

import runtime_support as rt
from runtime_support.store import legacy_store
from tests.support import ROOT


@pytest.fixture(params=["wal", "delete"])
def path(tmp_path, request):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        db.execute(f"PRAGMA journal_mode = {request.param}")
        db.executescript((ROOT / "tests/conformance/store-0.14.sql").read_text(encoding="utf-8"))
    return tmp_path / "runs.db"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return [*db.iterdump()]


def test_reading_changes_nothing(path, cli, caplog):
    before = path.read_bytes()
    with rt.RunStore(path) as store:
        runs = store.list_runs()
        assert [len(store.load_events(run.id)) for run in runs] == [0, 4, 4, 7]
        assert store.aggregate_metrics().total_runs == 4
    assert runs[0].id in cli("runs", "--store", path).out
    assert "Here is the explanation." in cli("show", runs[-1].id, "--store", path).out
    assert (path.read_bytes(), [*path.parent.iterdir()], caplog.text) == (before, [path], "")


def test_the_first_write_upgrades_says_so_and_leaves_a_copy(path, caplog):
    before, taken = dump(path), path.with_name("runs-0.14.db")
    taken.write_text("mine")
    with rt.RunStore(path) as reader, rt.RunStore(path) as store:
        runs = reader.list_runs()
        assert store.cancel(runs[0].id) == "cancelled"
        assert reader.get_run(runs[0].id).status == "cancelled"
        assert reader.list_runs()[1:] == store.list_runs()[1:] == runs[1:]
        reader.check_health()
    (said,) = caplog.messages
    copy = path.with_name("runs-0.14-2.db")
    assert "upgraded" in said and str(copy) in said
    assert (dump(copy), taken.read_text()) == (before, "mine")


def test_while_the_original_is_at_work_its_store_is_followed_and_not_upgraded(path, monkeypatch):
    monkeypatch.setattr(legacy_store, "_WAIT_FOR_OTHERS_SECONDS", 0)
    with rt.RunStore(path) as store:
        with closing(sqlite3.connect(path, isolation_level=None)) as original:
            original.execute("PRAGMA journal_mode = WAL")
            assert len(store.list_runs()) == 4
            original.execute("DELETE FROM runs WHERE status = 'completed'")
            assert len(runs := store.list_runs()) == 3
            with pytest.raises(rt.StoreError, match="stop that program first"):
                store.cancel(runs[0].id)
            original.execute("DELETE FROM step_outputs")
            assert not [*path.parent.glob("*0.14*")]
        assert store.cancel(runs[0].id) == "cancelled"


def test_an_upgrade_that_fails_leaves_the_store_as_it_was(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE runs SET inputs_json = '{'")
    before = dump(path)
    with rt.RunStore(path) as store:
        for use in store.list_runs, store.check_health, store.check_health:
            with pytest.raises(rt.StoreError, match="runs cannot be read"):
                use()
    assert (dump(path), [*path.parent.iterdir()]) == (before, [path])
