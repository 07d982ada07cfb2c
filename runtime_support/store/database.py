"""A store's SQLite file: opening it, waiting for its lock, syncing it, and its health."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..contracts.files import File, linker
from ..core.calling import drive
from ..errors import StoreError
from . import files, records, schema, search
from .channels import Reader, StoreFile, Writer
from .errors import READ_ONLY, StoreLocked, not_a_store, unusable
from .log import now

if TYPE_CHECKING:
    from .legacy_store import LegacyStore

T = TypeVar("T")
Offload = Callable[..., Awaitable[object]]

_READERS = 4
_LITTLE_ROOM = 1_000_000
_TRIAL_BYTES = 64_000

_timeout: ContextVar[float] = ContextVar("timeout")


class Supervisor(Protocol):
    """Decides what the runs of a store do when it fails. Without one, they stop."""

    async def write(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Make a run's write, by calling `attempt` as often as that takes."""


class Database:
    """A writer, and readers that do not hold it up. Opening changes only an empty file."""

    def __init__(self, name: str, *, create: bool, timeout: float) -> None:
        self.name = name
        self.timeout = timeout
        self.supervisor: Supervisor | None = None
        self._legacy: LegacyStore | None = None
        try:
            self._file = StoreFile(name, create=create)
        except OSError as error:
            raise StoreError(f"cannot open the store {name}: {error.strerror}") from error
        self.path = self._file.path
        self.writer = Writer(self._file)
        self._reader = Reader(self._file)
        self._readers = [self._reader, *(Reader(self._file) for _ in range(_READERS - 1))]
        """The later ones connect only when a long read keeps the earlier ones busy."""
        self.indexer = search.Indexer(self.read, self._write_unless_locked)
        self._synced = 0
        """How many of the writer's commits are known to be on the disk."""
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, create: bool) -> None:
        kind = self.read(schema.identify, self.name)
        if kind == "legacy":
            from .legacy_store import LegacyStore

            self._legacy = LegacyStore(self._file, self._reader, self.writer)
        elif kind == "empty":
            if not create:
                raise not_a_store(self.name)
            if os.stat(self.path).st_mode & 0o077:
                self._reader.transact(lambda _: os.chmod(self.path, 0o600))
            self.write(self._create_tables)

    def _create_tables(self, db: Connection) -> None:
        if schema.identify(db, self.name) == "empty":  # Another process may have been first.
            schema.create_tables(db)

    def read(self, work: Callable[..., T], *args: Any) -> T:
        if original := self._legacy:
            return self._block(lambda: original.transact(work, *args))
        return self._block(lambda: self._read_on_any(work, args))

    def _read_on_any(self, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        for reader in self._readers:
            if reader.turn.acquire(blocking=False):
                try:
                    return reader.transact(work, *args)
                finally:
                    reader.turn.release()
        if _timeout.get(None) == 0:  # An event loop is asking, and must not wait.
            raise StoreLocked(f"the store {self.name} is busy with other reads")
        return self._reader.transact(work, *args)

    def write(self, work: Callable[..., T], *args: Any) -> T:
        return self._block(lambda: self.writer.transact(work, *args))

    def _write_unless_locked(self, work: Callable[..., T], *args: Any) -> T:
        """For work that can be left for later, and must not hold up `close`."""
        with self.timeout_of(min(self.timeout, 1)):
            return self.write(work, *args)

    def add_run(self, db: Connection, row: records.Row) -> tuple[int, str]:
        """Store a new run. Give its number, and the identity that its idempotency keys come from.

        The same run gets the same identity in this store, even after it was pruned or a backup was
        restored, and another in any other store, even in a copy of this one.
        """
        cache = self.writer.cache
        if "scope" not in cache:
            (store,) = db.execute("SELECT id FROM store").fetchone()
            cache["scope"] = store.encode() + os.fsencode(self.path)
        parts = cache["scope"], f"{row['fingerprint']}:{row['id']}".encode(), row["inputs"]
        identity, created = hashlib.sha256(b"\0".join(parts)).hexdigest()[:32], now()
        added = {"identity": identity, "created_at": created, "updated_at": created}
        number = records.insert(db, row | added)
        if number % search.RUNS_A_BATCH == 0:
            self.indexer.wake()
        return number, identity

    def linker(self, known: Iterable[File] = ()) -> Callable[[Any], Any]:
        """A function that gives stored JSON its files back. Those `known` are not read again."""
        return linker(lambda sha256: self.read(files.read, sha256), files=known)

    def open_for_writing(self) -> None:
        """Refuse a read-only store, or upgrade one of 0.14, ahead of the first write."""
        self._block(self.writer.open)

    # Waiting for the lock

    @contextmanager
    def timeout_of(self, seconds: float) -> Iterator[None]:
        """Within the block, this thread or task waits so long for a lock, and not `timeout`."""
        token = _timeout.set(seconds)
        try:
            yield
        finally:
            _timeout.reset(token)

    async def when_free(self, offload: Offload, operation: Callable[..., T], *args: Any) -> T:
        """Try until the database is free or the timeout has passed. `offload` does the sleeping."""
        deadline, pause = None, 0.0002
        while True:
            try:
                return operation(*args)
            except StoreLocked:
                deadline = deadline or time.monotonic() + _timeout.get(self.timeout)
                if time.monotonic() >= deadline:
                    raise
            await offload(time.sleep, pause)
            pause = min(pause * 1.5, 0.01)

    def _block(self, operation: Callable[[], T]) -> T:
        return drive(self.when_free(_on_this_thread, operation))

    # The disk

    def sync(self) -> None:
        """Make every commit so far survive a power loss.

        A commit is in the write-ahead log, or else in a checkpoint, which SQLite syncs itself.
        Syncing the log from here holds no lock, so runs go on committing meanwhile.
        """
        commits = self.writer.commits
        if commits == self._synced:
            return
        try:
            with open(self._file.log_path, "r+b", buffering=0) as log:
                _flush(log.fileno())
        except FileNotFoundError:
            pass
        except OSError as error:
            raise unusable(self.name, f"it cannot be synced ({error.strerror})") from error
        self.writer.check_in_place()
        self._synced = commits

    def check_health(self) -> None:
        """Raise a `StoreError` unless the file is in its place and can be written."""
        import shutil  # Slow to import, and only a server needs it.

        self.writer.check_in_place()
        if not self._file.writable:
            raise unusable(self.name, READ_ONLY)
        self.write(schema.identify, self.name)
        if self.writer.failed or shutil.disk_usage(self.path).free < _LITTLE_ROOM:
            # Only a real write shows whether there is room.
            trial = f"INSERT OR REPLACE INTO texts VALUES ('', randomblob({_TRIAL_BYTES}))"
            self.write(lambda db: db.execute(trial))
            self.write(lambda db: db.execute("DELETE FROM texts WHERE sha256 = ''"))
            self.writer.failed = False

    def close(self) -> None:
        self.indexer.close()
        if self._legacy:
            self._legacy.close()
        for reader in self._readers:
            reader.close()
        self.writer.close()
        with suppress(StoreError):
            self.sync()  # There is nothing to do unless others keep the log in use.


async def _on_this_thread(function: Callable[..., T], *args: Any) -> T:
    return function(*args)


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its fsync stops at the drive's cache.
        import fcntl

        with suppress(OSError):  # Some file systems have nothing stronger than fsync.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
