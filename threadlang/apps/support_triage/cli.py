"""The `support-triage` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

from ...cli.commands import Commands, Option, UsageError, run_program
from ...cli.flags import BackendFlags, WorkflowFlags
from ...cli.running import RunFlags, run_workflow
from ...cli.serve import ServeFlags
from ...cli.serve import serve as serve_modules
from . import triage_flow

_TOOLS = f"{__package__}:build_registry"
_ABOUT = "Rank a support ticket, find the article that answers it, and draft the reply."
_COMMANDS = {
    "run": ("cli:run", "Triage one ticket."),
    "serve": ("cli:serve", "Serve the workflow over HTTP, with the dashboard."),
}


def run(
    provider: BackendFlags,
    settings: WorkflowFlags,
    ticket: Annotated[
        str | None, Option(metavar="TEXT", help="The customer's message.", once=True)
    ] = None,
    store: Annotated[
        str, Option(metavar="PATH", help="Keep the run here.", once=True)
    ] = "triage-runs.db",
    resume: Annotated[
        str | None, Option(metavar="RUN_ID", help="Continue a run of --store.", once=True)
    ] = None,
) -> int:
    """Triage one ticket, and print the reply."""
    if not (resume or (ticket or "").strip()):
        raise UsageError("give the customer's message with --ticket")
    flags = RunFlags(
        pairs=None if ticket is None else [f"ticket={ticket}"],
        provider=provider,
        settings=_with_tools(settings),
        store=store,
        resume=resume,
    )
    return run_workflow(triage_flow.WORKFLOW, flags)


def serve(flags: ServeFlags) -> None:
    """Serve the API and the dashboard, with the SupportTriage workflow and its tools."""
    modules = [Path(triage_flow.__file__), *(flags.workflow or ())]
    serve_modules(replace(flags, workflow=modules, settings=_with_tools(flags.settings)))


def _with_tools(settings: WorkflowFlags) -> WorkflowFlags:
    return replace(settings, tools=settings.tools or _TOOLS)


def main() -> NoReturn:
    run_program(Commands(f"{__package__}", _ABOUT, _COMMANDS), "support-triage")
