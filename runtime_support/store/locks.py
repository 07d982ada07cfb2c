"""Locks that outlast whatever else the process does with a store's files.

SQLite's locks on Unix belong to the process, which loses them all when it closes any descriptor
of the file: a tool that reads the folder is enough. Another process may then delete the live
write-ahead log, or write into it at the same moment. So each lock that matters is held again
here, on the same bytes, as an open-file-description lock. Such a lock belongs to one descriptor,
and every program that uses SQLite respects it. The bytes are those of sqlite.org/walformat.html.

Windows needs none of this, because its locks belong to a handle.
"""

from __future__ import annotations

import errno
import mmap
import os
import struct
import sys
from contextlib import suppress

Span = tuple[int, int]
"""A first byte and a length."""

# In a database file.
EXCLUSIVE = 0x4000_0000, 512
_SHARED = 0x4000_0002, 510
_GATE = 0x4000_0200, 1  # Not one of SQLite's. It is held to open or close a connection.
# In its `-shm` file.
_WRITE = 120, 1
_WRITE_AND_CHECKPOINT = 120, 2
_FIRST_READER = 123, 1  # While it is held, no checkpoint changes the database file.
_IN_USE = 128, 1
_HEADER_BYTES = 48  # They change with every commit.

_MOST_IDLE_FILES = 64

if sys.platform == "win32":
    AVAILABLE = False
    _READ_LOCK = _WRITE_LOCK = _UNLOCK = _SET_FOR_DESCRIPTOR = _SET_FOR_PROCESS = 0

    def fcntl(descriptor: int, command: int, request: bytes, /) -> bytes:
        raise OSError(errno.EINVAL, "Windows has no such locks")

else:
    from fcntl import F_RDLCK as _READ_LOCK
    from fcntl import F_SETLK as _SET_FOR_PROCESS
    from fcntl import F_UNLCK as _UNLOCK
    from fcntl import F_WRLCK as _WRITE_LOCK
    from fcntl import fcntl

    AVAILABLE = sys.platform in ("linux", "darwin")
    _SET_FOR_DESCRIPTOR = 90 if sys.platform == "darwin" else 37  # F_OFD_SETLK


def _request(kind: int, span: Span) -> bytes:
    """A `struct flock`."""
    if sys.platform == "darwin":
        return struct.pack("qqihh", *span, 0, kind, os.SEEK_SET)
    return struct.pack("hhqqi0q", kind, os.SEEK_SET, *span, 0)


_RELEASE_ALL = _request(_UNLOCK, (0, 0))
_RELEASE_WRITE = _request(_UNLOCK, _WRITE)
_RELEASE_CHECKPOINT = _request(_UNLOCK, (121, 1))
_TAKE_FOR_WRITING = _request(_WRITE_LOCK, _WRITE_AND_CHECKPOINT)
_TAKE_FOR_READING = _request(_READ_LOCK, _FIRST_READER)
_END_TRANSACTION = _request(_UNLOCK, (120, 4))


def _set(descriptor: int, request: bytes) -> None:
    """Raises `BlockingIOError` if another holds the bytes."""
    fcntl(descriptor, _SET_FOR_DESCRIPTOR, request)


def lock(descriptor: int, span: Span, *, shared: bool = False) -> bool:
    """Take a lock without waiting. False if the system or the file system has none of this kind."""
    try:
        if AVAILABLE:
            _set(descriptor, _request(_READ_LOCK if shared else _WRITE_LOCK, span))
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOTSUP):
            return False
        raise
    return AVAILABLE


