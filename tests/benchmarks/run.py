"""Prints the tables of docs/reference/performance.md. `make bench` runs this.

Usage: run.py PEERS_PYTHON [SECTION ...], with sections from:
limits caching peers start partial features search server temporal editor evals.
Each figure comes from a process of its own. Peak memory is read from /proc, so this needs Linux.
"""

import compileall
import itertools
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import workloads as w

from threadlang import compile_source

HERE = Path(__file__).resolve().parent
PEERS_PYTHON = os.path.abspath(sys.argv[1])
SCRATCH = tempfile.TemporaryDirectory()
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join([SCRATCH.name, str(HERE)]),
    "LANGSMITH_TRACING": "false",
    "BURR_TELEMETRY_ENABLED": "false",
}
CONTENDERS = {
    "module": [sys.executable, HERE / "with_threadlang.py", "module"],
    "interpreter": [sys.executable, HERE / "with_threadlang.py", "interpreter"],
    "original": [PEERS_PYTHON, HERE / "with_threadlang.py", "original"],
    "LangGraph": [PEERS_PYTHON, HERE / "with_langgraph.py"],
    "Burr": [PEERS_PYTHON, HERE / "with_burr.py"],
    "floor": [sys.executable, HERE / "with_nothing.py"],
}
CLIENT = "type('C', (), {'complete': lambda self, model, prompt: 'a reply'})()"
INTERPRETED = (
    "import threadlang as t;"
    f"t.run_program(t.parse_program({w.SOURCES['chain']!r}), {{'text': ''}}, {CLIENT})"
)
FIRST_RUN = {
    "module": f"import chain_flow; chain_flow.run({{'text': ''}}, llm_client={CLIENT})",
    "interpreter": INTERPRETED,
    "original": INTERPRETED,
    "LangGraph": "import with_langgraph as g; g.sequence(g.step).invoke({'text': ''})",
    "Burr": "import with_burr; with_burr.runner()()",
    "floor": "pass",
}


