"""The refusals of a store. Any other `StoreError` means that the file cannot be used."""

from ..errors import StoreError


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
