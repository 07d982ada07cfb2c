"""One attempt at a stored run: who owns it, and the journal that its steps write to."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from time import monotonic, time_ns
from typing import TYPE_CHECKING, Any, TypeVar

from ..calls import ApprovalRequest, ModelRequest, ToolRequest
from ..errors import StoreError
from ..events import TraceEvent
from ..journal import MISSING
from . import approvals, log, records
from .errors import RunBusy, RunCancelled, StoreLocked, StoreUnusable
from .log import History, Item

if TYPE_CHECKING:
    from sqlite3 import Connection

    from .database import Database
    from .owners import Owners

T = TypeVar("T")

_APPEND = """INSERT OR REPLACE INTO log SELECT ?, ?, ? FROM runs
    WHERE number = ? AND owner = ? AND NOT cancelling"""
_WORTH_A_SYNC_SECONDS = 0.1
"""The ending of an attempt that took longer is synced, which then adds little to its time."""


class Attempt:
    """Implements `Journal`. Branches add items from any thread, and commits take turns."""

    offload: Callable[..., Awaitable[object]]
    """The host's way of sleeping while the database is locked."""
    has_approver = False
    writing_tools: Collection[str] = ()
    """The store is synced before and after each call of these, so a power loss repeats no write
    that has finished, and cannot give one in flight another key or other arguments."""
    owner: str | None = None
    run = 0
    released = False

    def __init__(self, database: Database, owners: Owners, run_id: str) -> None:
        self.run_id = run_id
        self._database = database
        self._owners = owners
        self._history = History()
        self._answers: dict[tuple[str, str], bool | None] = {}
        """By site and question, since an answer holds for no other text."""
        self._items: list[Item] = []
        self._written = 0, 0
        """Rows and items stored. An interrupt before this is updated rewrites the same row."""
        self._started = monotonic()
        self._ended = self._unwritable = False
        self._items_to_sync = self._items_synced = 0

    # Owning the run

    def create(self, db: Connection, row: records.Row) -> None:
        self.owner = self._owners.hold(self.run_id, self)
        created = log.now()
        own = {"id": self.run_id, "status": "running", "owner": self.owner}
        self.run = records.insert(db, {**row, **own, "created_at": created, "updated_at": created})

    def take(self, db: Connection, row: records.Row) -> None:
        """Become the owner of an unfinished run."""
        if self._owners.alive(row["owner"], self.run_id):
            raise RunBusy(
                f"run {self.run_id} is running now, in this or another process; "
                "it can resume when that has stopped"
            )
        self._owners.clear_away(row["owner"])
        self.owner = self._owners.hold(self.run_id, self)
        self.run = row["number"]
        self._history = History.load(db, self.run)
        self._written = self._history.commits, 0
        if self.has_approver:  # It gets the open questions, so nobody else may answer them.
            approvals.ask(db, self.run, {})
        asked = records.approvals_of(db, self.run)
        self._answers = {(each.site, each.question): each.approved for each in asked}
        db.execute(
            "UPDATE runs SET status = 'running', owner = ?, error = NULL, updated_at = ? "
            "WHERE number = ?",
            (self.owner, log.now(), self.run),
        )

    def settle(
        self,
        db: Connection,
        status: str | None,
        *,
        output: object = None,
        error: str | None = None,
        waiting: Mapping[str, str] | None = None,
    ) -> None:
        """Store what is left, and give up the run. An interrupted run has no `status`."""
        query = "SELECT queued, cancelling FROM runs WHERE number = ? AND owner = ?"
        if not (found := db.execute(query, (self.run, self.owner)).fetchone()):
            raise self._lost()
        queued, cancelling = found
        asked = waiting or (self._answers and status == "completed")
        if asked and approvals.ask(db, self.run, waiting or {}) and queued:
            status = "pending"
        if cancelling and self._unwritable:  # What it holds must not keep it from stopping.
            del self._items[self._written[1] :]
        if cancelling and (status != "completed" or self._unwritable):
            status, error = "cancelled", None
        elif status is None:
            status, error = ("pending", None) if queued else ("cancelled", error)
        rows, start = self._written
        items = self._items[:]
        history = self._history
        if items[start:]:
            position = log.span(self.run)[0] + rows
            log.append(db, position, len(history.attempts) + 1, _stored(items[start:]))
        whole = History()
        whole.attempts, whole.duration_us = history.attempts[:], history.duration_us
        whole.add_attempt([item for item in items if item[0] == "event"])
        records.settle(db, self.run, whole.metrics(status), output=output, error=error)
        self._ended = True

    def release(self, *, recorded: bool) -> None:
        """`recorded` says that the run's row is known not to name this attempt."""
        self.released = True
        self._owners.drop(self.run_id, self, recorded=recorded)

    def _lost(self) -> StoreError:
        return RunBusy(
            f"run {self.run_id} was taken over, because its owner's lock file beside "
            f"{self._database.name} was removed"
        )

    async def write(self, work: Callable[..., T], *args: Any) -> T:
        """Do work as one transaction, such as `create`, `take` or `settle`."""
        result: T = await self._retry(self._database.writer.transact, work, *args)
        if self._ended and (
            self._items_to_sync or monotonic() - self._started > _WORTH_A_SYNC_SECONDS
        ):
            await self.offload(self._database.sync)
        return result

    async def _retry(self, operation: Callable[..., T], *args: Any) -> T:
        """Try until the database is free, without blocking an event loop."""
        if supervisor := self._database.supervisor:
            return await supervisor.write(partial(self._try_supervised, operation, *args))
        try:
            return operation(*args)
        except StoreLocked:
            return await self._database.retry(self.offload, operation, *args)

    async def _try_supervised(self, operation: Callable[..., T], *args: Any) -> T:
        try:
            result = await self._database.retry(self.offload, operation, *args)
        except StoreUnusable:
            self._unwritable = True
            raise
        self._unwritable = False
        return result

    # The journal

    def record(self, event: TraceEvent, order: tuple[int, ...]) -> None:
        self._items.append(
            ("event", time_ns() // 1000, order, event.phase, event.message, event.data)
        )

    def restore(self, site: str) -> Any:
        return self._history.outputs.get(site, MISSING)

    def checkpoint(self, site: str, output: object) -> None:
        self._items.append(("output", site, output))

    def finish(self, step_outputs: Mapping[str, object]) -> None:
        self._items.append(("result", step_outputs))

    def recall(self, request: ModelRequest | ToolRequest) -> Any:
        if results := self._history.results.get(request.site):
            wanted = log.digest(request)
            for index, (digest, result) in enumerate(results):
                if digest == wanted:
                    del results[index]
                    return result if isinstance(request, ToolRequest) else log.as_turn(result)
        return MISSING

    def begin(self, request: ModelRequest | ToolRequest) -> None:
        if isinstance(request, ToolRequest):
            self._items.append(("begin", time_ns() // 1000, request.site, "tool", request.tool))
            self._sync_if_writing(request)
        else:
            self._items.append(("begin", time_ns() // 1000, request.site, "model", request.model))

    def keep(self, request: ModelRequest | ToolRequest, result: object) -> None:
        site = request.site
        self._items += ("end", time_ns() // 1000, site), ("kept", site, request, result)
        self._sync_if_writing(request)

    def _sync_if_writing(self, request: ModelRequest | ToolRequest) -> None:
        if isinstance(request, ToolRequest) and request.tool in self.writing_tools:
            with self._database.writer.turn:
                self._items_to_sync = len(self._items)

    def forget(self, site: str) -> None:
        self._items.append(("forget", site))

    def answer(self, request: ApprovalRequest) -> bool | None:
        return self._answers.get((request.site, request.question))

    async def commit(self) -> None:
        wanted = self._items_to_sync
        await self._retry(self._commit)
        if self._items_synced < wanted:
            await self.offload(self._database.sync)
            self._items_synced = wanted

    def _commit(self) -> None:
        writer = self._database.writer
        with writer.turn:
            if self.released:
                raise StoreError(f"this attempt at run {self.run_id} has ended")
            rows, start = self._written
            if items := self._items[start:]:
                writer.transact(self._append, rows, items)
                self._written = rows + 1, start + len(items)

    def _append(self, db: Connection, rows: int, items: list[Item]) -> None:
        attempt = len(self._history.attempts) + 1
        row = (self.run << 32) + rows, attempt, log.pack(_stored(items))
        if not db.execute(_APPEND, (*row, self.run, self.owner)).rowcount:
            if records.require(db, self.run_id)["owner"] != self.owner:
                raise self._lost()
            raise RunCancelled(f"run {self.run_id} was cancelled")


def _stored(items: list[Item]) -> list[Item]:
    """Items as they are written. A result is left out if its step has ended already."""
    ended = {item[1] for item in items if item[0] == "output"}
    return [
        log.kept(item[2], item[3]) if item[0] == "kept" else item
        for item in items
        if item[0] != "kept" or item[1] not in ended
    ]
