"""Running a workflow against a store: claim the run, execute it, and settle how it ended."""

import math
from collections.abc import Mapping
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

from ..contracts.files import files_in, load_files
from ..contracts.values import plain
from ..core.executor import LocalExecutor
from ..core.metrics import usages
from ..core.result import Result
from ..core.workflow import AnyWorkflow, mark_refused
from ..errors import InputError, StoreError, Suspended, WorkflowError, describe_error
from . import approvals, files, records
from .attempt import Attempt
from .edits import first_difference, is_edited, read_run, setups_of
from .errors import RunBusy, RunMismatch
from .history import History
from .log import canonical, pack, unpack


async def execute(
    workflow: AnyWorkflow, executor: LocalExecutor, inputs: Mapping[str, object], attempt: Attempt
) -> Result[Any, Any]:
    """Start, resume or look up a run. It suspends only in `executor.offload`."""
    config, run_id = executor.config, attempt.run_id
    attempt.offload = executor.offload
    attempt.writing_tools = [name for name, tool in config.tools.items() if tool.spec.side_effects]
    try:
        try:
            claim = _Claim(workflow, executor, attempt, workflow.inputs.plain(inputs))
            if workflow.has_files:
                attempt.link = attempt.database.linker(claim.files)
            executor.config = config._replace(run_id=run_id)
            if config.run_id is None and not config.listeners:
                attempt.deferred = claim.create  # Until its first call, nobody can know of it.
            elif finished := await claim.resume():
                return _with_bytes(workflow, finished)
        except WorkflowError as error:
            mark_refused(error, config.run_id)
            raise
        executor.journal = attempt
        if executor.budget:
            executor.budget.count_earlier(run_id, usages(attempt.history.events))
        result = await workflow.execute(executor, inputs)
        attempt.finish(result.step_outputs)
        try:
            await attempt.end("completed", output=workflow.output.plain(result.output))
        except StoreError as error:
            error.trace, error.run_id = result.trace, run_id
            raise
        return _with_bytes(workflow, result)
    except BaseException as ending:
        if attempt.run or (attempt.deferred and not isinstance(ending, StoreError)):
            await _end_early(attempt, ending)
        raise
    finally:
        attempt.release()


def _with_bytes(workflow: AnyWorkflow, result: Result[Any, Any]) -> Result[Any, Any]:
    """A result whose files can still be read when the store is closed."""
    if workflow.has_files:
        load_files(plain([result.output, result.step_outputs], math.inf))
    return result


async def _end_early(attempt: Attempt, ending: BaseException) -> None:
    try:
        if isinstance(ending, Suspended):
            await attempt.end("waiting", waiting=ending)
        elif isinstance(ending, Exception):
            cause = str(ending) if isinstance(ending, WorkflowError) else describe_error(ending)
            await attempt.end("failed", error=cause)
        else:
            await attempt.end(None, error=f"interrupted by {type(ending).__name__}")
    except StoreError as error:
        # A run that is not stored as waiting cannot be approved. Otherwise the first cause
        # matters most, and the run resumes as it would after a crash.
        if isinstance(ending, Suspended):
            error.trace, error.run_id = ending.trace, attempt.run_id
            raise


