"""`threadlang cancel`."""

import time

from runtime_support.store import RunNotFound, WrongState

from ..terminal import note
from .commands import UsageError
from .stored import RunId, StoreOfRun, TemporalOfRun, open_store

_WAIT_SECONDS = 2
"""Long enough for a server to notice."""


def cancel(run_id: RunId, store: StoreOfRun = None, temporal: TemporalOfRun = None) -> None:
    """Stop a run. One that is not a server's stops before its next call."""
    if temporal is not None and store is None:
        from .remote import cancel_remotely

        cancel_remotely(temporal, run_id)
        note(f"asked run {run_id} to stop")
        return
    if store is None or temporal is not None:
        raise UsageError("cancel needs one of --store and --temporal")
    with open_store(store) as stored:
        try:
            status = stored.cancel(run_id)
            deadline = time.monotonic() + _WAIT_SECONDS
            while status == "running" and time.monotonic() < deadline:
                time.sleep(0.05)
                status = stored.cancel(run_id)
        except (RunNotFound, WrongState) as error:
            raise UsageError(str(error)) from None
    stopped = status == "cancelled"
    note(f"cancelled run {run_id}" if stopped else f"run {run_id} will stop before its next call")
