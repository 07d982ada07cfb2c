"""Running a workflow against a store: claim the run, execute it, and settle how it ended."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ..contracts.values import plain
from ..core.events import Log, Rendered
from ..core.executor import LocalExecutor
from ..core.result import Result
from ..core.workflow import AnyWorkflow, mark_refused
from ..errors import InputError, StoreError, Suspended, WorkflowError, describe_error
from . import records
from .attempt import Attempt
from .errors import RunMismatch
from .history import History
from .log import canonical, pack, sha256, unpack

if TYPE_CHECKING:
    from sqlite3 import Connection


async def execute(
    workflow: AnyWorkflow, executor: LocalExecutor, inputs: Mapping[str, object], attempt: Attempt
) -> Result[Any, Any]:
    """Start, resume or look up a run. It suspends only in `executor.offload`."""
    config, run_id = executor.config, attempt.run_id
    attempt.offload, attempt.has_approver = executor.offload, config.approver is not None
    attempt.writing_tools = [name for name, tool in config.tools.items() if tool.spec.side_effects]
    recorded = False
    try:
        try:
            claim = _Claim(workflow, workflow.is_dry(config), plain(inputs, math.inf))
            if config.run_id is None:
                await attempt.write(claim.create, attempt)
                executor.config = config._replace(run_id=run_id)
            elif finished := await attempt.write(claim.find, attempt):
                return finished
        except WorkflowError as error:
            mark_refused(error, config.run_id)
            raise
        executor.journal = attempt
        executor.identity = attempt.identity or f"{workflow.fingerprint}:{run_id}"
        result = await workflow.execute(executor, inputs)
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
        error = str(ending) if isinstance(ending, WorkflowError) else describe_error(ending)
        attempt.settle(db, "failed", error=error)
    else:
        attempt.settle(db, None, error=f"interrupted by {type(ending).__name__}")


class _Claim:
    """What a run is bound to."""

    def __init__(self, workflow: AnyWorkflow, dry: bool | None, inputs: dict[str, Any]) -> None:
        self.workflow = workflow
        self.dry = dry
        self.inputs = inputs

    def create(self, db: Connection, attempt: Attempt) -> None:
        workflow, cache = self.workflow, attempt.database.writer.cache
        key = workflow.name, workflow.fingerprint, workflow.source
        if (described := cache.get(key)) is None:
            definition = workflow.definition
            records.keep_text(db, definition.decode() if definition else None, key[1])
            described = {
                "program_name": workflow.name,
                "fingerprint": workflow.fingerprint,
                "program_sha256": records.keep_text(db, workflow.source),
                "ir_version": records.ir_version(definition),
            }
        attempt.create(db, {**described, "dry": self.dry, "inputs": pack(self.inputs)})
        cache[key] = described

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
        log: Log = [*map(Rendered.of, history.trace(first_attempt=-1))]
        return Result(self.workflow.output.convert(unpack(row["output"])), outputs, log, row["id"])
