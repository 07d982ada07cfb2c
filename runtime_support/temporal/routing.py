"""The names by which work finds a worker that can replay it."""

import hashlib

from ..core.workflow import AnyWorkflow

HISTORY_FORMAT = 1
"""Raise this when a release could issue other commands for the same module and results, or read
a payload differently. Until then, the histories in tests/temporal must still replay."""

MATCHES = "<matches>"
"""The local activity that runs a regular expression. No step can have this name."""

MEASURE = "<measure>"
"""The local activity that gives the size of a large payload after the worker's codec."""

PREVIEW = "<preview>"
"""The local activity that validates a call's arguments before a person is asked about it."""

RECALL = "<recall>"
"""The local activity that finds the answer which a question had in an earlier execution."""


def task_queue(workflow: AnyWorkflow, *, dry_run: bool = False) -> str:
    """The task queue of one version of a workflow, which is also its workflow type."""
    # Runs in flight are found by this text, so its form is fixed, down to the constant 1.
    version = f"{workflow.fingerprint} {workflow.digest} 1 {HISTORY_FORMAT}"
    short = hashlib.sha256(version.encode()).hexdigest()[:16]
    return f"threadlang-{workflow.name[:40]}-{short}{'-dry' if dry_run else ''}"


def activity_name(step: str) -> str:
    """The step's name, unless Temporal reserves it or finds it too long."""
    return (f"step {step}" if step.startswith("__temporal") else step)[:200]
