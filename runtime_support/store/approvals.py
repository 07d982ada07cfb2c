"""The questions that a run waits on, and their answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from . import records
from .errors import WrongState
from .log import now, pack

if TYPE_CHECKING:
    from sqlite3 import Connection

_SITES_NAMED = 20


def ask(db: Connection, run: int, waiting: Mapping[str, str]) -> bool:
    """Make these the run's open questions. True if one was answered while the run went on."""
    answered = False
    for known in records.approvals_of(db, run):
        if known.site in waiting:
            answered |= known.approved is not None
        elif known.approved is None:
            db.execute("DELETE FROM approvals WHERE run = ? AND site = ?", (run, known.site))
    db.executemany(
        "INSERT OR IGNORE INTO approvals (run, site, question, asked_at) VALUES (?, ?, ?, ?)",
        [(run, site, pack(question), now()) for site, question in waiting.items()],
    )
    return answered


def answer(db: Connection, run_id: str, site: str | None, approved: bool) -> records.ApprovalRecord:
    row = records.require(db, run_id)
    run = row["number"]
    asked = {each.site: each for each in records.approvals_of(db, run)}
    if (known := asked.get(site or "")) and known.approved is not None:
        if known.approved == approved:
            return known
        verdict = "approved" if known.approved else "rejected"
        raise WrongState(f"{site} of run {run_id} was {verdict} at {known.answered_at}")
    sites = [name for name, each in asked.items() if each.approved is None]
    if row["status"] == "waiting" and not sites:
        raise WrongState(f"every question of run {run_id} has its answer; resume the run")
    if row["status"] in ("completed", "cancelled") or not sites:
        raise WrongState(f"run {run_id} is {row['status']}, and waits for no approval")
    listed = ", ".join(sites[:_SITES_NAMED]) + (", ..." if len(sites) > _SITES_NAMED else "")
    if site is None:
        if len(sites) > 1:
            raise WrongState(f"run {run_id} waits at {len(sites)} sites; name one of: {listed}")
        site = sites[0]
    elif site not in sites:
        raise WrongState(f"run {run_id} does not wait at {site!r}, but at: {listed}")
    query = "UPDATE approvals SET approved = ?, answered_at = ? WHERE run = ? AND site = ?"
    db.execute(query, (approved, now(), run, site))
    if row["queued"] and row["status"] == "waiting":
        records.move(db, run, "pending")
    return next(each for each in records.approvals_of(db, run) if each.site == site)
