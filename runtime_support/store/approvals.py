"""The questions that a run waits on, and their answers."""

from collections.abc import Mapping
from sqlite3 import Connection

from ..core.answers import choose_site
from ..core.events import ApprovalRequested
from . import records
from .errors import WrongState
from .history import History
from .log import now, pack


def ask(db: Connection, run: int, waiting: Mapping[str, str]) -> bool:
    """Make these the run's open questions. True if one was answered while the run went on.

    A site whose question has changed loses its answer.
    """
    answered = False
    for known in records.approvals_of(db, run):
        if waiting.get(known.site) == known.question:
            answered |= known.approved is not None
        elif known.approved is None or known.site in waiting:
            db.execute("DELETE FROM approvals WHERE run = ? AND site = ?", (run, known.site))
    db.executemany(
        "INSERT OR IGNORE INTO approvals (run, site, question, asked_at) VALUES (?, ?, ?, ?)",
        [(run, site, pack(question), now()) for site, question in waiting.items()],
    )
    return answered


def answer(db: Connection, run_id: str, site: str | None, approved: bool) -> records.ApprovalRecord:
    row = records.require(db, run_id)
    run, status = row["number"], row["status"]
    asked = {each.site: each for each in records.approvals_of(db, run)}
    answered = {each.site: each.approved for each in asked.values() if each.approved is not None}
    waiting = {each.site: each.question for each in asked.values() if each.approved is None}
    if site not in answered:
        if status == "waiting" and not waiting:
            raise WrongState(f"every question of run {run_id} has its answer; resume the run")
        if status in ("completed", "cancelled") or not waiting:
            raise WrongState(f"run {run_id} is {status}, and waits for no approval")
    site = choose_site(
        run_id,
        site,
        approved,
        waiting=waiting,
        answered=answered,
        asked_before=lambda: len(_ever_asked(db, run) | {*waiting.items()}) > 1,
        error=WrongState,
    )
    if site in answered:
        return asked[site]
    query = "UPDATE approvals SET approved = ?, answered_at = ? WHERE run = ? AND site = ?"
    db.execute(query, (approved, now(), run, site))
    if row["queued"] and status == "waiting":
        records.move(db, run, "pending")
    return next(each for each in records.approvals_of(db, run) if each.site == site)


def _ever_asked(db: Connection, run: int) -> set[tuple[str, str]]:
    """Each site and question in the trace, which also has those that were put to an approver."""
    events = History.load(db, run).events
    return {(each.site, each.question) for each in events if isinstance(each, ApprovalRequested)}
