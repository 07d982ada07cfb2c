"""Whether the owner of a run lives.

A store that takes a run first locks an empty file beside the database, and writes that file's
token in the run's row. The system drops the lock when the process ends, however it ends, and a
forked child gives up its share at once. So there is no heartbeat to wait out and no process id to
mistake. The lock is the one that keeps SQLite from reading a file, so trying to read tests it on
every platform, and between two stores in one process.
"""

from __future__ import annotations

import glob
import os
import sqlite3
import threading
import time
import weakref
from contextlib import ExitStack, closing, suppress

from . import locks
from .channels import connect, create_private

_TOKEN_DIGITS = 16
_SWEEP_AFTER_SECONDS = 60
"""A younger file may be one that its owner has made and not yet locked."""

_everyone: weakref.WeakSet[Owners] = weakref.WeakSet()


class Lease:
    """One locked file, and who in this process holds which run under it."""

    def __init__(self, prefix: str) -> None:
        self.token = os.urandom(_TOKEN_DIGITS // 2).hex()
        self.holders: dict[str, object] = {}
        path = prefix + self.token
        held = ExitStack()
        self.end = weakref.finalize(self, _unlock, held, path, os.getpid())
        descriptor = create_private(path)
        held.callback(os.close, descriptor)
        if not locks.lock(descriptor, locks.EXCLUSIVE):
            db = held.enter_context(closing(connect(path)))
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("BEGIN EXCLUSIVE")


def _unlock(held: ExitStack, path: str, process: int) -> None:
    held.close()
    if process == os.getpid():
        with suppress(OSError):
            os.unlink(path)


class Owners:
    def __init__(self, store_path: str) -> None:
        self._prefix = f"{store_path}-owner-"
        self._leases: dict[str, Lease] = {}
        self._current: Lease | None = None
        self._guard = threading.RLock()
        _everyone.add(self)

    def hold(self, run_id: str, holder: object) -> str:
        """Count `holder` as alive for this run, and give the token to store."""
        with self._guard:
            if self._current is None:
                self._sweep()
                lease = Lease(self._prefix)
                self._current = self._leases[lease.token] = lease
            self._current.holders[run_id] = holder
            return self._current.token

    def drop(self, run_id: str, holder: object, *, recorded: bool) -> None:
        """Let go of a run. If its row may still name us, give up that name as soon as we can."""
        with self._guard:
            for lease in [*self._leases.values()]:
                if lease.holders.get(run_id) is holder:
                    del lease.holders[run_id]
                    if not recorded and lease is self._current:
                        self._current = None
                    if lease is not self._current and not lease.holders:
                        self._leases.pop(lease.token).end()

    def alive(self, token: str | None, run_id: str) -> bool:
        if token is None:
            return False
        if lease := self._leases.get(token):
            return run_id in lease.holders
        return _is_held(self._prefix + token)

    def is_ours(self, token: str) -> bool:
        return token in self._leases

    def clear_away(self, token: str | None) -> None:
        """Remove the file of an owner that was found dead."""
        if token and not self.is_ours(token):
            with suppress(OSError):
                os.unlink(self._prefix + token)

    def _sweep(self) -> None:
        for path in glob.glob(glob.escape(self._prefix) + "[0-9a-f]" * _TOKEN_DIGITS):
            with suppress(OSError):
                if time.time() - os.path.getmtime(path) > _SWEEP_AFTER_SECONDS:
                    if _is_held(path):
                        continue
                    os.unlink(path)

    def close(self) -> None:
        with self._guard:
            self._current = None
            while self._leases:
                self._leases.popitem()[1].end()

    def after_fork(self) -> None:
        self._guard = threading.RLock()
        self.close()


def _is_held(path: str) -> bool:
    """Only a read is tried, so that two who ask at once do not take each other for the owner."""
    try:
        with closing(connect(path, "ro")) as db:
            db.execute("PRAGMA schema_version")
    except sqlite3.Error:
        return os.path.exists(path)
    return False


def _in_child() -> None:
    for owners in list(_everyone):
        owners.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
