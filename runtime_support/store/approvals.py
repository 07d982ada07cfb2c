"""The questions that a run waits on, and their answers."""

from collections.abc import Mapping
from sqlite3 import Connection

from ..core.answers import choose_site, fitted_answer, require_same
from ..core.events import ApprovalRequested
from ..errors import Suspended
from . import records
from .errors import WrongState
from .history import History
from .log import canonical, now, pack


def identity(site: str, question: str, details: Mapping[str, object]) -> str:
    """What an answer belongs to. It holds for no other text, type, default or arguments."""
    return canonical([site, question, details])


def ask(db: Connection, run: int, waits: Suspended | None) -> bool:
    """Make these the run's open questions. True if one was answered while the run went on.

    A site whose question has changed loses its answer.
    """
    waiting = {s: (text, waits.details[s]) for s, text in waits.waiting.items()} if waits else {}
    answered = False
    for known in records.approvals_of(db, run):
        site, asked = known.site, waiting.get(known.site)
        if asked and identity(site, *asked) == identity(site, known.question, known.details):
            answered |= bool(known.answered_at)
        elif asked or not known.answered_at:
            db.execute("DELETE FROM approvals WHERE run = ? AND site = ?", (run, site))
    db.executemany(
        """INSERT OR IGNORE INTO approvals (run, site, question, details, asked_at)
        VALUES (?, ?, ?, ?, ?)""",
        [(run, site, pack(text), pack(rest), now()) for site, (text, rest) in waiting.items()],
    )
    return answered


def answer(db: Connection, run_id: str, site: str | None, value: object) -> records.ApprovalRecord:
    row = records.require(db, run_id)
    run, status = row["number"], row["status"]
    asked = {each.site: each for each in records.approvals_of(db, run)}
    answered = {each.site for each in asked.values() if each.answered_at}
    waiting = {each.site: each.question for each in asked.values() if not each.answered_at}
    if site not in answered:
        if status == "waiting" and not waiting:
            raise WrongState(f"every question of run {run_id} has its answer; resume the run")
        if status in ("completed", "cancelled") or not waiting:
            raise WrongState(f"run {run_id} is {status}, and waits for no approval")

    def asked_before() -> bool:
        """The trace also has the questions that were put to an approver."""
        events = [e for e in History.load(db, run).events if isinstance(e, ApprovalRequested)]
        questions: list[ApprovalRequested | records.ApprovalRecord] = [*events, *asked.values()]
        return len({identity(q.site, q.question, q.details) for q in questions}) > 1

    site = choose_site(
        run_id,
        site,
        waiting=waiting,
        answered=answered,
        asked_before=asked_before,
        error=WrongState,
    )
    value = fitted_answer(site, asked[site].details, value)
    if site in answered:
        require_same(run_id, site, asked[site].value, value, WrongState)
        return asked[site]
    db.execute(
        "UPDATE approvals SET answer = ?, approved = ?, answered_at = ? WHERE run = ? AND site = ?",
        (pack(value), value if isinstance(value, bool) else None, now(), run, site),
    )
    if row["queued"] and status == "waiting":
        records.move(db, run, "pending")
    return next(each for each in records.approvals_of(db, run) if each.site == site)
