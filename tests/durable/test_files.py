"""Whatever is done with a store's files, it keeps its runs, and reading it changes nothing."""

import gc
import os
import signal
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

import runtime_support as rt
from runtime_support.store import RunBusy, StoreUnusable, attempt, channels, database
from tests.durable.processes import NEEDS_FORK, exit_code, fork, is_sound, sql_elsewhere
from tests.support import Replies, load_module, thread

pytestmark = NEEDS_FORK

ASK = load_module(thread('step a { llm "m" { inputs.x } }', "text { steps.a.output }"))
PAY = load_module(
    "tool pay() -> string\n"
    + thread('step a { llm "m" { "a" } } step p { tool pay {} } step b { llm "m" { "b" } }')
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"


def ask(store, run_id=None, client=None, x="x"):
    return ASK.run({"x": x}, llm_client=client or Replies(), store=store, run_id=run_id)


def count(path):
    with rt.RunStore(path) as store:
        return store.counts_by_status()


def read_folder(path):
    """What a tool or a backup does. It costs the process all of SQLite's own locks."""
    for file in path.parent.iterdir():
        with suppress(FileNotFoundError), file.open("rb") as opened:
            opened.read(10)


@contextmanager
def reading_all_along(path):
    def read():
        while not done.wait(0.0001):
            read_folder(path)

    done, reader = threading.Event(), threading.Thread(target=read)
    reader.start()
    try:
        yield
    finally:
        done.set()
        reader.join()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_runs_outlast_a_read_of_the_folder_a_visitor_and_a_kill(path):
    def work():
        store = rt.RunStore(path)
        ask(store)
        read_folder(path)
        assert sql_elsewhere(path, "SELECT count(*) FROM runs") == ["[(1,)]"]
        for _ in range(20):
            ask(store)
        die()

    assert exit_code(fork(work)) == -signal.SIGKILL
    assert count(path) == {"completed": 21}


def test_an_owner_that_reads_its_lock_file_keeps_its_run(path):
    class Reading:
        def complete(self, model, prompt):
            read_folder(path)
            (lock,) = path.parent.glob("*-owner-*")
            assert sql_elsewhere(lock, "PRAGMA schema_version") == ["database is locked"]
            with rt.RunStore(path) as other, pytest.raises(RunBusy):
                ask(other, "r")
            return "mine"

    with rt.RunStore(path) as store:
        assert ask(store, "r", Reading()).output == "mine"


def test_a_child_does_not_keep_the_run_of_a_dead_parent(path):
    class Forking:
        def complete(self, model, prompt):
            fork(lambda: (os.close(release), os.write(tell, b"."), os.read(linger, 1)))
            die()

    (linger, release), (started, tell) = os.pipe(), os.pipe()
    assert exit_code(fork(lambda: ask(rt.RunStore(path), "r", Forking()))) == -signal.SIGKILL
    os.read(started, 1)
    with rt.RunStore(path) as store:
        assert store.get_run("r").abandoned and ask(store, "r", Replies("on")).output == "on"
    for end in linger, release, started, tell:
        os.close(end)


def test_no_program_writes_or_checkpoints_in_the_middle_of_a_transaction(path):
    def meddle(db, *statements):
        db.execute("SELECT * FROM runs").fetchall()
        read_folder(path)
        return sql_elsewhere(path, *statements)

    with rt.RunStore(path) as store:
        ask(store)
        size = path.stat().st_size
        write, checkpoint = store.database.write(
            meddle, "DELETE FROM runs", "PRAGMA wal_checkpoint"
        )
        assert write == "database is locked" and checkpoint.startswith("[(1,")
        store.database.read(meddle, "PRAGMA wal_checkpoint")
        assert path.stat().st_size == size


def test_a_write_that_slips_in_before_our_lock_is_not_overwritten(path, monkeypatch):
    def late(locks, last_commit):
        monkeypatch.undo()
        read_folder(path)
        assert sql_elsewhere(path, "UPDATE runs SET id = 'theirs'") == ["[]"]
        locks.take_over_writing(last_commit)

    with rt.RunStore(path) as store:
        ask(store)
        monkeypatch.setattr(channels.ConnectionLocks, "take_over_writing", late)
        ask(store, "ours")
    with rt.RunStore(path) as store:
        assert [run.id for run in store.list_runs()] == ["ours", "theirs"]
    assert is_sound(path)


@pytest.mark.parametrize("use", [ask, rt.RunStore.list_runs])
def test_no_checkpoint_changes_the_file_under_a_connection_that_is_opening(path, monkeypatch, use):
    def checkpoint_changes_the_file():
        before = path.read_bytes()
        sql_elsewhere(path, "PRAGMA wal_checkpoint(PASSIVE)")
        return path.read_bytes() != before

    def configure(db):
        monkeypatch.undo()
        changed.append(checkpoint_changes_the_file())
        channels._configure(db)

    changed = []
    with rt.RunStore(path) as first:
        ask(first)
        monkeypatch.setattr(channels, "_configure", configure)
        with rt.RunStore(path) as second:
            use(second)
            assert changed == [False] and checkpoint_changes_the_file()


@pytest.mark.parametrize("another_wrote", [True, False])
def test_a_write_is_tried_again_only_if_another_may_have_torn_its_first_read(path, another_wrote):
    def torn(statement):
        writer._execute = execute
        if another_wrote:
            sql_elsewhere(path, "UPDATE runs SET id = 'theirs'")
        error = sqlite3.DatabaseError("database disk image is malformed")
        error.sqlite_errorname = "SQLITE_CORRUPT"
        raise error

    with rt.RunStore(path) as store:
        ask(store)
    with closing(channels.Writer(channels.StoreFile(str(path), create=False))) as writer:
        writer.open()
        execute, writer._execute = writer._execute, torn
        with pytest.raises(rt.StoreError, match="try again" if another_wrote else "is damaged"):
            writer.transact(lambda db: None)
        assert writer.failed is not another_wrote


def test_processes_that_read_the_folder_all_along_lose_nothing(path, monkeypatch):
    def work():
        with reading_all_along(path):
            for _ in range(8):
                with rt.RunStore(path) as store:
                    for _ in range(5):
                        assert store.get_run(ask(store, x="x" * 3000).run_id).status == "completed"

    monkeypatch.setattr(channels, "_LOG_BYTES", 50_000)
    assert [*map(exit_code, [fork(work) for _ in range(4)])] == [0] * 4
    assert count(path) == {"completed": 160} and is_sound(path)


def test_closing_a_store_leaves_the_applications_connection_its_locks(path):
    with rt.RunStore(path) as store:
        ask(store)
    with closing(sqlite3.connect(path, isolation_level=None)) as own:
        own.execute("BEGIN IMMEDIATE")
        assert count(path) == {"completed": 1}
        assert sql_elsewhere(path, "DELETE FROM runs") == ["database is locked"]


def test_stores_leave_no_descriptor_and_no_file_behind(path):
    count(path)
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    with rt.RunStore(path) as first:
        for _ in range(20):
            ask(first)
            count(path)
        assert len(os.listdir("/dev/fd")) < before + 20
    ask(rt.RunStore(path))
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= before and [*path.parent.iterdir()] == [path]


def test_a_crash_that_left_a_rollback_journal_is_undone(path):
    def crash():
        db = sqlite3.connect(path, isolation_level=None)
        db.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE t AS SELECT zeroblob(500000)")
        die()

    assert exit_code(fork(crash)) == -signal.SIGKILL and Path(f"{path}-journal").exists()
    with rt.RunStore(path, timeout=1) as store:
        assert store.get_run(ask(store).run_id)


def test_the_log_stays_short(path, monkeypatch):
    monkeypatch.setattr(channels, "_LOG_BYTES", 100_000)
    monkeypatch.setattr(channels, "_UPKEEP_SECONDS", 0)
    with rt.RunStore(path) as store:
        for _ in range(40):
            ask(store, x="x" * 5000)
            assert Path(f"{path}-wal").stat().st_size < 200_000


@pytest.mark.parametrize("state", ["closed", "killed", "vacuumed"])
def test_reading_changes_no_byte(path, state):
    def contents():
        return {f.name: f.read_bytes() for f in path.parent.iterdir() if "-shm" not in f.name}

    def work():
        with rt.RunStore(path) as store:
            ask(store, "r")
            if state == "killed":
                die()

    exit_code(fork(work))
    if state == "vacuumed":  # As `VACUUM INTO` leaves a copy.
        sql_elsewhere(path, "PRAGMA journal_mode = DELETE")
    before = contents()
    with rt.RunStore(path) as store:
        assert store.list_runs() and store.load_events("r") and store.timeline("r")
    assert contents() == before
    with rt.RunStore(path) as reader, rt.RunStore(path) as writer:
        ask(writer)
        assert reader.counts_by_status() == {"completed": 2}


@pytest.mark.parametrize("modes", [(0o555, 0o444), (0o777, 0o444), (0o555, 0o666)])
def test_a_read_only_store_is_read_and_a_run_is_refused_before_any_call(modes):
    def use():
        if os.getuid() == 0:  # Modes do not bind root.
            os.setuid(65534)
        with rt.RunStore(path) as store:
            assert store.get_run("r").status == "completed"
            with pytest.raises(StoreUnusable, match="read-only"):
                ask(store, client=(client := Replies()))
            with pytest.raises(StoreUnusable, match="read-only"):
                store.check_health()
        assert not client.prompts and os.listdir(folder) == ["runs.db"]

    with tempfile.TemporaryDirectory() as folder:
        with rt.RunStore(path := Path(folder, "runs.db")) as store:
            ask(store, "r")
            store.check_health()
        assert path.stat().st_mode & 0o777 == 0o600
        os.chmod(folder, modes[0])
        path.chmod(modes[1])
        assert exit_code(fork(use)) == 0


@pytest.mark.parametrize("gone", ["runs.db", "runs.db-wal"])
def test_nothing_is_acknowledged_into_a_deleted_file(path, gone):
    with rt.RunStore(path) as store:
        path.with_name(gone).unlink()
        with pytest.raises(StoreUnusable, match="deleted or replaced"):
            store.enqueue("T", {}, fingerprint="f", dry=False, module="T")


def test_the_disk_is_synced_around_a_write_and_after_a_run_that_took_time(path, monkeypatch):
    class Noting:
        def complete(self, model, prompt):
            happened.append(prompt)
            return prompt

    @rt.tool(side_effects=True, idempotent=True)
    def pay() -> str:
        happened.append("pay")
        return "paid"

    happened = []
    monkeypatch.setattr(database, "_flush", lambda _: happened.append("sync"))
    with rt.RunStore(path) as store:
        PAY.run({}, llm_client=Noting(), tools={"pay": pay}, store=store)
        assert happened == ["a", "sync", "pay", "sync", "b", "sync"]
        for seconds, expected in (60, ["x"]), (0, ["x", "sync"]):
            happened.clear()
            monkeypatch.setattr(attempt, "_WORTH_A_SYNC_SECONDS", seconds)
            ask(store, client=Noting())
            assert happened == expected
