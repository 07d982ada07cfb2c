"""Connections to a store's file: one that reads, and one that writes.

SQLite never waits for a lock here. An operation either happens at once or raises `StoreLocked`
having changed nothing, and the caller sleeps between tries in the way that suits it. So a
cancelled task never leaves a write behind on some other thread.
"""

from __future__ import annotations

import atexit
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from sqlite3 import Connection
from time import monotonic
from typing import Any, NoReturn, TypeVar

from ..errors import StoreError
from . import schema
from .errors import READ_ONLY, StoreUnusable, explain, not_a_store, unusable
from .locks import ConnectionLocks, close_idle_files

T = TypeVar("T")

_HEADER_BYTES = 100
_LOG_BYTES = 8_000_000
"""A longer write-ahead log is copied into the database file, and begun again."""
_UPKEEP_SECONDS = 0.01

_channels: weakref.WeakSet[Channel] = weakref.WeakSet()
_registry = threading.RLock()


def connect(path: str, mode: str = "rw") -> Connection:
    """Connect to a file that exists."""
    uri = f"{Path(path).as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)


def create_private(path: str) -> int:
    return os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)


def _configure(db: Connection) -> None:
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA fullfsync = ON")  # On macOS, no other sync reaches the disk.
    db.execute("PRAGMA temp_store = MEMORY")


def _has_log(db: Connection) -> bool:
    db.execute("PRAGMA schema_version").fetchall()  # Reading opens the log.
    return db.execute("PRAGMA journal_mode").fetchall() == [("wal",)]


class StoreFile:
    """The file that a store was opened on. `name` is what the user called it."""

    def __init__(self, name: str, *, create: bool) -> None:
        self.name = name
        self.path = path = os.path.realpath(name)
        self.log_path = f"{path}-wal"
        with _registry:  # No other thread may connect before the new file is closed again.
            if not os.path.exists(path):
                if not create:
                    raise StoreError(f"there is no store at {name}")
                try:
                    os.close(create_private(path))
                except FileExistsError:
                    pass
                except FileNotFoundError:
                    raise StoreError(f"the directory of the store {name} does not exist") from None
        self._identity = found = os.stat(path)
        if not os.path.isfile(path) or 0 < found.st_size < _HEADER_BYTES:
            raise not_a_store(name)
        if found.st_nlink > 1:
            raise StoreError(
                f"the store {name} has hard links, and SQLite would keep a separate log and "
                "locks for each name; remove the other links, or use a symbolic link"
            )
        if not os.access(path, os.R_OK):
            raise StoreError(f"the store {name} cannot be read: it belongs to another user")

    @property
    def writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(os.path.dirname(self.path), os.W_OK)

    def log_size(self) -> int:
        try:
            return os.stat(self.log_path).st_size
        except FileNotFoundError:
            return 0

    def check_in_place(self, log: os.stat_result | None = None) -> None:
        for path, identity in (self.path, self._identity), (self.log_path, log):
            with suppress(FileNotFoundError, NotADirectoryError):
                if identity is None or os.path.samestat(os.stat(path), identity):
                    continue
            raise unusable(self.name, "it was deleted or replaced while it was open")


class Channel:
    """One connection, which is opened when it is needed and which threads use in turn."""

    _locks: ConnectionLocks

    def __init__(self, file: StoreFile) -> None:
        self._file = file
        self._connection: Connection | None = None
        self._closed = False
        self.turn = threading.RLock()
        with _registry:
            _channels.add(self)

    def _connect(self, mode: str, prepare: Callable[[Connection], object]) -> Connection:
        if self._closed:
            raise StoreError(f"the store {self._file.name} is closed")
        self._file.check_in_place()
        self._locks = ConnectionLocks(self._file.path, writable=self._file.writable)
        try:
            self._locks.before_opening()
            db = self._connection = connect(self._file.path, mode)
            _configure(db)
            prepare(db)
            self._locks.after_opening(has_log=_has_log(db))
        except BaseException:
            self.disconnect()
            self._locks.close()
            raise
        return db

    def _fail(self, error: BaseException) -> NoReturn:
        if problem := explain(error, self._file.name):
            raise problem from error
        raise error

    def disconnect(self) -> None:
        with self.turn:
            db, self._connection = self._connection, None
            if db:
                with closing(self._locks), closing(db):
                    self._locks.before_closing()

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def __del__(self) -> None:
        self.disconnect()


