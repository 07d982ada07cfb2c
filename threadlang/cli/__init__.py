"""The `threadlang` command. It imports only the command that is asked for.

To add one, write a function as `.commands` describes, and list it in COMMANDS.
"""

from typing import NoReturn

from .commands import Commands, run_program

COMMANDS = {
    "compile": ("compile:compile_", "Generate a Python module from each workflow."),
    "check": ("check:check", "Report every error and warning."),
    "fmt": ("fmt:fmt", "Format source files."),
    "lsp": ("lsp:lsp", "Serve an editor: errors as you type, completion and more."),
    "plan": ("plan:plan", "Show what a workflow can do, and its worst case."),
    "graph": ("graph:graph", "Print a workflow as a Mermaid flowchart."),
    "verify": ("verify:verify", "Check that a module behaves as its source does."),
    "mcp": ("mcp:mcp", "Print the declarations of an MCP server's tools."),
    "run": ("run:run", "Run a workflow on the interpreter."),
    "batch": ("batch:batch", "Run a workflow over many rows, durably."),
    "eval": ("evals:eval_", "Score a workflow on cases, or compare two versions."),
    "tune": ("tune:tune", "Find the cheapest models that keep a workflow's score."),
    "runs": ("stored:runs", "List the runs in a store."),
    "show": ("stored:show", "Print a stored run, with a timeline of its calls."),
    "approve": ("steering:approve", "Say yes or no to what a run waits on."),
    "answer": ("steering:answer", "Give a run the value that it asked for."),
    "cancel": ("steering:cancel", "Stop a run."),
    "serve": ("serve:serve", "Serve the HTTP API and the dashboard, and run what is queued."),
    "worker": ("worker:worker", "Serve generated modules' runs from a Temporal server."),
}
"""Each command's `module:function` in this package, and its line in `threadlang --help`."""


_ABOUT = """Compile, check and run LLM workflows.

`threadlang SOURCE` is short for `threadlang run SOURCE`."""


def main() -> NoReturn:
    run_program(Commands(__name__, _ABOUT, COMMANDS, default="run"), "threadlang")
