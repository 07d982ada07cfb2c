"""`RunStore`: the runs in one SQLite file."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from sqlite3 import Connection
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar, Unpack

from ..contracts.files import files_in
from ..contracts.values import plain
from ..core.calling import drive
from ..core.executor import LocalExecutor
from ..core.metrics import AggregateMetrics, RunMetrics
from ..core.result import Result
from ..core.site import MESSAGES_OF, TRY
from ..core.workflow import AnyWorkflow
from ..errors import InputError
from ..trace import TraceEvent
from . import approvals, durable, edits, files, log, queue, records, timeline
from .attempt import Attempt
from .database import Database
from .errors import RunNotFound
from .history import History
from .listing import Filter, RunPreview, Selection, previews
from .owners import Owners
from .records import ApprovalRecord, Row, RunRecord

T = TypeVar("T")

_ORPHAN_CHECK_SECONDS = 0.25


class RunStore:
    """Durable runs, shared by any threads, tasks and processes on one machine.

    Opening and reading change nothing in a store that exists. With `create=False` a missing file
    is an error. `timeout` is how many seconds to wait for a database that another connection has
    locked. These methods wait on the calling thread; a run under `arun` waits off the event loop.
    `:memory:` gives a store that goes when it is closed.
    """

    _scratch: TemporaryDirectory[str] | None = None

    def __init__(
        self, path: str | os.PathLike[str], *, create: bool = True, timeout: float = 30
    ) -> None:
        self.path = name = os.fspath(path)
        if name == ":memory:":
            self._scratch = TemporaryDirectory(ignore_cleanup_errors=True)
            name = os.path.join(self._scratch.name, "runs.db")
        self.database = Database(name, create=create, timeout=timeout)
        self.owners = Owners(self.database.path)
        self.claimed: dict[str, Attempt] = {}
        """Runs that `claim_next` has taken and no workflow has started yet."""
        self._orphans_checked = -math.inf

    def close(self) -> None:
        self.database.close()
        self.owners.close()
        if self._scratch:
            self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"RunStore({self.path!r})"

    def check_health(self) -> None:
        """Raise a `StoreError` unless the file is in its place and can be written."""
        self.database.check_health()

    async def execute(
        self, workflow: AnyWorkflow, executor: LocalExecutor, inputs: Mapping[str, object]
    ) -> Result[Any, Any]:
        """How a workflow runs in this store: call its `run` or `arun`, and not this."""
        run_id = executor.config.run_id or records.new_run_id()
        attempt = self.claimed.pop(run_id, None) or Attempt(self.database, self.owners, run_id)
        return await durable.execute(workflow, executor, inputs, attempt)

    # Reading

    def get_run(self, run_id: str) -> RunRecord | None:
        return self._of_run(run_id, self._record, None)

    def list_runs(
        self, *, limit: int | None = None, offset: int = 0, **only: Unpack[Filter]
    ) -> list[RunRecord]:
        """Runs, newest first. Filter with `status`, `workflow`, `search`, `since` and `until`."""
        page = Selection(only).page

        def read(db: Connection) -> list[RunRecord]:
            return self._records(db, records.numbered(db, page(db, limit, offset)))

        return self.database.read(read)

    def iter_runs(
        self, *, limit: int | None = None, offset: int = 0, **only: Unpack[Filter]
    ) -> Iterator[RunRecord]:
        """The same runs, with one in memory at a time. Each is as it stands when its turn comes."""

        def read(db: Connection, number: int) -> list[RunRecord]:
            return self._records(db, records.numbered(db, [number]))

        numbers = self.database.read(Selection(only).page, limit, offset)
        return (run for number in numbers for run in self.database.read(read, number))

    def list_previews(
        self, *, limit: int | None = None, offset: int = 0, **only: Unpack[Filter]
    ) -> list[RunPreview]:
        """The same runs, with only the start of each one's input, output and error."""
        page = Selection(only).page
        return self.database.read(lambda db: previews(db, self.owners, page(db, limit, offset)))

    def counts_by_status(self, **only: Unpack[Filter]) -> dict[str, int]:
        """How many runs have each status that some run has."""
        return self.database.read(Selection(only).counts)

    def update_search_index(self) -> None:
        """Index what is left now. Searches are right without this, but slower in an old store."""
        self.database.write(lambda _: None)  # It migrates the store.
        while self.database.indexer.index_some():
            pass

    def load_events(self, run_id: str) -> list[TraceEvent]:
        """The events of every attempt in turn, each attempt's in program order."""
        return self._history(run_id).trace()

    def load_step_outputs(self, run_id: str) -> dict[str, Any]:
        """The checkpoints, as JSON by site."""
        outputs = self._history(run_id).outputs
        return {
            site: output
            for site, output in outputs.items()
            if TRY not in site and not site.endswith(MESSAGES_OF)
        }

    def load_messages(self, run_id: str) -> dict[str, list[dict[str, Any]]]:
        """What each step added to a conversation that the workflow reads, as JSON by site."""
        return {
            site.removesuffix(MESSAGES_OF): added
            for site, added in self._history(run_id).outputs.items()
            if site.endswith(MESSAGES_OF)
        }

    def load_approvals(self, run_id: str) -> list[ApprovalRecord]:
        return self._of_run(run_id, lambda db, row: records.approvals_of(db, row["number"]), [])

    def questions(self, run_id: str) -> list[ApprovalRecord]:
        """The questions that a run waits on, each with what a form for it needs."""
        return self._of_run(run_id, records.open_questions, [])

    def timeline(self, run_id: str) -> timeline.Timeline | None:
        def read(db: Connection, row: Row) -> timeline.Timeline:
            live = self.owners.alive(row["owner"], run_id)
            return timeline.from_log(log.rows(db, row["number"]), live=live)

        return self._of_run(run_id, read, None)

    def run_metrics(self, run_id: str) -> RunMetrics | None:
        return self._of_run(run_id, records.metrics_of, None)

    def aggregate_metrics(self, **only: Unpack[Filter]) -> AggregateMetrics:
        return self.database.read(Selection(only).totals)

    def _of_run(self, run_id: str, work: Callable[[Connection, Row], T], default: T) -> T:
        def read(db: Connection) -> T:
            row = records.find(db, run_id)
            return work(db, row) if row else default

        return self.database.read(read)

    def _history(self, run_id: str) -> History:
        return self._of_run(run_id, lambda db, row: History.load(db, row["number"]), History())

    def _record(self, db: Connection, row: Row) -> RunRecord:
        return self._records(db, [row])[0]

    def _records(self, db: Connection, rows: list[Row]) -> list[RunRecord]:
        """Their inputs and outputs lead to the stored files, so that runs can be given them."""
        found = records.as_records(db, self.owners, rows)
        for index, (row, run) in enumerate(zip(rows, found, strict=True)):
            if b'"sha256"' in row["inputs"] + (row["output"] or b""):
                link = self.database.linker()
                found[index] = replace(run, inputs=link(run.inputs), output=link(run.output))
        return found

    def upgrade_problem(self, run_id: str, workflow: AnyWorkflow) -> str | None:
        """Why a run could not go on under this workflow with `upgrade=True`, or None if it could.

        It changes nothing and calls nothing, so a new `check` of a finished step counts against it.
        """
        if not (run := self.database.read(edits.read_run, run_id)):
            raise RunNotFound(f"the store has no run {run_id!r}")
        if run.row["program_name"] != workflow.name:
            return f"it is a run of the workflow {run.row['program_name']}"
        if not edits.is_edited(run.row, workflow):
            return None
        linked = self.database.linker()
        try:
            inputs = workflow.inputs.check(
                workflow.inputs.known(linked(log.unpack(run.row["inputs"])))
            )
        except InputError as error:
            return f"its inputs do not suit the new definition: {error}"
        return drive(edits.first_difference(workflow, inputs, run, linked))

    # Steering a run

    def approve(
        self, run_id: str, *, site: str | None = None, approved: bool = True
    ) -> ApprovalRecord:
        """Answer yes or no."""
        if not isinstance(approved, bool):
            raise TypeError(f"approved must be True or False, not {approved!r}")
        return self.answer(run_id, site, approved)

    def answer(self, run_id: str, site: str | None, value: object) -> ApprovalRecord:
        """Record an answer for good. A server's run that was waiting becomes pending.

        A value that does not fit the question is a `WrongAnswer`, and the run goes on waiting.
        """
        answer = self.database.write(approvals.answer, run_id, site, value)
        self.sync()
        return answer

    def cancel(self, run_id: str) -> str:
        """Cancel a run, and give its status. One that is `running` stops before its next call."""
        status = self.database.write(queue.cancel, self.owners, run_id)
        self.sync()
        return status

    def cancelling(self) -> list[str]:
        """The ids of the runs that were cancelled, and that their owners have not stopped yet."""
        query = "SELECT id FROM runs WHERE status = 'running' AND cancelling"
        return self.database.read(lambda db: [row[0] for row in db.execute(query)])

    def requeue(
        self, run_id: str, *, module: str | None = None, max_pending: int | None = None
    ) -> None:
        """Make an unfinished run pending, for a worker to resume, with `module` if one is named."""
        self.database.write(queue.requeue, self.owners, run_id, module, max_pending)
        self.sync()

    def prune(self, keep: int) -> int:
        """Delete the oldest completed runs until `keep` are left, and say how many went."""
        total = 0
        while deleted := self.database.write(queue.prune_some, keep):
            total += deleted
        return total

    # The queue

    def enqueue(
        self,
        program_name: str,
        inputs: Mapping[str, object],
        *,
        fingerprint: str,
        dry: bool,
        definition: bytes | None = None,
        source: str | None = None,
        module: str | None = None,
        idempotency_key: str | None = None,
        max_pending: int | None = None,
        sync: bool = True,
    ) -> str:
        """Add a pending run of canonical IR or of a served `module`, and give its id.

        A key that was used for the same request gives that run's id. To sync several runs at
        once, pass `sync=False` and call `sync()` before acknowledging them.
        """
        if definition is None and module is None:
            raise ValueError("a queued run needs a definition or the name of a module")
        run_id, given = records.new_run_id(), plain(inputs, math.inf)
        row = {
            "id": run_id,
            "program_name": program_name,
            "status": "pending",
            "queued": True,
            "module": module,
            "dry": dry,
            "fingerprint": fingerprint,
            "idempotency_key": None if idempotency_key is None else log.pack(idempotency_key),
            "inputs": log.pack(given),
        }

        attached = [*files_in(given)]  # Before the lock is taken, since it reads every value.

        def add(db: Connection) -> str:
            if first := queue.submitted_before(db, row):
                return first
            queue.check_room(db, max_pending)
            texts = records.keep_texts(db, fingerprint, definition, source)
            files.keep(db, self.database.add_run(db, row | texts)[0], attached)
            return run_id

        queued_id = self.database.write(add)
        if sync:
            self.sync()
        return queued_id

    def sync(self) -> None:
        """Make all that is stored so far survive a power loss."""
        self.database.sync()

    def claim_next(self, *, dry: bool, modules: Collection[str] = ()) -> str | None:
        """Own the oldest queued run of this kind that is pending or whose owner has died.

        It gives the run's id. Run its workflow with that and this store, and call `release` if it
        may not have started. A run submitted to a module is left alone unless `modules` names it.
        """
        attempts: list[Attempt] = []
        orphans = time.monotonic() - self._orphans_checked > _ORPHAN_CHECK_SECONDS

        def claim(db: Connection) -> str | None:
            row = queue.next_ready(db, self.owners, dry, modules, orphans)
            if orphans and not (row and row["status"] == "running"):
                self._orphans_checked = time.monotonic()
            if row is None:
                return None
            attempts.append(Attempt(self.database, self.owners, row["id"]))
            attempts[-1].take(db, row)
            return attempts[-1].run_id

        try:
            if run_id := self.database.write(claim):
                self.claimed[run_id] = attempts.pop()
            return run_id
        finally:
            for attempt in attempts:
                attempt.release()

    def release(self, run_id: str, *, error: str | None = None) -> None:
        """Give back a claimed run that never started: as failed with `error`, else as pending.

        A run that starts stores its own ending. If it could not, `error` marks it as failed, so
        that workers do not take it up for ever.
        """
        if attempt := self.claimed.pop(run_id, None):
            try:
                status = None if error is None else "failed"
                self.database.write(lambda db: attempt.settle(db, status, error=error))
                attempt.settled = True
            finally:
                attempt.release()
        elif error is not None:
            self.database.write(queue.fail_if_abandoned, self.owners, run_id, error)
