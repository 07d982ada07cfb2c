"""`threadlang cancel`."""

import time
from typing import Annotated

from runtime_support.store import RunNotFound, WrongState

from ..terminal import note
from .commands import Option, UsageError
from .stored import RunId, open_store

_WAIT_SECONDS = 2
"""Long enough for a server to notice."""


def cancel(
    run_id: RunId,
    store: Annotated[str | None, Option(metavar="PATH", help="The run's store.")] = None,
    temporal: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The run's Temporal server.")
    ] = None,
) -> None:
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
