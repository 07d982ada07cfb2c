"""No one request or run holds up the others, the exit, or memory in proportion to a page."""

import asyncio
import signal
import subprocess
import threading
import tracemalloc
from contextlib import suppress

import pytest

import runtime_support as rt
from runtime_support.contracts import inputs
from tests.server.harness import ECHO, THREADLANG, TWO_STEPS, environment, until
from tests.support import Replies, load_module, thread
from threadlang import compile_source, parse_program, run_program
from threadlang.server.fairness import run_fairly
from threadlang.server.messages import json_list_response

ENDLESS = """thread Endless { inputs { xs: [int] } steps {
  for a in inputs.xs { for b in inputs.xs { for c in inputs.xs { for d in inputs.xs {
    while true limit 1000 { if a == -1 && b == c && c == d { return "never" } }
  } } } }
} emit text { "done" } }"""

STUCK_TOOLS = """
import asyncio, pathlib, threading
from runtime_support import tool

def wait():
    pathlib.Path("called").touch()
    threading.Event().wait()

@tool(side_effects=False)
def blocking() -> str:
    "Never returns."
    wait()

@tool(side_effects=False)
async def threaded() -> str:
    "Never returns."
    await asyncio.to_thread(wait)

tools = [blocking, threaded]
"""
STUCK = thread(
    "parallel { step a { tool blocking {} } step b { tool threaded {} } }",
    before="tool blocking() -> string  tool threaded() -> string",
)


def test_vast_lists_that_share_their_parts_are_compared_at_once():
    lets = ["let a0 = [1] let b0 = [1]"]
    for n in range(1, 10):
        lets += (f"let {x}{n} = [{', '.join([f'{x}{n - 1}'] * 30)}]" for x in "ab")
    source = thread(" ".join(lets), 'text { join([a9 == b9, a9 != b9, contains(a9, b8)], " ") }')
    compiled = load_module(source).run({}, llm_client=Replies())
    assert compiled.output == run_program(parse_program(source), {}).output == "true false true"


@pytest.mark.parametrize("compiled", [False, True])
def test_a_run_that_only_computes_lets_others_pass_and_can_be_cancelled(
    start, tmp_path, cli, compiled
):
    (tmp_path / "endless.py").write_text(compile_source(ENDLESS), "utf-8")
    server = start("--dry-run", "--workflow", "endless.py")
    which = {"workflow": "Endless"} if compiled else {"source": ENDLESS}
    run_id = server.post("/runs", which | {"inputs": {"xs": [0] * 50}}).json["run_id"]
    until(lambda: server.status(run_id) == "running")
    assert server.reach(server.submit(ECHO, x="meanwhile"))["output"] == "meanwhile"
    assert cli("cancel", run_id, "--store", server.store).code == 0
    server.reach(run_id, "cancelled")


def test_the_command_cancels_a_call_in_flight(start, model, cli):
    model.hold = "first"
    server = start(*model.flags)
    run_id = server.submit(TWO_STEPS, x="")
    until(lambda: model.prompts)
    cli("cancel", run_id, "--store", server.store)
    server.reach(run_id, "cancelled")
    assert "no run 'other'" in cli("cancel", "other", "--store", server.store).err


def test_a_large_run_computes_off_the_loop_and_calls_on_it(tmp_path, monkeypatch):
    flow = load_module("""thread Many { inputs { xs: [int] } steps {
      let ys = parallel for x in inputs.xs { step a { llm "m" { "" + x } } yield steps.a.output }
    } emit text { join(ys, " ") } }""").WORKFLOW
    threads, check = {"checks": set(), "calls": set()}, inputs.InputSpec.check

    def checking(spec, given):
        threads["checks"].add(threading.current_thread())
        return check(spec, given)

    class Client:
        async def complete(self, model, prompt):
            threads["calls"].add(threading.current_thread())
            return prompt

    monkeypatch.setattr(inputs.InputSpec, "check", checking)
    config, numbers = flow.configure(Client(), None, {}, durable=True), [*range(120)]
    with rt.RunStore(tmp_path / "runs.db") as store:
        result = asyncio.run(run_fairly(flow, config, {"xs": numbers}, store, asyncio.Semaphore()))
    assert result.output == " ".join(map(str, numbers))
    assert threads["calls"] == {threading.current_thread()} != threads["checks"]


def test_serve_exits_though_a_tool_never_returns(start, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK_TOOLS)
    server = start("--dry-run", "--tools", "stuck.py", cold=True)
    run_id = server.submit(STUCK)
    until((tmp_path / "called").exists)
    server.process.send_signal(signal.SIGTERM)
    until(lambda: "waiting up to" in server.log)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(20) == 0
    with rt.RunStore(server.store) as store:
        assert store.get_run(run_id).status == "pending"


def test_batch_exits_though_a_tool_never_returns(tmp_path):
    for name, text in {"stuck.py": STUCK_TOOLS, "a.thread": STUCK, "rows": "{}"}.items():
        (tmp_path / name).write_text(text)
    words = [
        "batch",
        "a.thread",
        "--inputs=rows",
        "--store=runs.db",
        "--tools=stuck.py",
        "--dry-run",
    ]
    process = subprocess.Popen([*THREADLANG, *words], cwd=tmp_path, env=environment())
    try:
        until((tmp_path / "called").exists)
        process.terminate()
        assert process.wait(20) == 143
    finally:
        process.kill()


def test_memory_does_not_grow_with_a_page(tmp_path):
    async def size_of(response):
        return sum([len(part) async for part in response.body_iterator])

    def peak(store, limit):
        tracemalloc.start()
        try:
            runs = (run.to_dict() for run in store.iter_runs(limit=limit))
            assert asyncio.run(size_of(json_list_response("runs", runs, limit=limit))) > limit * 3e5
            store.list_previews(limit=limit)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with rt.RunStore(tmp_path / "runs.db") as store:
        for _ in range(30):
            store.enqueue(
                "A", {"x": "x" * 300_000}, fingerprint="f", dry=True, module="m", sync=False
            )
        few = peak(store, 5)
        assert peak(store, 30) < few * 1.5


@pytest.mark.parametrize("caught", [False, True])
def test_an_agents_failed_calls_are_counted(tmp_path, caught):
    agent = 'step b { agent "m" { "go" } }'
    steps = f"try {{ {agent} }} catch problem {{ }}" if caught else agent
    flow, seen = load_module(thread(f'step a {{ llm "m" {{ "hi" }} }} {steps}')), []

    class Client(Replies):
        def agent_step(self, model, messages, tools):
            seen.append(model)
            if len(seen) < 3:
                raise ValueError
            return rt.AgentTurn("done")

    with rt.RunStore(tmp_path / "runs.db") as store:
        while not store.counts_by_status().get("completed"):
            with suppress(rt.LLMError):
                flow.run({}, llm_client=Client(), store=store, run_id="one", max_concurrency=1)
        metrics = store.run_metrics("one")
    assert metrics.model_calls == 1 + len(seen) == (2 if caught else 4)
    assert metrics.resumed_steps == (0 if caught else 1)