class _Claim:
    """Binds a run to its workflow, its inputs and its kind of client."""

    def __init__(
        self,
        workflow: AnyWorkflow,
        executor: LocalExecutor,
        attempt: Attempt,
        inputs: dict[str, Any],
    ) -> None:
        self.workflow = workflow
        self.executor = executor
        self.attempt = attempt
        self.dry = workflow.is_dry(executor.config)
        self.inputs = inputs
        self.files = [*files_in(inputs)] if workflow.has_files else []
        self._tried: tuple[str | None, int] | None = None
        """The fingerprint and the number of commits of a run that may be upgraded."""

    def _definition(self, db: Connection) -> records.Row:
        """Store the workflow's texts, and give what a run's row says of them."""
        workflow, cache = self.workflow, self.attempt.database.writer.cache
        name, fingerprint = workflow.name, workflow.fingerprint
        if fingerprint not in cache:
            records.keep_setups(db, fingerprint, setups_of(workflow))
            cache[fingerprint] = True
        texts = records.keep_texts(db, fingerprint, workflow.definition, workflow.source)
        return {"program_name": name, "fingerprint": fingerprint, **texts}

    def create(self, db: Connection) -> None:
        row = self._definition(db) | {"dry": self.dry, "inputs": pack(self.inputs)}
        self.executor.identity = self.attempt.create(db, row)
        files.keep(db, self.attempt.run, self.files)

    async def resume(self) -> Result[Any, Any] | None:
        """`find`, after trying the run under this definition if it is to be upgraded."""
        attempt, config = self.attempt, self.executor.config
        stored = await attempt.write(read_run, attempt.run_id) if config.upgrade else None
        if stored and is_edited(stored.row, self.workflow):
            inputs = self.workflow.inputs.check(attempt.linked(self.inputs))
            trial = first_difference(self.workflow, inputs, stored, attempt.linked, self.executor)
            if problem := await trial:
                raise RunMismatch(f"run {attempt.run_id} cannot be upgraded: {problem}")
            self._tried = stored.row["fingerprint"], stored.history.commits
        return await attempt.write(self.find)

    def find(self, db: Connection) -> Result[Any, Any] | None:
        """Create or take the run, or give its result if it has completed."""
        attempt, config, fingerprint = self.attempt, self.executor.config, self.workflow.fingerprint
        row = records.find(db, attempt.run_id)
        if row is None:
            self.create(db)
            return None
        if problems := self._differences(row):
            raise RunMismatch(f"run {row['id']} cannot resume: {'; '.join(problems)}")
        if row["status"] == "completed":
            return self._result(row, History.load(db, row["number"]))
        if not attempt.run:  # A worker has its run from the queue already.
            attempt.take(db, row)
            db.execute("UPDATE runs SET cancelling = 0 WHERE number = ?", [attempt.run])
            if config.approver is not None or config.answerer is not None:
                # That gets the open questions, so nobody else may answer them.
                approvals.ask(db, attempt.run, None)
        # A run of version 1.0 has no identity, and keeps the keys that it had.
        identity = row["identity"] or f"{row['fingerprint'] or fingerprint}:{attempt.run_id}"
        changes: records.Row = {"fingerprint": fingerprint, "identity": identity}
        changes["dry"] = self.dry if row["dry"] is None else row["dry"]
        definition = self._definition(db)
        if self._tried:
            if self._tried != (row["fingerprint"], attempt.history.commits):
                raise RunBusy(f"run {row['id']} went on while it was being upgraded; try again")
            attempt.log_all()
            changes |= {**definition, "inputs": pack(self.inputs)}
            files.keep(db, attempt.run, self.files)
        columns = ", ".join(f"{name} = ?" for name in changes)
        db.execute(f"UPDATE runs SET {columns} WHERE number = ?", (*changes.values(), attempt.run))
        self.executor.identity = identity
        return None

    def _differences(self, row: records.Row) -> list[str]:
        workflow, problems = self.workflow, []
        if row["program_name"] != workflow.name:
            return [f"it is a run of the workflow {row['program_name']}, not of {workflow.name}"]
        if is_edited(row, workflow) and not self._tried:
            problems.append(
                f"the definition of {workflow.name} has changed since it started "
                "(restore the definition, start a new run, or try upgrade=True or --upgrade)"
            )
        elif row["inputs"] != pack(self.inputs) and (
            changed := self._changed_inputs(unpack(row["inputs"]))
        ):
            problems.append(f"it was started with other inputs ({', '.join(changed)})")
        if None not in (row["dry"], self.dry) and row["dry"] != self.dry:
            was, now = ("dry", "real") if row["dry"] else ("real", "dry-run")
            problems.append(f"it is a {was} run, and this is a {now} client")
        return problems

    def _changed_inputs(self, stored: dict[str, Any]) -> list[str]:
        with suppress(InputError):  # A queued run may have been stored without its defaults.
            spec = self.workflow.inputs
            if self._tried:  # The new definition may have other inputs than the run began with.
                stored = self.inputs | spec.known(stored)
            stored = spec.plain(spec.check(self.attempt.linked(stored)))
        before, after = (
            {(name, canonical(value)) for name, value in inputs.items()}
            for inputs in (stored, unpack(pack(self.inputs)))
        )
        return sorted({name for name, _ in before ^ after})

    def _result(self, row: records.Row, history: History) -> Result[Any, Any]:
        linked = self.attempt.linked
        output = linked(unpack(row["output"]))
        outputs = {name: linked(value) for name, value in history.step_outputs.items()}
        trace = history.result_trace()
        return self.workflow.result_from_json(output, outputs, trace, row["id"])
