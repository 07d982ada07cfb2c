"""What `plan --store` says: which unfinished runs can go on under a definition."""

from typing import TypedDict

import runtime_support as rt

from ..engine import workflow_of
from ..syntax.nodes import Program
from ..terminal import printable
from .commands import UsageError

_UNFINISHED = ("waiting", "pending", "running", "failed", "cancelled")


class Upgrade(TypedDict):
    run_id: str
    status: str
    edited: bool
    """Whether it began under another definition."""
    upgradable: bool
    reason: str | None


def unfinished_runs(program: Program, path: str) -> list[Upgrade]:
    workflow = workflow_of(program)
    try:
        store = rt.RunStore(path, create=False)
    except rt.StoreError as error:
        raise UsageError(str(error)) from None
    with store:
        return [
            _upgrade_of(run, workflow, store)
            for status in _UNFINISHED
            for run in store.iter_runs(status=status, workflow=workflow.name)
        ]


def _upgrade_of(run: rt.RunRecord, workflow: rt.AnyWorkflow, store: rt.RunStore) -> Upgrade:
    reason = store.upgrade_problem(run.id, workflow)
    edited = run.definition_sha256 != workflow.fingerprint
    return Upgrade(
        run_id=run.id, status=run.status, edited=edited, upgradable=reason is None, reason=reason
    )


def describe_runs(runs: list[Upgrade]) -> str:
    lines = [f"\nUnfinished runs: {len(runs):,}"]
    for run in runs:
        verdict = "can be upgraded" if run["edited"] else "has this definition"
        if run["reason"]:
            verdict = f"cannot be upgraded: {run['reason']}"
        lines.append(printable(f"  {run['run_id']} ({run['status']}) {verdict}"))
    return "\n".join(lines)
