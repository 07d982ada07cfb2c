"""The refusals and failures of a store."""

import sqlite3

from ..errors import StoreError

READ_ONLY = "it is read-only, or its directory is"


class RunNotFound(StoreError):
    """The store has no run with this id."""


class RunBusy(StoreError):
    """The run has an owner that is alive."""


class RunMismatch(StoreError):
    """The run, or the idempotency key, is bound to another workflow, input or kind of client."""


class WrongState(StoreError):
    """The run's status does not allow this, or it waits for no such approval."""


class RunCancelled(StoreError):
    """The run was cancelled through the store while it ran."""


class QueueFull(StoreError):
    """As many runs are pending as are allowed."""


class StoreLocked(StoreError):
    """Another connection holds the database's lock."""


class StoreUnusable(StoreError):
    """The file fails, and will until somebody mends it: it is full, read-only, damaged or gone."""

    reason = ""
    """What is wrong, without the store's path."""


def unusable(name: str, reason: str) -> StoreUnusable:
    error = StoreUnusable(f"cannot use the store {name}: {reason}")
    error.reason = reason
    return error


def not_a_store(name: str) -> StoreError:
    return StoreError(f"{name} is not a threadlang store; it was left as it is")


def explain(error: BaseException, name: str) -> StoreError | None:
    """What an error of SQLite or of the system means for the store."""
    code: str = getattr(error, "sqlite_errorname", "")
    if isinstance(error, BlockingIOError) or code.startswith(
        ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")
    ):
        return StoreLocked(f"the store {name} is locked by another connection; try again")
    if isinstance(error, OSError):
        return unusable(name, error.strerror or str(error))
    if not isinstance(error, sqlite3.Error):
        return None
    if code == "SQLITE_NOTADB":
        return not_a_store(name)
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return unusable(
            name,
            f"the disk is full or failing ({error}). "
            "What was stored before is intact, and runs can go on once there is room",
        )
    if code.startswith("SQLITE_READONLY"):
        return unusable(name, READ_ONLY)
    if code.startswith("SQLITE_CORRUPT"):
        return unusable(name, f"it is damaged ({error})")
    if code.startswith("SQLITE_CANTOPEN"):
        return unusable(name, str(error))
    return StoreError(f"cannot use the store {name}: {error}")