def output_of(*command):
    done = subprocess.run(
        [*map(str, command)], env=ENVIRONMENT, cwd=SCRATCH.name, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def measure(*command):
    return json.loads(output_of(*command))


def duration(seconds):
    scale, unit = next(u for u in [(1, "s"), (1e-3, "ms"), (0, "µs")] if seconds >= u[0])
    return f"{float(f'{seconds / (scale or 1e-6):.3g}'):g} {unit}"


def line(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def compare(title, found):
    ours = found["module"]["seconds"]

    def cell(name):
        if name not in found:
            return ""
        seconds, megabytes = found[name]["seconds"], found[name].get("megabytes")
        ratio = "" if name == "module" else f" = {seconds / ours:,.2f}×"
        return duration(seconds) + ratio + (f", {megabytes:.0f} MB" if megabytes else "")

    line(title, *map(cell, CONTENDERS))


@contextmanager
def provider():
    command = [sys.executable, HERE / "slow_provider.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


def peers():
    def each(*workload, but=()):
        return {
            k: measure(*command, *workload) for k, command in CONTENDERS.items() if k not in but
        }

    for name, source in w.SOURCES.items():
        Path(SCRATCH.name, f"{name}_flow.py").write_text(compile_source(source))
    compileall.compile_dir(SCRATCH.name, quiet=1)
    heading("Work", *CONTENDERS)
    compare("5 chained steps, instant client", each("chain"))
    ours_only = ["LangGraph", "Burr", "floor"]
    compare("The same, on a plain `complete` object", each("plain", but=ours_only))
    compare("The same, reading the whole trace", each("traced", but=ours_only))
    compare("The same, each with `matches`", each("matches"))
    compare("The same, durable", each("durable"))
    with provider() as url:
        found = each("fan_in", f"{url}/{w.FAN_IN_SECONDS}", but=["Burr", "floor"])
        found["floor"] = {"seconds": 2 * w.FAN_IN_SECONDS}
        compare("4 independent steps and a join, 100 ms a call", found)
        found = each("http", f"{url}/{w.HTTP_SECONDS}", but=["Burr"])
        compare("1,000 runs of three 20 ms calls over HTTP", found)
    found = {
        name: {"seconds": w.best(lambda n=name: output_of(CONTENDERS[n][0], "-c", FIRST_RUN[n]))}
        for name in CONTENDERS
    }
    compare("New process: import, then one run", found)

    heading(f"A typed reply of {w.RECORDS} records", "Our CPU time", "Peer", "Peer's CPU time")
    with provider() as url:
        for title, peer, *where in [
            ("A whole run on a scripted client", "pydantic"),
            ("A whole run over HTTP", "pydantic_ai", f"{url}/0"),
        ]:
            script = HERE / "typed_reply.py"
            ours = measure(sys.executable, script, "ours", *where)["seconds"]
            theirs = measure(PEERS_PYTHON, script, peer, *where)["seconds"]
            line(title, duration(ours), peer, f"{duration(theirs)} = {theirs / ours:.2f}×")

    heading("Compiling", "CPU time", "Peak", "black alone on the module", "Ours over black")
    for size in itertools.product((100, 1000), ("short", "long")):
        script = [sys.executable, HERE / "compiling.py"]
        ours, alone = measure(*script, "ours", *size), measure(*script, "black_alone", *size)
        cells = duration(ours["seconds"]), f"{ours['megabytes']:.0f} MB", duration(alone["seconds"])
        ratio = ours["seconds"] / alone["seconds"]
        line(f"{size[0]:,} steps, {size[1]} prompts", *cells, f"{ratio:.2f}×")


def start():
    """The original has no `check`, so its start is that of `--version`."""
    ours, theirs = (Path(each).with_name("threadlang") for each in (sys.executable, PEERS_PYTHON))
    commands = (ours, "check", HERE.parents[1] / "examples/triage.thread"), (theirs, "--version")
    check, original = (w.best(lambda each=each: output_of(*each), 2) for each in commands)
    heading("`threadlang check` on a small file", "The original's start", "Ours over the original")
    line(duration(check), duration(original), f"{check / original:.2f}×")


def features():
    from features import ENGINES, ROWS

    columns = [*ENGINES, "command"]
    heading("Work", *columns, "Peak")
    for name, (_, engines, small, *large) in ROWS.items():
        sizes = small, *(large or [small * 10])
        script = [sys.executable, HERE / "features.py", name]
        found = {engine: [measure(*script, engine, size) for size in sizes] for engine in engines}
        cells = [" / ".join(duration(m["seconds"]) for m in found.get(c, ())) for c in columns]
        peak = max(large["megabytes"] for _, large in found.values())
        peak = "" if engines == ["command"] else f"{peak:.0f} MB"
        line(f"{sizes[0]:,} / {sizes[1]:,} {name}", *cells, peak)


def table(rows):
    columns = [*dict.fromkeys(key for row in rows for key in row)]
    heading(*columns)
    for row in rows:
        values = [row.get(key) for key in columns]
        line(
            *(f"{v:,.2f}" if isinstance(v, float) else "" if v is None else str(v) for v in values)
        )


def limits():
    from limits import measure

    table(measure(PEERS_PYTHON))


def caching():
    from caching import measure

    table(measure(PEERS_PYTHON))


def search():
    from search import measure

    table([*measure()])


def partial():
    from partial_values import measure

    table(measure(PEERS_PYTHON))


def server():
    from server import measure

    table(measure(PEERS_PYTHON))


def temporal():
    from temporal import measure

    if address := os.environ.get("THREADLANG_TEST_TEMPORAL"):
        table(measure(address))
    else:
        print("\nSet THREADLANG_TEST_TEMPORAL to a Temporal server's address to time it too.")


def editor():
    from editor import measure

    table(measure())


def evals():
    from evals import coverage, scale, tuning

    for measure in coverage, tuning, scale:
        table([*measure()])


if __name__ == "__main__":
    for package in ("threadlang", "runtime_support", "tests/benchmarks"):  # As an install would.
        compileall.compile_dir(HERE.parents[1] / package, quiet=1)
    sections = [
        "limits",
        "caching",
        "peers",
        "start",
        "partial",
        "features",
        "search",
        "server",
        "temporal",
        "editor",
        "evals",
    ]
    for section in sys.argv[2:] or sections:
        globals()[section]()
