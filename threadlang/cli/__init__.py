"""The `threadlang` command. It imports only the command that is asked for.

To add one, write a function as `runtime_support.cli.commands` describes, and list it in COMMANDS.
"""

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

from runtime_support.cli import run_command

COMMANDS = {
    "compile": (".compile:compile_", "Generate a Python module from each workflow."),
    "check": (".check:check", "Report every error and warning."),
    "fmt": (".fmt:fmt", "Format source files."),
    "plan": (".plan:plan", "Show what a workflow can do, and its worst case."),
    "graph": (".graph:graph", "Print a workflow as a Mermaid flowchart."),
    "verify": (".verify:verify", "Check that a module behaves as its source does."),
    "run": (".run:run", "Run a workflow on the interpreter."),
    "batch": (".batch:batch", "Run a workflow over many rows, durably."),
    "runs": (".stored:runs", "List the runs in a store."),
    "show": (".stored:show", "Print a stored run, with a timeline of its calls."),
    "approve": (".stored:approve", "Answer the question that a run waits on."),
    "serve": (".serve:serve", "Serve the HTTP API and the dashboard, and run what is queued."),
    "worker": (".worker:worker", "Serve generated modules' runs from a Temporal server."),
}
"""Each command's `module:function`, and its line in `threadlang --help`."""


def main() -> NoReturn:
    args = sys.argv[1:]
    if not args:
        _refuse(_overview())
    first = args[0]
    if first in ("-h", "--help") or "--version" in args:
        text = _version() if "--version" in args else _overview()
        run_command(lambda: print(text), "threadlang", [])
    if first in COMMANDS:
        name, args = first, args[1:]
    elif first.isalpha() and not os.path.isfile(first):
        from difflib import get_close_matches

        close = get_close_matches(first, COMMANDS, n=1)
        hint = f"did you mean `{close[0]}`?" if close else "see `threadlang --help`"
        _refuse(f"error: there is no command or file `{first}`; {hint}")
    else:
        name = "run"

    module, _, function = COMMANDS[name][0].partition(":")
    # What is imported lives as long as the process, so searching it for garbage only costs time.
    gc.disable()
    command = getattr(import_module(module, __name__), function)
    gc.freeze()
    gc.enable()
    run_command(command, f"threadlang {name}", args)


def _version() -> str:
    from importlib import metadata

    return f"threadlang {metadata.version('threadlang')}"


def _overview() -> str:
    width = max(map(len, COMMANDS))
    commands = "\n".join(f"  {name:{width}}  {line}" for name, (_, line) in COMMANDS.items())
    return (
        "Usage: threadlang COMMAND [OPTIONS]\n"
        "       threadlang SOURCE [OPTIONS]    (the same as `threadlang run`)\n\n"
        "  Compile, check and run LLM workflows.\n\n"
        f"Commands:\n{commands}\n\n"
        "Options:\n"
        "  --version   Show the version.\n"
        "  -h, --help  Show this message, or after a command, its options."
    )


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)
