"""The command line of one workflow, and the parts that every command shares."""

from .commands import UsageError, offer_commands, run_command
from .flags import BackendFlags, WorkflowFlags
from .loading import load_tools, load_workflow
from .running import RunFlags, run_module, run_workflow
from .shell import shell_line
from .terminal import note, printable, write_result

__all__ = [
    "BackendFlags",
    "RunFlags",
    "UsageError",
    "WorkflowFlags",
    "load_tools",
    "load_workflow",
    "note",
    "offer_commands",
    "printable",
    "run_command",
    "run_module",
    "run_workflow",
    "shell_line",
    "write_result",
]
