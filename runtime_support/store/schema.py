"""The tables of a store, and how to tell whether a file has them."""

import os
from sqlite3 import Connection
from typing import Literal

from ..core.metrics import COST_SUMS, COUNTS, SUMMED
from ..errors import StoreError
from . import files, replies, search
from .errors import not_a_store

APPLICATION_ID = int.from_bytes(b"ThrL")
VERSION = 3
"""A store of an earlier version is read as it is, and migrated by the first write."""

TOTALS = ("runs", "timed", "duration_us", *SUMMED)
_COUNT = "INTEGER NOT NULL DEFAULT 0"
_LATER_COUNTS = ("caught_failures",)
"""The counts that version 1 has no column for."""


def _counting(row: str, sign: str) -> str:
    """The trigger that adds a run's row to the totals, or takes it away.

    Running runs are left out, since their metrics are read from their logs.
    """
    values = ["1", f"({row}.duration_us IS NOT NULL)", f"coalesce({row}.duration_us, 0)"]
    values += [f"{row}.{name}" for name in SUMMED]
    values += [f"({row}.nanodollars IS NOT NULL)", f"coalesce({row}.nanodollars, 0)"]
    values += [f"coalesce({row}.unpriced_calls, {row}.model_calls)"]
    names = (*TOTALS, *COST_SUMS)
    return f"""WHEN {row}.status != 'running' BEGIN
        INSERT INTO totals
        VALUES ({row}.program_name, {row}.status, {", ".join(sign + each for each in values)})
        ON CONFLICT (program_name, status)
        DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in names)};
    END"""


_TRIGGERS = {
    "run_added": f"AFTER INSERT ON runs {_counting('new', '+')}",
    "run_removed": f"AFTER DELETE ON runs {_counting('old', '-')}",
    "run_changing": f"AFTER UPDATE OF status ON runs {_counting('old', '-')}",
    "run_changed": f"AFTER UPDATE OF status ON runs {_counting('new', '+')}",
}


# Times are microseconds since 1970. A BLOB is JSON in UTF-8, which may hold lone surrogates.
_VERSION_1 = (
    f"""CREATE TABLE runs (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        program_name TEXT NOT NULL,
        status TEXT NOT NULL,
        owner TEXT,                             -- set only while running
        cancelling INTEGER NOT NULL DEFAULT 0,
        queued INTEGER NOT NULL DEFAULT 0,      -- whether a server's workers may take it
        module TEXT,                            -- the served workflow that it was submitted to
        dry INTEGER,                            -- null where the client makes no difference
        fingerprint TEXT,
        program_sha256 TEXT,
        ir_version TEXT,
        idempotency_key BLOB,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        {" ".join(f"{name} {_COUNT}," for name in COUNTS if name not in _LATER_COUNTS)}
        duration_us INTEGER,                    -- the metrics, as of the last attempt to end
        input_tokens INTEGER,
        output_tokens INTEGER,
        inputs BLOB NOT NULL,
        output BLOB,
        error BLOB
    )""",
    "CREATE INDEX runs_by_status ON runs (status, program_name)",
    "CREATE UNIQUE INDEX runs_by_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL",
    """CREATE TABLE log (
        position INTEGER PRIMARY KEY,           -- the run's number << 32 | the commit's
        attempt INTEGER NOT NULL,
        items BLOB NOT NULL
    )""",
    "CREATE TABLE texts (sha256 TEXT PRIMARY KEY, body BLOB NOT NULL)",
    """CREATE TABLE approvals (
        run INTEGER NOT NULL,
        site TEXT NOT NULL,
        question BLOB NOT NULL,
        asked_at INTEGER NOT NULL,
        approved INTEGER,
        answered_at INTEGER,
        UNIQUE (run, site)
    )""",
    f"""CREATE TABLE totals (
        program_name TEXT NOT NULL,
        status TEXT NOT NULL,
        {" ".join(f"{name} INTEGER NOT NULL," for name in TOTALS)}
        PRIMARY KEY (program_name, status)
    ) WITHOUT ROWID""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)


def identify(db: Connection, name: str) -> Literal["current", "empty", "legacy"]:
    """What kind of store a file is. A legacy store is one of threadlang 0.14."""
    application, version, names = db.execute(
        "SELECT *, (SELECT group_concat(name) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application == APPLICATION_ID:
        if version > VERSION:
            raise StoreError(
                f"the store {name} was written by a newer threadlang (schema {version}, and this "
                f"one knows {VERSION}); upgrade threadlang to open it"
            )
        return "current"
    if application == version == 0:
        if names is None:
            return "empty"
        if {"runs", "events", "step_outputs"} <= set(names.split(",")):
            return "legacy"
    raise not_a_store(name)


def create_tables(db: Connection) -> None:
    """A new store begins as version 1, so that it ends up just like one that was migrated."""
    for statement in _VERSION_1:
        db.execute(statement)
    migrate(db)


def migrate(db: Connection) -> None:
    """Bring a store of an earlier version to this one, which earlier code then refuses."""
    query = "SELECT * FROM pragma_application_id, pragma_user_version"
    application, version = db.execute(query).fetchone()
    if application == APPLICATION_ID and version < VERSION:
        for change in (_to_version_2, _to_version_3)[version - 1 :]:
            change(db)
        db.execute(f"PRAGMA user_version = {VERSION}")


def _to_version_2(db: Connection) -> None:
    db.execute("ALTER TABLE runs ADD COLUMN identity TEXT")  # Null for a run of version 1.
    db.execute("CREATE TABLE store (id TEXT NOT NULL)")
    db.execute("INSERT INTO store VALUES (?)", [os.urandom(16).hex()])
    db.execute("""CREATE TABLE batch_rows (
        run_id TEXT NOT NULL UNIQUE,            -- of a run that may not have started
        program_name TEXT NOT NULL,
        source BLOB NOT NULL,
        details BLOB NOT NULL
    )""")
    for statement in *files.TABLES, *search.TABLES, replies.TABLE:
        db.execute(statement)
    for name in _LATER_COUNTS:
        db.execute(f"ALTER TABLE runs ADD COLUMN {name} {_COUNT}")
    for name in ("details", "answer"):  # Version 1 had only `approved`, for a yes or a no.
        db.execute(f"ALTER TABLE approvals ADD COLUMN {name} BLOB")
    # Version 1 knew no prices, so `unpriced_calls` is null in its runs, and stands for all.
    for column in ("nanodollars INTEGER", "unpriced_calls INTEGER", "usage BLOB"):
        db.execute(f"ALTER TABLE runs ADD COLUMN {column}")
    for name in COST_SUMS:
        db.execute(f"ALTER TABLE totals ADD COLUMN {name} INTEGER NOT NULL DEFAULT 0")
    db.execute("UPDATE totals SET unpriced_calls = model_calls")


def _to_version_3(db: Connection) -> None:
    """Its log also has shorter checkpoints, which earlier code would overlook."""
    db.execute("DELETE FROM totals WHERE status = 'running'")
    for name, action in _TRIGGERS.items():
        db.execute(f"DROP TRIGGER IF EXISTS {name}")
        db.execute(f"CREATE TRIGGER {name} {action}")
