"""Each feature through each interface, at two sizes, to show that the cost grows with the job.

`python features.py NAME` times one row in a process of its own.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import workloads as w

import runtime_support as rt
import threadlang
from threadlang.codegen import generate

FOLDER = tempfile.TemporaryDirectory()
HERE = Path(FOLDER.name)
LOOP = """thread Loop {{ inputs {{ items: [string] }} steps {{
  let all = {kind} item in inputs.items limit 100000 {{ step s {{ {step} }} yield steps.s.output }}
}} emit value {{ len(all) }} }}"""


class Model(w.Instant):
    def __init__(self, reply=w.REPLY, tool_calls=0):
        self.reply, self.tool_calls = reply, tool_calls

    def complete(self, model, prompt):
        return self.reply

    def agent_step(self, model, messages, tools):
        calls = [rt.ToolCall("1", "calculator", {"expression": "6 * 7"})]
        return rt.AgentTurn(self.reply, calls if len(messages) < 2 * self.tool_calls else ())


class AsyncModel(Model):
    async def complete(self, model, prompt):
        return self.reply

    async def agent_step(self, model, messages, tools):
        return super().agent_step(model, messages, tools)


def workflow(source, engine):
    (HERE / "inner.thread").write_text(w.chain_source(1))
    program = threadlang.parse_program(source, path=HERE / "main.thread")
    if engine == "interpreter":
        return threadlang.engine.workflow_of(program)
    for each in [*(imported.program for imported in program.imports), program]:
        name = threadlang.codegen.module_name(each)
        sys.modules[name] = module = type(sys)(name)
        exec(generate(each, formatted=False), vars(module))
    return sys.modules["main_flow"].WORKFLOW


def timed(engine, source, inputs, model=(), durable=False):
    flow = workflow(source, engine)
    options = {"store": rt.RunStore(HERE / "runs.db")} if durable else {}
    if engine in ("run", "interpreter"):
        return w.best(partial(flow.run, inputs, Model(*model), None, options), 0.3)

    async def drained():
        async for _ in flow.astream(inputs, client, None, options):
            pass

    client = AsyncModel(*model)
    one = drained if engine == "astream" else partial(flow.arun, inputs, client, None, options)
    loop = asyncio.new_event_loop()
    return w.best(lambda: loop.run_until_complete(one()), 0.3)


def looping(kind, engine, size, step='llm "m" { item }', before="", durable=False):
    source = before + LOOP.format(kind=kind, step=step)
    return timed(engine, source, {"items": ["item"] * size}, durable=durable)


def waves(engine, size):
    """Calls of 100 ms, 8 at a time."""

    class Slow:
        def complete(self, model, prompt):
            time.sleep(0.1)
            return prompt

    class AsyncSlow:
        async def complete(self, model, prompt):
            return await asyncio.sleep(0.1, prompt)

    flow = workflow(LOOP.format(kind="parallel for", step='llm "m" { item }'), engine)
    inputs = {"items": ["item"] * size}
    if engine == "arun":
        return w.best(lambda: asyncio.run(flow.arun(inputs, AsyncSlow(), None, {})), 0, 1)
    return w.best(lambda: flow.run(inputs, Slow(), None, {}), 0, 1)


def agent(engine, size):
    source = 'thread A { steps { step a { agent "m" { tools [calculator] max_iters 32 "p" } } } '
    return timed(engine, source + 'emit text { "" } }', {}, (w.REPLY, size))


def typed(engine, size):
    source = """type Line { text: string, amount: float } thread T {
      steps { step a { llm "m" { "p" returns [Line] } } } emit value { steps.a.output } }"""
    reply = f"```json\n{json.dumps([{'text': 'paper', 'amount': 1.5}] * size)}\n```"
    return timed(engine, source, {}, (reply,))


def long_prompts(engine, size, durable=False):
    text = "word " * (size * 200)
    return timed(engine, w.SOURCES["chain"], {"text": text}, (text,), durable)


def resume(engine, size):
    """A run that waits for approval after `size` steps, resumed only to wait again."""
    source = w.chain_source(size).replace("} emit", 'step gate { approve { "?" } } } emit')
    flow, options = (
        workflow(source, engine),
        {"store": rt.RunStore(HERE / "runs.db"), "run_id": "r"},
    )

    def again():
        try:
            flow.run({"text": ""}, Model(), None, options)
        except rt.Suspended:
            return

    return w.best(again, 0)


def command(*arguments):
    line = [sys.executable, "-m", "threadlang", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True, cwd=HERE)


def compile_check(_engine, size):
    for number in range(size):
        (HERE / f"w{number}.thread").write_text(w.SOURCES["matches"])
    command("compile", HERE)()
    return w.best(command("compile", "--check", HERE), 0)


def batch(_engine, size):
    (HERE / "w.thread").write_text(w.SOURCES["chain"])
    (HERE / "rows.jsonl").write_text('{"text": "start"}\n' * size)
    stores = (f"{number}.db" for number in range(99))
    line = ["batch", "w.thread", "--dry-run", "--inputs", "rows.jsonl", "-o", "out.jsonl"]
    return w.best(lambda: command(*line, "--store", next(stores))(), 0, 2)


def on_source(*arguments):
    def measure(_engine, size):
        (HERE / "w.thread").write_text(w.chain_source(size))
        if "w_flow.py" in arguments:
            command("compile", "w.thread")()
        command("fmt", "w.thread")()
        return w.best(command(arguments[0], "w.thread", *arguments[1:]), 0)

    return measure


ENGINES = ["run", "arun", "astream", "interpreter"]
CALL = {"step": "call Chain { text = item }", "before": 'import "inner.thread"'}
ROWS = {
    "agent turns": (agent, ENGINES, 3),
    "records in a typed reply": (typed, ENGINES, 100),
    "passes of `for`": (partial(looping, "for"), ENGINES, 1000),
    "passes of `parallel for`": (partial(looping, "parallel for"), ENGINES, 1000),
    "durable passes of `parallel for`": (
        partial(looping, "parallel for", durable=True),
        ENGINES,
        1000,
    ),
    "parallel calls of 100 ms, 8 at a time": (waves, ["run", "arun", "interpreter"], 8, 64),
    "sub-workflow calls": (partial(looping, "for", **CALL), ENGINES, 100),
    "kB in each of 5 prompts": (long_prompts, ENGINES, 100),
    "kB in each of 5 durable prompts": (partial(long_prompts, durable=True), ENGINES, 100),
    "steps resumed": (resume, ["run", "interpreter"], 100),
    "files in `compile --check`": (compile_check, ["command"], 20),
    "rows in `batch`": (batch, ["command"], 1000),
    "steps in `run`": (on_source("run", "--dry-run", "--input", "text=x"), ["command"], 100),
    **{
        f"steps in `{c}`": (on_source(c), ["command"], 100)
        for c in ("check", "fmt", "plan", "graph")
    },
    "steps in `verify`": (on_source("verify", "w_flow.py"), ["command"], 100),
}

if __name__ == "__main__":
    import threadlang.engine

    w.report(
        {name: lambda engine, size, f=row[0]: f(engine, int(size)) for name, row in ROWS.items()}
    )
