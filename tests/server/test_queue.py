"""Crashes, draining, and the limits of the queue."""

import asyncio
import sqlite3
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from tests import warm
from tests.server.harness import ECHO, THREADLANG, TWO_STEPS, environment, until
from threadlang import RunStore, aggregate, compile_source, compute_metrics
from threadlang.server import catalog
from threadlang.server.storage import Storage

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to handle")


def test_kill_9_under_50_clients_loses_no_acknowledged_run_and_completes_none_twice(start, model):
    acknowledged = {}

    def client(server, name):
        with suppress(OSError, HTTPException):
            for n in range(20):
                x = f"{server.port}-{name}-{n}"
                acknowledged[server.submit(TWO_STEPS, x=x)] = x

    for total in (150, 300):
        server = start(*model.flags)
        with ThreadPoolExecutor(50) as pool:
            clients = [pool.submit(client, server, name) for name in range(50)]
            until(lambda total=total: len(acknowledged) >= total and model.requests)
            server.kill()
        for each in clients:
            each.result()
    with RunStore(server.store) as store:
        assert store.counts_by_status().get("running"), "the kill interrupted nothing"
        done = [run.inputs["x"] for run in store.list_runs(status="completed")]
        asked = Counter(model.prompts)
        server = start(*model.flags)
        server.settle()
        runs = {run.id: run for run in store.list_runs()}
        for run_id, x in acknowledged.items():
            assert runs[run_id].output == f"<first {x}>|<second {x}>"
        again = Counter(model.prompts) - asked
        assert not [x for x in done if again[f"first {x}"] or again[f"second {x}"]]
        folded = []
        for run in runs.values():
            events = store.load_events(run.id)
            assert run.status == "completed"
            assert sum(event.message == "Output emitted" for event in events) == 1
            duration = run.metrics.duration_ms
            assert run.metrics == compute_metrics(events, status=run.status, duration_ms=duration)
            folded.append((run.program_name, run.metrics))
    assert server.get("/metrics").json == aggregate(folded).to_dict()


def test_a_full_queue_gives_429_until_there_is_room(start, model):
    model.hold = "first"
    server = start(*model.flags, "--workers", 1, "--max-pending", 2)
    server.submit(TWO_STEPS, x="")
    until(lambda: model.requests)
    body, key = {"source": ECHO, "inputs": {"x": ""}}, {"Idempotency-Key": "k"}
    keyed = server.post("/runs", body, key).json
    server.submit(ECHO, x="")
    full = server.post("/runs", body)
    assert "full" in full.refused(429) and int(full.headers["Retry-After"]) > 0
    assert server.post("/runs", body, key).json == keyed
    assert server.get("/readyz").json["queue"] == {"pending": 2, "running": 1}
    model.release.set()
    server.settle()
    server.reach(server.submit(ECHO, x=""))


def test_by_default_hundreds_of_runs_wait_on_the_model_at_once(start, model):
    model.hold = "first"
    server = start(*model.flags)
    for n in range(200):
        server.submit(TWO_STEPS, x=str(n))
    until(lambda: len(model.requests) == 200)
    model.release.set()
    server.settle()
    assert server.get("/metrics").json["by_status"] == {"completed": 200}


def test_after_a_crash_a_server_takes_only_its_own_kind_of_runs(start, model, tmp_path):
    model.hold = "second"
    (tmp_path / "two.thread").write_text(TWO_STEPS)
    words = ["two.thread", "--input", "x=shell", "--store", "runs.db", *model.flags]
    shell = warm.Popen([*THREADLANG, *words], cwd=tmp_path, env=environment())
    try:
        first = start(*model.flags, "--workers", 1)
        running, pending = first.submit(TWO_STEPS, x="a"), first.submit(TWO_STEPS, x="b")
        until(lambda: {"second a", "second shell"} <= {*model.prompts})
    finally:
        shell.kill()
        shell.wait()
    first.kill()

    other_kind = start("--dry-run")
    other_kind.reach(other_kind.submit(TWO_STEPS, x="dry"))
    assert [other_kind.status(running), other_kind.status(pending)] == ["running", "pending"]
    other_kind.kill()
    with RunStore(first.store) as store:
        made_up = store.enqueue("Two", {"x": ""}, fingerprint="f", dry=True, definition=b"{}")

    model.release.set()
    server = start(*model.flags)
    assert server.reach(running)["output"] == "<first a>|<second a>"
    server.reach(pending)
    assert server.status(made_up) == "pending"
    (left,) = server.get("/runs?status=running").json["runs"]
    assert left["inputs"] == {"x": "shell"}
    assert [model.prompts.count(each) for each in ("first a", "second shell")] == [1, 1]

    # A dry-run server does take that run, and fails it, since its definition is no workflow.
    assert "ir_version" in start("--dry-run").reach(made_up, "failed")["error"]


def test_a_run_is_not_taken_from_a_server_that_lives(start, model):
    model.hold = "second"
    owner = start(*model.flags)
    run_id = owner.submit(TWO_STEPS, x="a")
    until(lambda: len(model.requests) == 2)
    standby = start(*model.flags)
    standby.reach(standby.submit(ECHO, x=""))
    assert len(model.requests) == 2
    owner.kill()
    model.release.set()
    standby.reach(run_id)
    assert model.prompts == ["first a", "second a", "second a"]


