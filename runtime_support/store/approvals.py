"""The questions that a run waits on, and their answers."""

from dataclasses import replace
from sqlite3 import Connection
from typing import Any

from ..core.answers import choose_site, fitted_answer, require_same
from ..core.calls import Question
from ..core.events import ApprovalRequested
from ..errors import Suspended
from . import records
from .errors import WrongState
from .history import History
from .log import canonical, iso, now, pack


def identity(asked: Question | ApprovalRequested | records.ApprovalRecord) -> str:
    """What an answer belongs to. It holds for no other text, type, default or arguments."""
    return canonical([asked.site, asked.question, asked.details])


def ask(db: Connection, run: int, waits: Suspended | None) -> bool:
    """Make these the run's open questions. True if one was answered while the run went on.

    A site whose question has changed loses its answer.
    """
    waiting, details = (waits.waiting, waits.details) if waits else ({}, {})
    db.execute(
        """DELETE FROM approvals WHERE run = ? AND answered_at IS NULL
        AND site NOT IN (SELECT value FROM json_each(?))""",
        (run, canonical([*waiting])),
    )
    answered = False
    for site, text in waiting.items():
        known = records.approval_at(db, run, site)
        if known and identity(known) == canonical([site, text, details[site]]):
            answered |= bool(known.answered_at)
        else:
            db.execute(
                """INSERT OR REPLACE INTO approvals (run, site, question, details, asked_at)
                VALUES (?, ?, ?, ?, ?)""",
                (run, site, pack(text), pack(details[site]), now()),
            )
    return answered


def answers(db: Connection, run: int, history: History) -> dict[str, Any]:
    """By the identity of its question, each answer that is not that of a finished step."""
    refused = {
        identity(each): False for each in history.refused if each.site not in history.outputs
    }
    sites = [site for site in _answered_sites(db, run) if site not in history.outputs]
    found = (records.approval_at(db, run, site) for site in sites)
    return refused | {identity(each): each.value for each in found if each}


def _answered_sites(db: Connection, run: int) -> set[str]:
    query = "SELECT site FROM approvals WHERE run = ? AND answered_at IS NOT NULL"
    return {site for (site,) in db.execute(query, [run])}


def answer(db: Connection, run_id: str, site: str | None, value: object) -> records.ApprovalRecord:
    row = records.require(db, run_id)
    run, status = row["number"], row["status"]
    answered, unanswered = _answered_sites(db, run), records.open_questions(db, row)
    if site not in answered and not unanswered:
        if status == "waiting":
            raise WrongState(f"every question of run {run_id} has its answer; resume the run")
        raise WrongState(f"run {run_id} is {status}, and waits for no approval")

    def asked_before() -> bool:
        """The trace also has the questions that were put to an approver."""
        events = [e for e in History.load(db, run).events if isinstance(e, ApprovalRequested)]
        return len({*map(identity, events), *map(identity, unanswered)}) > 1

    site = choose_site(
        run_id,
        site,
        waiting={each.site: each.question for each in unanswered},
        answered=answered,
        asked_before=asked_before,
        error=WrongState,
    )
    asked = records.approval_at(db, run, site)
    assert asked
    value = fitted_answer(site, asked.details, value)
    if asked.answered_at:
        require_same(run_id, site, asked.value, value, WrongState)
        return asked
    approved, time = value if isinstance(value, bool) else None, now()
    db.execute(
        "UPDATE approvals SET answer = ?, approved = ?, answered_at = ? WHERE run = ? AND site = ?",
        (pack(value), approved, time, run, site),
    )
    if row["queued"] and status == "waiting":
        records.move(db, run, "pending")
    return replace(asked, approved=approved, answered_at=iso(time), value=value)
