"""The `threadlang` command. It imports only the command that is asked for.

To add one, write a function as `runtime_support.cli.commands` describes, and list it in COMMANDS.
"""

import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

from runtime_support.cli import offer_commands, run_command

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


_ABOUT = """Compile, check and run LLM workflows.

`threadlang SOURCE` is short for `threadlang run SOURCE`."""


def main() -> NoReturn:
    args = sys.argv[1:]
    first = args[0] if args else ""
    if first in COMMANDS:
        name, args = first, args[1:]
    elif first in ("", "-h", "--help", "--version") or (
        first.isalpha() and not os.path.isfile(first)
    ):
        offer_commands("threadlang", _ABOUT, {name: line for name, (_, line) in COMMANDS.items()})
    else:
        name = "run"

    module, _, function = COMMANDS[name][0].partition(":")
    # What is imported lives as long as the process, so searching it for garbage only costs time.
    gc.disable()
    command = getattr(import_module(module, __name__), function)
    gc.freeze()
    gc.enable()
    run_command(command, f"threadlang {name}", args)
