"""Durable runs on SQLite.

| File | Holds |
|---|---|
| `store.py` | `RunStore`, the public face |
| `database.py`, `channels.py`, `locks.py` | The file, the connections to it, and their locks |
| `schema.py`, `legacy.py`, `legacy_store.py` | Its tables; converting and opening those of 0.14 |
| `owners.py` | Whether the owner of a run lives |
| `log.py`, `history.py`, `timeline.py` | What a run appends, and what is read from that |
| `records.py` | A run's row, read and written |
| `listing.py`, `search.py` | Filters, previews and totals; the index of words |
| `journal.py`, `attempt.py`, `durable.py` | One attempt at a run: its items, commits and ending |
| `queue.py`, `approvals.py` | Runs that wait for a worker, or for a person |
| `edits.py` | Whether a run can go on under an edited workflow |
| `files.py`, `batches.py`, `replies.py` | Runs' files; batches' rows; replies that evals share |
"""

from ..core.site import EMIT, Site
from . import batches
from .errors import (
    QueueFull,
    RunBusy,
    RunCancelled,
    RunMismatch,
    RunNotFound,
    StoreLocked,
    StoreUnusable,
    WrongState,
)
from .listing import Filter, RunPreview, check_filter
from .log import canonical
from .records import STATUSES, ApprovalRecord, RunRecord, Status, new_run_id
from .store import RunStore
from .timeline import Bar, Entry, Progress, Timeline

__all__ = [
    "EMIT",
    "STATUSES",
    "ApprovalRecord",
    "Bar",
    "Entry",
    "Filter",
    "Progress",
    "QueueFull",
    "RunBusy",
    "RunCancelled",
    "RunMismatch",
    "RunNotFound",
    "RunPreview",
    "RunRecord",
    "RunStore",
    "Site",
    "Status",
    "StoreLocked",
    "StoreUnusable",
    "Timeline",
    "WrongState",
    "batches",
    "canonical",
    "check_filter",
    "new_run_id",
]
