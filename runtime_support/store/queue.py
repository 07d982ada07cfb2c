"""The queue, which is the store's pending runs. Each function is one transaction."""

import functools
from collections.abc import Collection
from sqlite3 import Connection

from . import records, search
from .errors import QueueFull, RunBusy, RunMismatch, WrongState
from .log import canonical, span, unpack
from .owners import Owners

_PRUNED_AT_ONCE = 200


def submitted_before(db: Connection, row: records.Row) -> str | None:
    """The id of the run that has this row's idempotency key."""
    query = "SELECT * FROM runs WHERE idempotency_key = ?"
    for first in records.select(db, query, [row["idempotency_key"]]):
        if _request(first) != _request(row):
            raise RunMismatch("this idempotency key was used for another workflow or other inputs")
        return str(first["id"])
    return None


def _request(row: records.Row) -> tuple[str, str]:
    return row["fingerprint"], canonical(unpack(row["inputs"]))


def check_room(db: Connection, max_pending: int | None) -> None:
    pending = sum(count for *_, count in records.groups(db, "pending", None))
    if max_pending is not None and pending >= max_pending:
        raise QueueFull(f"the queue is full: {pending:,} runs are pending")


def next_ready(
    db: Connection, owners: Owners, dry: bool, modules: Collection[str], orphans: bool
) -> records.Row | None:
    """The oldest queued run that such a worker can do: one whose owner died, else a pending one."""
    suitable = """queued AND coalesce(dry, ?1) = ?1
        AND (module IS NULL OR module IN (SELECT value FROM json_each(?2)))"""
    worker = dry, canonical([*modules])
    if orphans:
        query = (
            f"SELECT id, owner FROM runs WHERE status = 'running' AND {suitable} ORDER BY number"
        )
        elsewhere = functools.cache(lambda token: owners.alive(token, ""))
        for run_id, token in db.execute(query, worker).fetchall():
            if not (owners.alive(token, run_id) if owners.is_ours(token) else elsewhere(token)):
                return records.find(db, run_id)
    query = f"""SELECT number, id FROM runs WHERE status = 'pending' AND program_name = ?3
        AND {suitable} ORDER BY number LIMIT 1"""
    firsts = [
        first
        for _, program, _ in records.groups(db, "pending", None)
        for first in db.execute(query, (*worker, program)).fetchall()
    ]
    return records.find(db, min(firsts)[1]) if firsts else None


def requeue(
    db: Connection, owners: Owners, run_id: str, module: str | None, max_pending: int | None
) -> None:
    row = records.require(db, run_id)
    if row["status"] == "pending":
        return
    if row["status"] == "completed":
        raise WrongState(f"run {run_id} has completed")
    if owners.alive(row["owner"], run_id):
        raise RunBusy(f"run {run_id} is running now")
    module = module or row["module"]
    texts = (records.load_text(db, row[name]) for name in ("fingerprint", "program_sha256"))
    if not (module or any(texts)):
        raise WrongState(
            f"run {run_id} was started from a compiled module, so the store does not have its "
            "definition; resume it with that module"
        )
    check_room(db, max_pending)
    db.execute("UPDATE runs SET queued = 1, module = ? WHERE number = ?", (module, row["number"]))
    records.move(db, row["number"], "pending")


def cancel(db: Connection, owners: Owners, run_id: str) -> str:
    row = records.require(db, run_id)
    if row["status"] in ("completed", "failed"):
        raise WrongState(f"run {run_id} has {row['status']}, so there is nothing to cancel")
    if owners.alive(row["owner"], run_id):
        db.execute("UPDATE runs SET cancelling = 1 WHERE number = ?", [row["number"]])
        return "running"
    if row["status"] != "cancelled":
        records.move(db, row["number"], "cancelled")
    return "cancelled"


def fail_if_abandoned(db: Connection, owners: Owners, run_id: str, error: str) -> None:
    row = records.find(db, run_id)
    if row and row["status"] == "running" and not owners.alive(row["owner"], run_id):
        records.move(db, row["number"], "failed", error)


def prune_some(db: Connection, keep: int) -> int:
    """Delete some of the oldest completed runs beyond `keep`, and the texts that only they used."""
    groups = records.groups(db, "completed", None)
    excess = min(sum(count for *_, count in groups) - keep, _PRUNED_AT_ONCE)
    if excess <= 0:
        return 0
    query = """SELECT number, program_name, fingerprint, program_sha256 FROM runs
        WHERE status = ? AND program_name = ? ORDER BY number LIMIT ?"""
    oldest = sorted(row for *group, _ in groups for row in db.execute(query, (*group, excess)))
    del oldest[excess:]
    for run, *_ in oldest:
        db.execute("DELETE FROM log WHERE position BETWEEN ? AND ?", span(run))
        db.execute("DELETE FROM approvals WHERE run = ?", [run])
        search.forget(db, run)
        db.execute("DELETE FROM runs WHERE number = ?", [run])
    db.executemany(
        f"""DELETE FROM texts WHERE sha256 = ?2 AND NOT EXISTS (
            SELECT 1 FROM runs WHERE status IN {records.STATUSES} AND program_name = ?1
            AND ?2 IN (fingerprint, program_sha256))""",
        {(program, text) for _, program, *texts in oldest for text in texts},
    )
    return len(oldest)
