"""What a store remembers of the rows of batches. Each function works inside a transaction."""

import re
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import Any

from .log import pack, unpack
from .records import STATUSES

_DAY_MS = 24 * 3600 * 1000


def revision(db: Connection) -> int:
    """A number that grows whenever a batch adds rows."""
    number: int = db.execute("SELECT coalesce(max(rowid), 0) FROM batch_rows").fetchone()[0]
    return number


def rows(db: Connection, program: str, source: str) -> Iterator[tuple[str, str | None, Any]]:
    """The run id, the run's status if it has started, and the details of each row, oldest first."""
    query = """SELECT run_id, status, details FROM batch_rows LEFT JOIN runs ON id = run_id
        WHERE batch_rows.program_name = ? OR source = ? ORDER BY batch_rows.rowid"""
    for run_id, status, details in db.execute(query, (program, pack(source))):
        yield run_id, status, unpack(details)


def unlisted_runs(db: Connection, program: str) -> Iterator[tuple[str, str, bool, str, Any]]:
    """The id, status, dryness, fingerprint and inputs of each run that a batch of 1.0 made.

    1.0 listed no rows. Its batches' ids are hashes, where other ids start with the time.
    """
    query = f"""SELECT id, status, dry, fingerprint, inputs, created_at FROM runs
        WHERE status IN {STATUSES} AND program_name = ? AND NOT queued
        AND id NOT IN (SELECT run_id FROM batch_rows) ORDER BY number"""
    for run_id, status, dry, fingerprint, inputs, created in db.execute(query, [program]):
        is_hex = re.fullmatch(r"[0-9a-f]{32}(-\d+)?", run_id)
        if is_hex and abs(int(run_id[:12], 16) - created // 1000) > _DAY_MS:
            yield run_id, status, bool(dry), fingerprint, unpack(inputs)


def save(db: Connection, program: str, source: str, rows: Iterable[tuple[str, object]]) -> None:
    """List rows by their run ids. One that is listed already keeps its place."""
    query = """INSERT INTO batch_rows (run_id, program_name, source, details) VALUES (?, ?, ?, ?)
        ON CONFLICT (run_id) DO UPDATE SET details = excluded.details"""
    db.executemany(query, ((run_id, program, pack(source), pack(each)) for run_id, each in rows))
