"""Running a workflow against a store: claim the run, execute it, and settle how it ended."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import trace
from ..errors import InputError, SetupError, StoreError, Suspended, WorkflowError, describe
from ..result import Result
from ..values import plain
from . import records
from .attempt import Attempt
from .errors import RunMismatch
from .log import History, canonical, pack, sha256, unpack
from .store import RunStore

if TYPE_CHECKING:
    from sqlite3 import Connection

    from ..hosts import Host
    from ..workflow import Workflow


async def run_stored(
    workflow: Workflow[Any, Any, Any], host: Host, inputs: Mapping[str, object], store: RunStore
) -> Result[Any, Any]:
    """Start, resume or look up the run `host.run_id`. It suspends only in `host.offload`."""
    if not isinstance(store, RunStore):
        raise SetupError(f"store must be a RunStore, as in RunStore('runs.db'), not {store!r}")
    is_new = host.run_id is None
    run_id = host.run_id or records.new_run_id()
    attempt = store.claimed.pop(run_id, None) or Attempt(store.database, store.owners, run_id)
    attempt.offload = host.offload
    attempt.writing_tools = [name for name, tool in host.tools.items() if tool.spec.side_effects]
    recorded = False
    try:
        try:
            refuse_unrepeatable(host)
            claim = _Claim(workflow, is_dry(workflow, host), plain(inputs, math.inf), store)
            if is_new:
                await attempt.write(claim.create, attempt)
            elif finished := await attempt.write(claim.find, attempt):
                return finished
        except WorkflowError as error:
            error.trace, error.run_id = [trace.failed("", error)], host.run_id
            raise
        host.journal, host.watched, host.run_id = attempt, True, run_id
        result = await workflow.execute(host, inputs)
        attempt.finish(plain(result.step_outputs, math.inf))
        settle = partial(attempt.settle, output=plain(result.output))
        try:
            await attempt.write(settle, "completed")
        except StoreError as error:
            error.trace, error.run_id = result.trace, run_id
            raise
        recorded = True
        return result
    except BaseException as ending:
        if attempt.run:
            try:
                await attempt.write(_settle_early, attempt, ending)
                recorded = True
            except StoreError as error:
                # A run that is not stored as waiting cannot be approved. Otherwise the first
                # cause matters most, and the run resumes as it would after a crash.
                if isinstance(ending, Suspended):
                    error.trace, error.run_id = ending.trace, run_id
                    raise
        raise
    finally:
        attempt.release(recorded=recorded)


def _settle_early(db: Connection, attempt: Attempt, ending: BaseException) -> None:
    if isinstance(ending, Suspended):
        attempt.settle(db, "waiting", waiting=ending.waiting)
    elif isinstance(ending, Exception):
        error = str(ending) if isinstance(ending, WorkflowError) else describe(ending)
        attempt.settle(db, "failed", error=error)
    else:
        attempt.settle(db, None, error=f"interrupted by {type(ending).__name__}")


def refuse_unrepeatable(host: Host) -> None:
    for name, tool in host.tools.items():
        if tool.spec.side_effects and not tool.spec.idempotent:
            raise SetupError(
                f"tool '{name}' has side effects and is not idempotent, and a durable run repeats "
                "the call that a crash interrupts: make it safe to repeat with idempotency_key() "
                "and mark it idempotent, or run without a store or Temporal"
            )


def is_dry(workflow: Workflow[Any, Any, Any], host: Host) -> bool | None:
    """Whether anything in the run is made up, or None if nothing could be."""
    if workflow.methods:
        return host.dry
    writers = [name for name, tool in host.tools.items() if tool.spec.side_effects]
    return host.skips(writers[0]) if writers else None


class _Claim:
    """What a run is bound to."""

    def __init__(
        self,
        workflow: Workflow[Any, Any, Any],
        dry: bool | None,
        inputs: dict[str, Any],
        store: RunStore,
    ) -> None:
        self.workflow = workflow
        self.dry = dry
        self.inputs = inputs
        self.store = store

    def create(self, db: Connection, attempt: Attempt) -> None:
        workflow = self.workflow
        key = workflow.name, workflow.fingerprint, workflow.source
        if (described := self.store.described.get(key)) is None:
            definition = workflow.definition
            records.keep_text(db, definition.decode() if definition else None, key[1])
            described = {
                "program_name": workflow.name,
                "fingerprint": workflow.fingerprint,
                "program_sha256": records.keep_text(db, workflow.source),
                "ir_version": records.ir_version(definition),
            }
        attempt.create(db, {**described, "dry": self.dry, "inputs": pack(self.inputs)})
        self.store.described[key] = described

    def find(self, db: Connection, attempt: Attempt) -> Result[Any, Any] | None:
        """Create or take the run, or give its result if it has completed."""
        row = records.find(db, attempt.run_id)
        if row is None:
            self.create(db, attempt)
            return None
        if problems := self._differences(row):
            raise RunMismatch(f"run {row['id']} cannot resume: {'; '.join(problems)}")
        if row["status"] == "completed":
            return self._result(row, History.load(db, row["number"]))
        if not attempt.run:  # A worker has its run from the queue already.
            attempt.take(db, row)
            db.execute("UPDATE runs SET cancelling = 0 WHERE number = ?", [attempt.run])
        db.execute(
            "UPDATE runs SET dry = coalesce(dry, ?), fingerprint = ? WHERE number = ?",
            (self.dry, self.workflow.fingerprint, attempt.run),
        )
        return None

    def _differences(self, row: records.Row) -> list[str]:
        workflow, problems = self.workflow, []
        if row["program_name"] != workflow.name:
            return [f"it is a run of the workflow {row['program_name']}, not of {workflow.name}"]
        if row["fingerprint"] is None:  # Early stores of the original know only the source.
            source = workflow.source
            same = source is None or row["program_sha256"] in (None, sha256(source))
        else:
            same = row["fingerprint"] == workflow.fingerprint
        if not same:
            problems.append(
                f"the definition of {workflow.name} has changed since it started "
                "(restore the definition, or start a new run)"
            )
        elif changed := self._changed_inputs(unpack(row["inputs"])):
            problems.append(f"it was started with other inputs ({', '.join(changed)})")
        if None not in (row["dry"], self.dry) and row["dry"] != self.dry:
            was, now = ("dry", "real") if row["dry"] else ("real", "dry-run")
            problems.append(f"it is a {was} run, and this is a {now} client")
        return problems

    def _changed_inputs(self, stored: dict[str, Any]) -> list[str]:
        with suppress(InputError):  # A queued run may have been stored without its defaults.
            stored = plain(self.workflow.inputs.check(stored), math.inf)
        before, after = (
            {(name, canonical(value)) for name, value in inputs.items()}
            for inputs in (stored, unpack(pack(self.inputs)))
        )
        return sorted({name for name, _ in before ^ after})

    def _result(self, row: records.Row, history: History) -> Result[Any, Any]:
        steps = self.workflow.steps
        outputs = {
            name: steps[name].shape.convert(value) if name in steps else value
            for name, value in history.step_outputs.items()
        }
        log = [(trace.built, event) for events in history.attempts[-1:] for event in events]
        return Result(self.workflow.output.convert(unpack(row["output"])), outputs, log, row["id"])