class ConnectionLocks:
    """The locks of one connection. Any method but `close` may raise `BlockingIOError`."""

    def __init__(self, path: str, *, writable: bool) -> None:
        self._path = path
        self._writable = writable
        self._files: list[_File] = []
        self._database: _File | None = None
        self._index: _File | None = None

    def before_opening(self) -> None:
        if AVAILABLE:
            file = self._open(self._path)
            if lock(file.descriptor, _GATE, shared=not self._writable):
                self._database = file
        # After a crash that left a rollback journal, SQLite needs the whole file to undo it.
        self.claim_use(not os.path.exists(f"{self._path}-journal"))
        if self._database:  # Opening reads the schema. Without an index, nobody can be writing.
            with suppress(FileNotFoundError, PermissionError):
                _set(self._open(f"{self._path}-shm").descriptor, _TAKE_FOR_READING)

    def claim_use(self, claimed: bool) -> None:
        """While it is claimed, nobody who closes the store takes themselves for its last user."""
        if self._database:
            _set(self._database.descriptor, _request(_READ_LOCK if claimed else _UNLOCK, _SHARED))

    def after_opening(self, *, has_log: bool) -> None:
        """From here on, nobody who opens the store takes themselves for its first user."""
        if self._database:
            self.claim_use(True)
            while self._files[-1] is not self._database:
                self._put_aside(self._files.pop())
            if has_log:
                self._index = self._open(f"{self._path}-shm")
                lock(self._index.descriptor, _IN_USE, shared=True)
                if self._writable:
                    self._index.map_header()
            _set(self._database.descriptor, _request(_UNLOCK, _GATE))

    def before_closing(self) -> None:
        """Let SQLite remove the log if it is the last user, unless another is coming or going.

        Newer versions of SQLite look for other users at both of the locks that are given up here.
        """
        if self._database and self._writable:
            with suppress(BlockingIOError):
                lock(self._database.descriptor, _GATE)
                self.claim_use(False)
                if self._index:
                    _set(self._index.descriptor, _RELEASE_ALL)

    def close(self) -> None:
        self._database = self._index = None
        while self._files:
            self._put_aside(self._files.pop())
        for file, path in _idle.copy().items():
            unwanted = len(_idle) > _MOST_IDLE_FILES or not os.path.exists(f"{path}-shm")
            if unwanted and _take_idle(file):
                file.close()

    def _put_aside(self, file: _File) -> None:
        with suppress(OSError):
            _set(file.descriptor, _RELEASE_ALL)
        _idle[file] = self._path

    def _open(self, path: str) -> _File:
        wanted = os.stat(path)
        for file in _idle.copy():
            fits = file.writable == self._writable and os.path.samestat(file.identity, wanted)
            if fits and _take_idle(file):
                break
        else:
            file = _File(path, self._writable)
        self._files.append(file)
        return file

    def last_commit(self) -> bytes:
        return self._index.header[:] if self._index else b""

    def take_over_writing(self, last_commit: bytes) -> None:
        """Replace the write lock that SQLite has just taken with one that cannot be dropped.

        The two exclude each other, so for a moment neither is held. `last_commit`, from before
        SQLite took its lock, shows whether anybody wrote then. Checkpoints are kept out as well.
        """
        if index := self._index:
            fcntl(index.descriptor, _SET_FOR_PROCESS, _RELEASE_WRITE)
            fcntl(index.descriptor, _SET_FOR_DESCRIPTOR, _TAKE_FOR_WRITING)
            if index.header[:] != last_commit:
                raise BlockingIOError

    def allow_checkpoint(self) -> None:
        if self._index:
            _set(self._index.descriptor, _RELEASE_CHECKPOINT)

    def begin_reading(self) -> None:
        if self._index:
            _set(self._index.descriptor, _TAKE_FOR_READING)

    def end_transaction(self) -> None:
        if self._index:
            fcntl(self._index.descriptor, _SET_FOR_DESCRIPTOR, _END_TRANSACTION)


class _File:
    def __init__(self, path: str, writable: bool) -> None:
        self.descriptor = os.open(path, os.O_RDWR if writable else os.O_RDONLY)
        self.writable = writable
        self.identity = os.fstat(self.descriptor)
        self.header: mmap.mmap | bytes = b""

    def map_header(self) -> None:
        if not self.header:
            self.header = mmap.mmap(self.descriptor, _HEADER_BYTES, access=mmap.ACCESS_READ)

    def close(self) -> None:
        self.header = b""
        os.close(self.descriptor)


_idle: dict[_File, str] = {}
"""Files to use again, each with its store. They stay open while that store is in use, since
closing one would drop the locks of any connection that the application itself has to it."""


def _take_idle(file: _File) -> bool:
    """False if another thread was first."""
    return _idle.pop(file, None) is not None


def close_idle_files() -> None:
    """For a forked child, which would otherwise share these files' locks with its parent."""
    while _idle:
        _idle.popitem()[0].close()
