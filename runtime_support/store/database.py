"""The SQLite file: opening it, taking turns at it, and saying what went wrong.

SQLite never waits for a lock here. An operation either happens at once or raises `StoreLocked`
having changed nothing, and the caller sleeps between tries in the way that suits it. So a
cancelled task never leaves a write behind on some other thread.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from ..errors import StoreError
from ..hosts import BlockingHost, drive
from .errors import StoreLocked

if TYPE_CHECKING:
    from sqlite3 import Connection

T = TypeVar("T")
P = ParamSpec("P")

_HEADER_BYTES = 100

_channels: weakref.WeakSet[Channel] = weakref.WeakSet()
_opening = threading.RLock()
_patience: ContextVar[float] = ContextVar("patience")


def connect(path: str, mode: str = "rw") -> Connection:
    """Connect to a file that exists."""
    import sqlite3

    uri = f"{Path(path).as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)


def create_private(path: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def is_locked(error: BaseException) -> bool:
    name: str = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL"))


def not_a_store(name: str) -> StoreError:
    return StoreError(f"{name} is not a threadlang store; it was left as it is")


def explain(error: BaseException, name: str) -> StoreError | None:
    """What an error of SQLite or of the system means for the store."""
    import sqlite3

    if isinstance(error, OSError):
        return StoreError(f"cannot use the store {name}: {error.strerror or error}")
    if not isinstance(error, sqlite3.Error):
        return None
    if is_locked(error):
        return StoreLocked(f"the store {name} is locked by another connection; try again")
    code: str = getattr(error, "sqlite_errorname", "")
    if code == "SQLITE_NOTADB":
        return not_a_store(name)
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StoreError(
            f"cannot write the store {name}: the disk is full or failing ({error}). "
            "What was stored before is intact, and runs can resume once there is room"
        )
    if code.startswith("SQLITE_READONLY"):
        return StoreError(f"the store {name}, or its directory, is read-only")
    if code.startswith("SQLITE_CORRUPT"):
        return StoreError(f"the store {name} is damaged: {error}")
    return StoreError(f"cannot use the store {name}: {error}")


class Channel:
    """One connection, which threads use in turn."""

    def __init__(self, path: str, name: str, begin: str) -> None:
        self._path = path
        self._name = name
        self._begin = begin
        self._connection: Connection | None = None
        self._closed = False
        self.turn = threading.RLock()
        with _opening:
            _channels.add(self)

    def run(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do work whose statements each stand alone."""
        with self.turn:
            try:
                return work(self._connection or self._connect(), *args, **kwargs)
            except BaseException as error:
                if self._connection and self._connection.in_transaction:
                    self._connection.rollback()
                if problem := explain(error, self._name):
                    raise problem from error
                raise

    def transact(self, work: Callable[..., T], *args: Any) -> T:
        """Do work as one transaction."""
        return self.run(self._transaction, work, args)

    def _transaction(self, db: Connection, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        db.execute(self._begin)
        result = work(db, *args)
        db.execute("COMMIT")
        return result

    def _connect(self) -> Connection:
        if self._closed:
            raise StoreError(f"the store {self._name} is closed")
        db = connect(self._path)
        try:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA temp_store = MEMORY")
            db.execute("PRAGMA wal_autocheckpoint = 4000")  # 8 MB, as pages here are small.
        except BaseException:
            db.close()
            raise
        self._connection = db
        return db

    def disconnect(self) -> None:
        with self.turn:
            db, self._connection = self._connection, None
            if db:
                db.close()

    def close(self) -> None:
        self._closed = True
        self.disconnect()


class Database:
    """A writer, and a reader that does not hold it up."""

    def __init__(self, name: str, *, create: bool, timeout: float) -> None:
        self.name = name
        self.timeout = timeout
        try:
            self.path = os.path.realpath(name)
            self._identity = self._find(create)
        except OSError as error:
            raise StoreError(f"cannot open the store {name}: {error.strerror}") from error
        self.writer = Channel(self.path, name, "BEGIN IMMEDIATE")
        self.reader = Channel(self.path, name, "BEGIN")

    def _find(self, create: bool) -> os.stat_result:
        name, path = self.name, self.path
        # Closing any descriptor of a file drops the process's locks on it, so no other thread
        # may connect while this one has the new file open.
        with _opening:
            if not os.path.exists(path):
                if not create:
                    raise StoreError(f"there is no store at {name}")
                try:
                    create_private(path)
                except FileExistsError:
                    pass
                except FileNotFoundError:
                    raise StoreError(f"the directory of the store {name} does not exist") from None
        found = os.stat(path)
        if not os.path.isfile(path) or 0 < found.st_size < _HEADER_BYTES:
            raise not_a_store(name)
        if found.st_nlink > 1:
            raise StoreError(
                f"the store {name} has hard links, and SQLite would keep a separate log and "
                "locks for each name; remove the other links, or use a symbolic link"
            )
        if not os.access(path, os.R_OK | os.W_OK):
            raise StoreError(f"the store {name} is read-only, or belongs to another user")
        return found

    @contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """Within the block, this thread or task waits so long for a lock, and not `timeout`."""
        token = _patience.set(seconds)
        try:
            yield
        finally:
            _patience.reset(token)

    async def retry(
        self, offload: Callable[..., Awaitable[object]], operation: Callable[..., T], *args: Any
    ) -> T:
        """Try until the database is free or the timeout has passed. `offload` does the sleeping."""
        deadline, pause = time.monotonic() + _patience.get(self.timeout), 0.0002
        while True:
            try:
                return operation(*args)
            except StoreLocked:
                if time.monotonic() >= deadline:
                    raise
            await offload(time.sleep, pause)
            pause = min(pause * 1.5, 0.01)

    def patiently(self, operation: Callable[..., T], *args: Any) -> T:
        return drive(self.retry(BlockingHost().offload, operation, *args))

    def read(self, work: Callable[..., T], *args: Any) -> T:
        return self.patiently(lambda: self.reader.transact(work, *args))

    def write(self, work: Callable[..., T], *args: Any) -> T:
        return self.patiently(lambda: self.writer.transact(work, *args))

    def sync(self) -> None:
        """Make every commit so far survive a power loss.

        A commit is in the write-ahead log, or else in a checkpoint, which SQLite syncs itself.
        Syncing the log from here holds no lock, so runs go on committing meanwhile.
        """
        try:
            with open(f"{self.path}-wal", "r+b", buffering=0) as log:
                os.fsync(log.fileno())
        except FileNotFoundError:
            pass
        except OSError as error:
            raise StoreError(f"cannot sync the store {self.name}: {error.strerror}") from error

    def check_in_place(self) -> None:
        if not (os.path.exists(self.path) and os.path.samestat(os.stat(self.path), self._identity)):
            raise StoreError(f"the store {self.name} was deleted or replaced while it was open")

    def close(self) -> None:
        self.reader.close()
        self.writer.close()


_held_for_fork: list[Channel] = []


def _before_fork() -> None:
    """A connection that crosses a fork can corrupt its file, so each side opens its own."""
    _opening.acquire()
    for channel in list(_channels):
        channel.turn.acquire()
        _held_for_fork.append(channel)
        channel.disconnect()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().turn.release()
    _opening.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