def test_a_run_of_a_module_that_has_changed_fails_and_says_so(start, model, tmp_path):
    model.hold = "second"
    module = tmp_path / "two_flow.py"
    module.write_text(compile_source(TWO_STEPS))
    server = start(*model.flags, "--workflow", module)
    run_id = server.post("/runs", {"workflow": "Two", "inputs": {"x": "a"}}).json["run_id"]
    until(lambda: len(model.requests) == 2)
    server.kill()
    module.write_text(compile_source(TWO_STEPS.replace("|", " and ")))
    server = start(*model.flags, "--workflow", module)
    assert "has changed" in server.reach(run_id, "failed")["error"]
    assert "has changed" in server.post(f"/runs/{run_id}/resume").refused(409)


@posix
@pytest.mark.parametrize(("twice", "status"), [(False, "completed"), (True, "pending")])
def test_sigterm_drains_and_a_second_one_puts_runs_back(start, model, twice, status):
    model.hold = "second"
    server = start(*model.flags, "--workers", 1, cold=True)
    running, pending = server.submit(TWO_STEPS, x="a"), server.submit(ECHO, x="b")
    until(lambda: len(model.requests) == 2)
    server.process.terminate()
    until(lambda: "waiting up to" in server.log)
    if twice:
        server.process.terminate()
    else:
        model.release.set()
    assert server.process.wait(20) == 0
    with RunStore(server.store) as store:
        assert [store.get_run(each).status for each in (running, pending)] == [status, "pending"]
        assert store.load_step_outputs(running)["first"] == "<first a>"


def test_max_retained_deletes_only_completed_runs_and_says_so(start):
    server = start("--max-retained", 2, "--dry-run")
    failing = """thread F { steps { step a { llm "m" { "x" expect { matches "a" matches "b" } } } }
      emit text { "" } }"""
    failed = server.reach(server.submit(failing), "failed")["id"]
    ids = [server.submit(ECHO, x=str(n)) for n in range(5)]
    until(lambda: len(server.get("/runs").json["runs"]) == 3 and "deleted" in server.log)
    assert [run["id"] for run in server.get("/runs").json["runs"]] == [ids[4], ids[3], failed]


def test_a_long_dry_run_leaves_the_server_answering_and_can_be_cancelled(dry):
    run_id = dry.submit("""thread Long { steps {
      while true limit 100000 { while true limit 100000 { step a { llm "m" { "x" } } } }
    } emit text { "" } }""")
    assert dry.reach(dry.submit(ECHO, x="meanwhile"))["output"] == "meanwhile"
    assert dry.post(f"/runs/{run_id}/cancel").json["status"] == "cancelled"


def test_concurrent_submissions_share_a_sync_that_began_after_their_writes(tmp_path):
    written, synced = [], []

    async def submit(storage, n):
        await asyncio.sleep(0.002 * (n // 25))
        written.append(n)
        await storage.sync()
        assert any(n in covered for covered in synced)

    async def main():
        with RunStore(tmp_path / "runs.db") as store, closing(Storage(store)) as storage:
            store.sync = lambda: synced.append([*written])
            await asyncio.gather(*(submit(storage, n) for n in range(100)))

    asyncio.run(main())
    assert len(synced) < 25


def test_parsing_is_shared_bounded_and_holds_up_nobody_else(monkeypatch):
    parse, parsed, go_on = catalog.parse_program, [], threading.Event()
    large = ECHO + " " * 100_000

    def slow_for_large(source):
        parsed.append(source)
        assert source != large or go_on.wait(30)
        return parse(source)

    async def main():
        with closing(catalog.Catalog((), None, None, {})) as workflows:
            slow = asyncio.gather(workflows.from_source(large), workflows.from_source(large))
            await asyncio.sleep(0)
            small = await workflows.from_source(ECHO)
            go_on.set()
            first, second = await slow
            assert first is second and await workflows.from_source(ECHO) is small
            assert len(parsed) == 2
            for n in range(20):
                await workflows.from_source(f"{ECHO} #{n}{'.' * 250_000}")
            assert await workflows.from_source(ECHO) is not small

    monkeypatch.setattr(catalog, "parse_program", slow_for_large)
    asyncio.run(main())


def test_a_store_of_the_original_is_served(start, model, tmp_path):
    dump = Path(__file__).parents[1] / "conformance" / "store-0.14.sql"
    with closing(sqlite3.connect(tmp_path / "runs.db")) as db:
        db.executescript(dump.read_text("utf-8"))
        before = dict(db.execute("SELECT id, status FROM runs"))
    server = start(*model.flags)
    assert {run["id"] for run in server.get("/runs").json["runs"]} == {*before}
    for run_id, status in before.items():
        assert run_id in server.get("/").text and server.get(f"/ui/runs/{run_id}").status == 200
        if status == "pending":
            server.reach(run_id)


def test_serve_from_python_takes_any_client_and_modules(start, tmp_path):
    (tmp_path / "two_flow.py").write_text(compile_source(TWO_STEPS))
    (tmp_path / "main.py").write_text(
        "import threadlang, two_flow\n"
        "class Loud:\n"
        "    def complete(self, model, prompt):\n"
        "        return prompt.upper()\n"
        "threadlang.serve('runs.db', port=0, n_workers=3, llm_client=Loud(), workflows=[two_flow])"
    )
    server = start(program=(sys.executable, "main.py"), cold=True)
    run_id = server.post("/runs", {"workflow": "Two", "inputs": {"x": "a"}}).json["run_id"]
    assert server.reach(run_id)["output"] == "FIRST A|SECOND A"
    assert server.get("/readyz").json["workers"]["configured"] == 3
