"""Real processes that are killed, that race, and whose files fail them."""

import os
import random
import signal
import sqlite3
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context

import pytest

import runtime_support as rt
from runtime_support.store import RunBusy
from tests.durable.processes import NEEDS_FORK, exit_code, fork, is_sound
from tests.support import Replies, load_module, thread

pytestmark = NEEDS_FORK

FLOW = load_module(
    thread(
        """step a { llm "m" { "a" + inputs.x expect { max_chars 20 } } }
        step b { agent "m" { tools [ look ] "b" + steps.a.output } }
        step c { llm "m" { "c" + steps.b.output } }""",
        "text { steps.c.output }",
    )
)
CALLS = ["a", "retry", "turn1", "look", "turn3", "c"]


class Logging:
    """A client and a tool that note each call in a file."""

    def __init__(self, path):
        self.path = path

    def _note(self, call):
        with open(self.path, "a") as file:
            file.write(f"{call}\n")

    def complete(self, model, prompt):
        call = "retry" if "previous" in prompt else prompt[0]
        self._note(call)
        return {"a": "too long" * 9, "retry": "short", "c": prompt}[call]

    def agent_step(self, model, messages, tools):
        self._note(f"turn{len(messages)}")
        calls = [rt.ToolCall("1", "look", {})] if len(messages) == 1 else []
        return rt.AgentTurn(messages[-1]["content"], calls)

    def look(self) -> str:
        self._note("look")
        return "seen"


def go(path, client, run_id="r", x="x"):
    with rt.RunStore(path) as store:
        return FLOW.run({"x": x}, llm_client=client, tools=client, store=store, run_id=run_id)


def run_until(point, path, client):
    """Die at the given call or return, of Python or of C. With no point, count them."""
    count = 0

    def tick(*_):
        nonlocal count
        count += 1
        if count == point:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(tick)
    try:
        go(path, client, client.path.name)
    finally:
        sys.setprofile(None)
    return count


def kill_and_resume(path):
    """For each of 200 runs: its exit code, the calls until then, its output and all its calls."""
    chance, seen = random.Random(3), []
    points = min(run_until(0, path, Logging(path.with_name(f"whole{n}"))) for n in range(3))
    for number in range(200):
        client, point = Logging(path.with_name(f"run{number}")), chance.randrange(1, points - 20)
        client.path.touch()
        code = exit_code(fork(partial(run_until, point, path, client)))
        before = len(client.path.read_text().split())
        output = go(path, client, client.path.name).output
        seen.append((code, before, output, client.path.read_text().split()))
    return seen


def test_kills_at_seeded_points_repeat_only_the_call_in_flight(tmp_path):
    path, reached = tmp_path / "runs.db", set()
    with ProcessPoolExecutor(1, get_context("spawn")) as small:  # This process is slow to fork.
        seen = small.submit(kill_and_resume, path).result()
    for code, before, output, calls in seen:
        assert (code, output) == (-signal.SIGKILL, "cseen")
        assert calls in (CALLS, CALLS[:before] + CALLS[before - 1 :])
        reached.add(before)
    assert reached == set(range(len(CALLS) + 1))
    assert is_sound(path)
    with rt.RunStore(path) as store:
        assert store.counts_by_status() == {"completed": 203}


def test_one_of_twenty_processes_resumes_a_run(tmp_path):
    class Dying(Logging):
        def look(self) -> str:
            os.kill(os.getpid(), signal.SIGKILL)

    class Lingering(Logging):
        def look(self) -> str:
            deadline = time.monotonic() + 30
            while len([*tmp_path.glob("lost*")]) < 19 and time.monotonic() < deadline:
                time.sleep(0.01)
            return super().look()

    def compete():
        os.read(start, 1)
        try:
            return go(path, Lingering(calls))
        except RunBusy:
            (tmp_path / f"lost{os.getpid()}").touch()
            return 1

    path, calls = tmp_path / "runs.db", tmp_path / "calls"
    assert exit_code(fork(lambda: go(path, Dying(calls)))) == -signal.SIGKILL
    start, starter = os.pipe()
    racers = [fork(compete) for _ in range(20)]
    os.write(starter, bytes(20))
    assert sorted(map(exit_code, racers)) == [0] + [1] * 19
    assert calls.read_text().split() == CALLS
    os.close(start)
    os.close(starter)


def test_a_disk_that_fills_is_named_and_the_run_resumes(tmp_path):
    import resource

    class Filling(Logging):
        def look(self) -> str:
            result = super().look()
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
            return result

    def fill():
        with pytest.raises(rt.StoreError, match="disk is full"):
            go(path, Filling(calls))

    path, calls = tmp_path / "runs.db", tmp_path / "calls"
    assert exit_code(fork(fill)) == 0
    assert go(path, Logging(calls)).output == "cseen"
    assert calls.read_text().split() == CALLS[:4] + CALLS[3:]
    assert is_sound(path)


@pytest.mark.parametrize("content", [b"x", b"notes\n" * 999, "CREATE TABLE t (x)", "newer"])
def test_a_file_that_is_no_store_of_ours_is_left_untouched(tmp_path, content):
    path = tmp_path / "file"
    if content == "newer":
        rt.RunStore(path).close()
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 99" if content == "newer" else content)
    before = path.read_bytes()
    with pytest.raises(rt.StoreError, match="newer" if content == "newer" else "not a threadlang"):
        go(path, Replies())
    assert (path.read_bytes(), [*tmp_path.iterdir()]) == (before, [path])