class Reader(Channel):
    """Changes nothing in the store, and does not hold up its writers."""

    def transact(self, work: Callable[..., T], *args: Any) -> T:
        with self.turn:
            try:
                db = self._connection or self._open()
                try:
                    self._locks.begin_reading()
                    db.execute("BEGIN")
                    return work(db, *args)
                finally:
                    db.rollback()
                    self._locks.end_transaction()
                    if self._single_use:
                        self.disconnect()
            except Exception as error:
                self._fail(error)

    def _open(self) -> Connection:
        # The last `rw` connection to close copies the log into the file. An `ro` one does not,
        # but leaves behind any empty log that it made. An immutable one makes none.
        mode = "rw" if self._file.writable else "ro&immutable=1"
        if self._file.log_size():
            mode = "ro"
        db = self._connect(mode, lambda db: db.execute("PRAGMA query_only = ON"))
        # Without a log, a connection that stayed open would keep writers out, or miss their work.
        self._single_use = not _has_log(db)
        return db


class Writer(Channel):
    """Every write to a store is a transaction of this channel."""

    before_opening: Callable[[], None] | None = None

    def __init__(self, file: StoreFile) -> None:
        super().__init__(file)
        self.commits = 0
        self.failed = False
        """Whether the file has refused a write. Whoever finds it working again clears this."""
        self.cache: dict[object, Any] = {}
        """What callers know to be stored. It is emptied when a transaction fails."""
        self._log: os.stat_result | None = None
        self._upkeep_due = 0.0
        self._needs_room = self._migrated = False

    def open(self) -> None:
        """Connect now, and not at the first write."""
        with self.turn:
            try:
                self._connection = self._connection or self._open()
            except Exception as error:
                self._fail(error)

    def transact(self, work: Callable[..., T], *args: Any) -> T:
        """Do work as one transaction."""
        with self.turn:
            try:
                db = self._connection or self._open()
                if monotonic() > self._upkeep_due:
                    self._upkeep(db)
                if not self._migrated:
                    self._transaction(db, schema.migrate, ())
                    self._migrated = True
                result = self._transaction(db, work, args)
                self.commits += 1
                return result
            except BaseException as error:
                self.cache.clear()
                if isinstance(explain(error, self._file.name) or error, StoreUnusable):
                    self.failed = self._needs_room = True
                self._fail(error)

    def _transaction(self, db: Connection, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        locks, execute, locked = self._locks, self._execute, db.in_transaction
        try:
            last_commit = locks.last_commit()
            try:
                execute("BEGIN IMMEDIATE")
            except sqlite3.DatabaseError as error:
                if locks.last_commit() != last_commit:  # It read the file as another changed it.
                    raise BlockingIOError from error
                raise
            locks.take_over_writing(last_commit)
            locked = True
            result = work(db, *args)
            execute("COMMIT")
            return result
        except BaseException:
            # A rollback edits the log's index, which needs the lock. An empty commit does not.
            if db.in_transaction:
                execute("ROLLBACK" if locked else "COMMIT")
            raise
        finally:
            locks.end_transaction()

    def _open(self) -> Connection:
        self._file.check_in_place()
        if not self._file.writable:
            raise unusable(self._file.name, READ_ONLY)
        if self.before_opening:
            self.before_opening()
        db = self._connection or self._connect("rw", self._prepare)
        self._execute = db.cursor().execute
        self._log = os.stat(self._file.log_path)
        return db

    def _prepare(self, db: Connection) -> None:
        if not _has_log(db):
            self._locks.claim_use(False)
            db.execute("PRAGMA page_size = 2048")  # Commits are small, and each writes whole pages.
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            self._locks.claim_use(True)
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")

    def check_in_place(self) -> None:
        with self.turn:
            self._file.check_in_place(self._log if self._connection else None)

    def _upkeep(self, db: Connection) -> None:
        self.check_in_place()
        if self._needs_room or self._file.log_size() > _LOG_BYTES:
            self._needs_room = False  # After a checkpoint, the log's space is used again.
            with suppress(sqlite3.OperationalError, BlockingIOError):
                self._transaction(db, self._checkpoint, ())
        self._upkeep_due = monotonic() + _UPKEEP_SECONDS

    def _checkpoint(self, _: Connection) -> None:
        """Copy the log into the file, on a second connection, while this one keeps writers out.

        SQLite's own checkpoints run alongside writes, which before 3.51.3 can corrupt the file.
        """
        self._locks.allow_checkpoint()
        with closing(connect(self._file.path)) as other:
            _configure(other)
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


_paused: list[Channel] = []


def _pause_all() -> None:
    """A connection that crosses a fork can corrupt its file, so each side opens its own."""
    _registry.acquire()
    # A writer may read while it has its turn, so writers come first.
    for channel in sorted(_channels, key=lambda each: isinstance(each, Reader)):
        channel.turn.acquire()
        _paused.append(channel)
    for channel in reversed(_paused):
        channel.disconnect()


def _resume_all() -> None:
    while _paused:
        _paused.pop().turn.release()
    _registry.release()


@atexit.register
def _disconnect_all() -> None:
    """A store that was never closed still ends as one file."""
    _pause_all()
    _resume_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all)
    os.register_at_fork(after_in_child=close_idle_files)
