"""One attempt at a stored run: who owns it, and the journal that its steps write to."""

from collections.abc import Awaitable, Callable
from functools import partial
from sqlite3 import Connection
from time import monotonic
from typing import Any, TypeVar

from ..contracts.files import files_in
from ..errors import StoreError, Suspended
from ..tools.calls import ToolResult
from . import approvals, files, log, records
from .database import Database, Offload
from .errors import RunBusy, RunCancelled, StoreUnusable
from .history import History
from .journal import LogJournal
from .log import Item
from .owners import Owners

T = TypeVar("T")

_APPEND = """INSERT OR REPLACE INTO log SELECT ?, ?, ? FROM runs
    WHERE number = ? AND owner = ? AND NOT cancelling"""
_WORTH_A_SYNC_SECONDS = 0.1
"""The ending of an attempt that took longer is synced, which then adds little to its time."""


class Attempt(LogJournal):
    """The `Journal` of a run that this process owns. Its commits take turns.

    The store is synced before and after each call of a writing tool, so a power loss repeats no
    write that has finished, and cannot give one in flight another key or other arguments.
    """

    offload: Offload
    """The executor's way of sleeping while the database is locked."""

    def __init__(self, database: Database, owners: Owners, run_id: str) -> None:
        super().__init__()
        self.run_id = run_id
        self.database = database
        self.run = 0
        """The number of the run's row."""
        self.input_bytes = 0
        """The size of the stored inputs of a run that it took over."""
        self.deferred: Callable[[Connection], None] | None = None
        """Creates the run as part of its first commit."""
        self.settled = False
        """Whether the run's row is known to name this attempt no longer."""
        self._owners = owners
        self._owner: str | None = None
        self._written = 0, 0
        """Rows and items stored. An interrupt before this is updated rewrites the same row."""
        self._writes_synced = 0
        self._started = monotonic()
        self._unwritable = self._released = False

    # Owning the run

    def create(self, db: Connection, row: records.Row) -> str:
        """Become the owner of a new run, and give its identity."""
        self._owner = self._owners.hold(self.run_id, self)
        row = {**row, "id": self.run_id, "status": "running", "owner": self._owner}
        self.run, identity = self.database.add_run(db, row)
        return identity

    def _create_if_deferred(self, db: Connection) -> None:
        # A first commit that was interrupted may or may not have been stored.
        if self.deferred and not (self.run and records.find(db, self.run_id)):
            self.deferred(db)

    def take(self, db: Connection, row: records.Row) -> None:
        """Become the owner of an unfinished run."""
        if self._owners.alive(row["owner"], self.run_id):
            raise RunBusy(
                f"run {self.run_id} is running now, in this or another process; "
                "it can resume when that has stopped"
            )
        self._owners.clear_away(row["owner"])
        self._owner = self._owners.hold(self.run_id, self)
        self.run, self.input_bytes = row["number"], len(row["inputs"])
        self.continue_from(History.load(db, self.run))
        self._written = self.history.commits, 0
        self.answers = approvals.answers(db, self.run, self.history)
        db.execute(
            "UPDATE runs SET status = 'running', owner = ?, error = NULL, updated_at = ? "
            "WHERE number = ?",
            (self._owner, log.now(), self.run),
        )

    def settle(
        self,
        db: Connection,
        status: str | None,
        *,
        output: object = None,
        error: str | None = None,
        waiting: Suspended | None = None,
    ) -> None:
        """Store what is left, and give up the run. An interrupted run has no `status`."""
        self._create_if_deferred(db)
        query = "SELECT queued, cancelling FROM runs WHERE number = ? AND owner = ?"
        if not (found := db.execute(query, (self.run, self._owner)).fetchone()):
            raise self._lost()
        queued, cancelling = found
        asked = waiting or (self.history.commits and status == "completed")
        if asked and approvals.ask(db, self.run, waiting) and queued:
            status = "pending"
        if cancelling and (status != "completed" or self._unwritable):
            status, error = "cancelled", None
        elif status is None:
            status, error = ("pending", None) if queued else ("cancelled", error)
        if cancelling and self._unwritable:  # What it holds must not keep it from stopping.
            records.move(db, self.run, status)
            return
        if items := self.items[self._written[1] :]:
            log.append(db, *self._row_of(db, items))
        records.settle(db, self.run, self.metrics(status), output=output, error=error)

    def release(self) -> None:
        self._released, self.deferred = True, None
        self._owners.drop(self.run_id, self, recorded=self.settled)

    def _lost(self) -> StoreError:
        return RunBusy(
            f"run {self.run_id} was taken over, because its owner's lock file beside "
            f"{self.database.name} was removed"
        )

    def write(self, work: Callable[..., T], *args: Any) -> Awaitable[T]:
        """Do work as one transaction."""
        return self._retry(self.database.writer.transact, work, *args)

    async def end(self, status: str | None, **outcome: Any) -> None:
        """`settle` as a transaction of its own."""
        await self.write(partial(self.settle, **outcome), status)
        self.settled = True
        if self.writes or monotonic() - self._started > _WORTH_A_SYNC_SECONDS:
            await self.offload(self.database.sync)

    def _retry(self, operation: Callable[..., T], *args: Any) -> Awaitable[T]:
        """Try until the database is free, without blocking an event loop."""
        if supervisor := self.database.supervisor:
            return supervisor.write(partial(self._try_supervised, operation, *args))
        return self.database.when_free(self.offload, operation, *args)

    async def _try_supervised(self, operation: Callable[..., T], *args: Any) -> T:
        try:
            result = await self.database.when_free(self.offload, operation, *args)
        except StoreUnusable:
            self._unwritable = True
            raise
        self._unwritable = False
        return result

    async def commit(self) -> None:
        writes = len(self.writes)
        await self._retry(self._commit)
        if self._writes_synced < writes:
            await self.offload(self.database.sync)
            self._writes_synced = writes

    def _commit(self) -> None:
        writer = self.database.writer
        with writer.turn:
            if self._released:
                raise StoreError(f"this attempt at run {self.run_id} has ended")
            rows, start = self._written
            if items := self.items[start:]:
                writer.transact(self._append, items)
                self._written = rows + 1, start + len(items)
                self.deferred = None

    def _append(self, db: Connection, items: list[Item]) -> None:
        self._create_if_deferred(db)
        if not db.execute(_APPEND, (*self._row_of(db, items), self.run, self._owner)).rowcount:
            if records.require(db, self.run_id)["owner"] != self._owner:
                raise self._lost()
            raise RunCancelled(f"run {self.run_id} was cancelled")

    def _row_of(self, db: Connection, items: list[Item]) -> tuple[int, int, bytearray]:
        """Store the items' files, and give their row of the log."""
        if self.link:
            results = (item[3] for item in items if item[0] == "kept")
            values = [each.value for each in results if isinstance(each, ToolResult)]
            files.keep(db, self.run, files_in(values))
        position = (self.run << log.ROW_BITS) + self._written[0]
        return position, len(self.history.attempts) + 1, log.pack(log.as_stored(items))
