"""Workers and callers as processes of their own."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial

import pytest

import runtime_support as rt
from runtime_support import temporal
from tests import warm
from tests.provider import Provider
from tests.temporal.harness import flow_of, replay, unique, within
from threadlang import compile_source

THREADLANG = [sys.executable, "-m", "threadlang"]

THREE = """thread NAME { steps {
  step one { llm "m" { "one " + inputs.x } }
  step two { llm "m" { "two" } }
  step three { llm "m" { "three " + steps.two.output } }
} emit text { steps.one.output + "," + steps.three.output } }"""

GATED = """
tool post(body: string) -> string writes idempotent
thread NAME { steps {
  step gate { approve { "Post " + inputs.x + "?" } }
  if steps.gate.output { step send { tool post { body = inputs.x } } }
} emit text { steps.send.output? } }"""


class Process:
    def __init__(self, process):
        self.process = process

    def read_until(self, pattern):
        seen = ""
        for line in self.process.stderr:
            seen += line
            if found := re.search(pattern, line):
                return found
        pytest.fail(f"no {pattern!r} in: {seen}")

    def ending(self):
        out, err = self.process.stdout.read(), self.process.stderr.read()
        assert "Traceback" not in err
        return self.process.wait(), out, err


@pytest.fixture
def spawn(tmp_path):
    """A `cold` process is a new interpreter, for a test of how it starts or exits."""
    started = []

    def start(*words, cold=False, **variables):
        popen = partial(subprocess.Popen, text=True) if cold else warm.Popen
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(popen(words, cwd=tmp_path, env=os.environ | variables, **pipes))
        return Process(stack.enter_context(started[-1]))

    def kill_all():
        for process in started:
            process.kill()

    deadline = threading.Timer(90, kill_all)
    deadline.start()
    with ExitStack() as stack:
        yield start
        deadline.cancel()
        kill_all()


def write_module(folder, source):
    """A workflow of a new name, and so with a task queue of its own."""
    source = source.replace("NAME", f"Flow{unique()}")
    (folder / "x_flow.py").write_text(compile_source(source), encoding="utf-8")
    return flow_of(source)


def test_a_killed_worker_is_replaced_and_only_its_call_repeats(address, spawn, tmp_path):
    flow = write_module(tmp_path, THREE.replace('"two" }', '"two " + steps.one.output }'))
    in_flight, released = threading.Event(), threading.Event()

    def hang(request):
        in_flight.set()
        released.wait(60)
        return "lost"

    with Provider("1", hang, "2", "3") as provider:
        backend = ["--backend", "openai", "--base-url", provider.openai_url]
        worker = [*THREADLANG, "worker", "x_flow.py", "--temporal", address, *backend]
        first = spawn(*worker)
        caller = spawn(sys.executable, "x_flow.py", "--temporal", address, "--input", "x=go")
        run_id = caller.read_until(r"run_id: (\S+)")[1]
        assert in_flight.wait(60)
        spawn(*worker).read_until("serving")
        first.process.kill()
        killed = time.monotonic()
        assert caller.process.stdout.readline() == "1,3\n"
        assert time.monotonic() - killed < 15
        released.set()
    assert caller.ending()[0] == 0
    assert [request.prompt for request in provider.requests] == [
        "one go",
        "two 1",
        "two 1",
        "three 2",
    ]

    async def replay_it():
        handle = (await temporal.connect(address)).get_workflow_handle(run_id)
        await replay(flow, await handle.fetch_history())

    within(30, replay_it())


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_a_run_waits_for_a_worker_then_for_approval_through_restarts(address, spawn, tmp_path):
    write_module(tmp_path, GATED)
    (tmp_path / "my_tools.py").write_text("def post(body):\n    return 'posted ' + body\n")
    worker = [*THREADLANG, "worker", "x_flow.py", "--temporal", address, "--tools", "my_tools.py"]

    caller = spawn(
        sys.executable, "x_flow.py", "--temporal", address, "--input", "x=this", cold=True
    )
    caller.read_until("no worker is serving")
    first = spawn(*worker, cold=True)
    caller.read_until(r"\| Post this\?")
    approve = shlex.split(caller.read_until("--reject. with: .*?( approve .*)")[1])
    caller.process.send_signal(signal.SIGINT)
    again = shlex.split(caller.read_until("wait for it again with: (.*)")[1])
    assert caller.ending()[0] == 130
    first.process.terminate()
    assert first.ending()[0] == 0

    assert spawn(*THREADLANG, *approve).ending() == (0, "", "approved gate\n")
    code, _, err = spawn(*THREADLANG, *approve, "--reject").ending()
    assert code == 2
    assert "approved already" in err
    spawn(*worker)
    code, out, err = spawn(*again, "--trace").ending()
    assert (code, out) == (0, "posted this\n")
    assert "[approval] Step 'gate' asked for approval" in err


def test_the_command_cancels_a_waiting_run_once(address, spawn, tmp_path, cli):
    write_module(tmp_path, GATED)
    (tmp_path / "my_tools.py").write_text("def post(body):\n    return body\n")
    spawn(*THREADLANG, "worker", "x_flow.py", "--temporal", address, "--tools", "my_tools.py")
    caller = spawn(sys.executable, "x_flow.py", "--temporal", address, "--input", "x=this")
    run_id = caller.read_until(r"run_id: (\S+)")[1]
    caller.read_until(r"\| Post this\?")

    assert cli("cancel", run_id, "--temporal", address).code == 0
    code, out, err = caller.ending()
    assert (code, out) == (1, "") and "cancelled" in err
    for command in "cancel", "approve":
        refused = cli(command, run_id, "--temporal", address)
        assert refused.code == 2 and "cancel" in refused.err


def test_the_namespace_comes_from_the_sdks_variable(address, spawn, tmp_path):
    write_module(tmp_path, THREE)
    flags = ["x_flow.py", "--temporal", address, "--dry-run"]
    for process in (
        spawn(*THREADLANG, "worker", *flags, TEMPORAL_NAMESPACE="absent"),
        spawn(sys.executable, *flags, "--input", "x=", TEMPORAL_NAMESPACE="absent"),
    ):
        code, _, err = process.ending()
        assert code == 1
        assert "has no namespace 'absent'" in err


def test_an_unreachable_server_is_an_error_that_says_so(spawn, tmp_path):
    flow = write_module(tmp_path, THREE)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        worker = spawn(*THREADLANG, "worker", "x_flow.py", "--temporal", nobody, "--dry-run")
        with pytest.raises(rt.WorkflowError, match=f"cannot reach the Temporal server at {nobody}"):
            temporal.run(nobody, flow, {"x": ""})
        code, _, err = worker.ending()
    assert code == 1
    assert "cannot reach the Temporal server" in err
    with pytest.raises(temporal.TemporalError, match="HOST:PORT"):
        temporal.run("127.0.0.1", flow, {"x": ""})
