"""A run's row, read and written. Each function works inside its caller's transaction."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from sqlite3 import Connection
from typing import Any, Literal, get_args

from ..core.calls import YES_OR_NO
from ..core.metrics import COUNTS, TOKENS, RunMetrics, microseconds, nanodollars
from ..trace import is_approval
from .errors import RunNotFound
from .history import History
from .log import canonical, iso, now, pack, sha256, unpack
from .owners import Owners

Status = Literal["pending", "running", "waiting", "completed", "failed", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)

Row = dict[str, Any]

_SUMMARY = (
    *("id", "program_name", "status", "inputs", "output", "error", "created_at", "updated_at"),
    *("program_sha256", "inputs_sha256", "definition_sha256", "ir_version"),
)


@dataclass(frozen=True)
class RunRecord:
    """A stored run. `inputs` and `output` are JSON, and times are ISO 8601 in UTC."""

    id: str
    program_name: str
    status: str
    inputs: dict[str, Any]
    output: Any
    error: str | None
    source: str | None = field(default=None, repr=False)
    program_sha256: str | None = None
    inputs_sha256: str | None = None
    definition_json: str | None = field(default=None, repr=False)
    definition_sha256: str | None = None
    ir_version: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    dry: bool | None = None
    """Whether its replies are made up. None if the client makes no difference to it."""
    queued: bool = False
    """Whether it is a server's run, which workers may take."""
    module: str | None = None
    """The name of the served workflow that it was submitted to."""
    abandoned: bool = False
    """Whether it is `running` though its owner has died. It can resume at once."""
    waiting: dict[str, str] = field(default_factory=dict)
    """The question at each site that has no answer yet."""
    metrics: RunMetrics = field(default_factory=RunMetrics, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The summary that the HTTP API and `--json` give."""
        summary = {name: getattr(self, name) for name in _SUMMARY}
        return summary | {"waiting": self.waiting} if self.waiting else summary


@dataclass(frozen=True)
class ApprovalRecord:
    """A question of a run, and its answer if it has one. Its values are JSON."""

    site: str
    question: str
    asked_at: str
    approved: bool | None
    """The answer, if that is a yes or a no."""
    answered_at: str | None
    value: Any = None
    """The answer, of any type. It may be null, so `answered_at` says whether there is one."""
    details: dict[str, Any] = field(default_factory=dict)
    """The `schema` and `default` of an `ask`, or the `tool` and `arguments` of a call."""

    @property
    def is_approval(self) -> bool:
        """Whether it wants a yes or a no, and not the value of an `ask`."""
        return is_approval(self.details)

    @property
    def schema(self) -> Mapping[str, Any]:
        schema: Mapping[str, Any] = self.details.get("schema", {**YES_OR_NO})
        return schema

    @property
    def default(self) -> Any:
        return self.details.get("default")

    @property
    def tool(self) -> str | None:
        return self.details.get("tool")

    @property
    def arguments(self) -> dict[str, Any] | None:
        return self.details.get("arguments")


def new_run_id() -> str:
    """32 hex digits. They start with the time, so that a large store's index grows at its end."""
    return f"{now() // 1000:012x}{os.urandom(10).hex()}"


def select(db: Connection, query: str, parameters: Sequence[object] = ()) -> list[Row]:
    cursor = db.execute(query, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, values, strict=True)) for values in cursor]


def insert(db: Connection, row: Row) -> int:
    query = f"INSERT INTO runs ({', '.join(row)}) VALUES (?{', ?' * (len(row) - 1)})"
    number = db.execute(query, [*row.values()]).lastrowid
    assert number is not None
    return number


def find(db: Connection, run_id: str) -> Row | None:
    if not run_id.isprintable():
        return None
    return next(iter(select(db, "SELECT * FROM runs WHERE id = ?", [run_id])), None)


def numbered(db: Connection, numbers: list[int]) -> list[Row]:
    query = "SELECT * FROM runs WHERE number IN (SELECT value FROM json_each(?)) ORDER BY 1 DESC"
    return select(db, query, [canonical(numbers)])


def require(db: Connection, run_id: str) -> Row:
    if row := find(db, run_id):
        return row
    raise RunNotFound(f"the store has no run {run_id!r}")


def keep_text(db: Connection, text: str | None, name: str | None = None) -> str | None:
    """Store a source or a definition once for all its runs, and give its hash."""
    if text is None:
        return name
    name = name or sha256(text)
    if not db.execute("SELECT 1 FROM texts WHERE sha256 = ?", [name]).fetchone():
        db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (name, pack(text)))
    return name


def keep_texts(
    db: Connection, fingerprint: str, definition: bytes | None, source: str | None
) -> Row:
    """Store a workflow's definition and source, and give what a run's row says of them.

    They are looked for at every run, since another process may have pruned them.
    """
    row = _describe(definition, source)
    keep_text(db, definition.decode() if definition else None, fingerprint)
    keep_text(db, source, row["program_sha256"])
    return row


@lru_cache(maxsize=32)
def _describe(definition: bytes | None, source: str | None) -> Row:
    return {
        "program_sha256": None if source is None else sha256(source),
        "ir_version": unpack(definition).get("ir_version") if definition else None,
    }


def keep_setups(db: Connection, fingerprint: str, setups: object) -> None:
    """What an edit of this definition is compared with. It is small, and is never pruned."""
    keep_text(db, pack(setups).decode(errors="surrogatepass"), f"steps of {fingerprint}")


def load_setups(db: Connection, fingerprint: str | None) -> Any:
    return json.loads(load_text(db, f"steps of {fingerprint}") or "null")


def load_text(db: Connection, name: str | None) -> str | None:
    found = db.execute("SELECT body FROM texts WHERE sha256 = ?", [name]).fetchone()
    text: str | None = unpack(found[0]) if found else None
    return text


_counts = attrgetter(*COUNTS)
_USAGE = (*TOKENS, "known_cost_usd", "cost_usd_by_step")
"""The metrics in a run's `usage`."""
_SETTLE = f"""
    UPDATE runs SET status = ?, output = ?, error = ?, updated_at = ?, owner = NULL, cancelling = 0,
        duration_us = ?, input_tokens = ?, output_tokens = ?, {" = ?, ".join(COUNTS)} = ?,
        nanodollars = ?, usage = ?, unpriced_calls = iif(dry AND ?, 0, ?)
    WHERE number = ?"""


def settle(
    db: Connection,
    run: int,
    metrics: RunMetrics,
    *,
    output: object = None,
    error: str | None = None,
    time: int | None = None,
) -> None:
    """Leave a run without an owner, in the status of `metrics`, which must cover its whole log."""
    outcome = pack(output) if metrics.ok else None, None if error is None else pack(error)
    observed = microseconds(metrics.duration_ms), metrics.input_tokens, metrics.output_tokens
    used = {name: getattr(metrics, name) for name in _USAGE} if metrics.cost_usd_by_step else None
    cost = (
        nanodollars(metrics.known_cost_usd),
        used and pack(used),
        not used,
        metrics.unpriced_calls,
    )
    db.execute(
        _SETTLE, (metrics.status, *outcome, time or now(), *observed, *_counts(metrics), *cost, run)
    )


def move(db: Connection, run: int, status: str, error: str | None = None) -> None:
    """Change the status of a run that nobody is running."""
    settle(db, run, History.load(db, run).metrics(status), error=error)


def metrics_of(db: Connection, row: Row) -> RunMetrics:
    if row["status"] == "running":
        metrics = History.load(db, row["number"]).metrics("running")
        free = row["dry"] and not metrics.cost_usd_by_step
        return replace(metrics, unpriced_calls=0) if free else metrics
    duration = None if row["duration_us"] is None else row["duration_us"] / 1000
    stored = (*COUNTS, "status", "input_tokens", "output_tokens")
    values = {name: row[name] for name in stored if name in row} | (unpack(row.get("usage")) or {})
    return RunMetrics(duration_ms=duration, unpriced_calls=unpriced_calls(row), **values)


def unpriced_calls(row: Row) -> int:
    """Of a run, or of a row of the totals. Version 1 priced no call."""
    calls: int = row["model_calls"] if row.get("unpriced_calls") is None else row["unpriced_calls"]
    return calls


def approvals_of(
    db: Connection, run: int, condition: str = "1", *parameters: object
) -> list[ApprovalRecord]:
    query = f"SELECT * FROM approvals WHERE run = ? AND {condition} ORDER BY rowid"
    return [_as_approval(row) for row in select(db, query, [run, *parameters])]


def approval_at(db: Connection, run: int, site: str) -> ApprovalRecord | None:
    return next(iter(approvals_of(db, run, "site = ?", site)), None)


def open_questions(db: Connection, row: Row) -> list[ApprovalRecord]:
    if row["status"] in ("completed", "cancelled"):
        return []
    return approvals_of(db, row["number"], "answered_at IS NULL")


def _as_approval(row: Row) -> ApprovalRecord:
    """A row of version 1 has neither `answer` nor `details`."""
    approved, answered = _flag(row["approved"]), row["answered_at"]
    return ApprovalRecord(
        row["site"],
        unpack(row["question"]),
        iso(row["asked_at"]),
        approved,
        answered and iso(answered),
        unpack(row["answer"]) if row.get("answer") else approved,
        unpack(row.get("details")) or {},
    )


def _flag(value: int | None) -> bool | None:
    return None if value is None else bool(value)


def common_fields(db: Connection, owners: Owners, row: Row) -> dict[str, Any]:
    """What a `RunRecord` and a `RunPreview` both say of a run."""
    return {
        "id": row["id"],
        "program_name": row["program_name"],
        "status": row["status"],
        "created_at": iso(row["created_at"]),
        "updated_at": iso(row["updated_at"]),
        "dry": _flag(row["dry"]),
        "queued": bool(row["queued"]),
        "abandoned": row["status"] == "running" and not owners.alive(row["owner"], row["id"]),
        "metrics": metrics_of(db, row),
    }


def as_records(db: Connection, owners: Owners, rows: Sequence[Row]) -> list[RunRecord]:
    names = {row[column] for row in rows for column in ("fingerprint", "program_sha256")}
    texts = {name: load_text(db, name) for name in names}

    def as_record(row: Row) -> RunRecord:
        inputs = unpack(row["inputs"])
        return RunRecord(
            **common_fields(db, owners, row),
            inputs=inputs,
            output=unpack(row["output"]),
            error=unpack(row["error"]),
            source=texts[row["program_sha256"]],
            program_sha256=row["program_sha256"],
            inputs_sha256=sha256(canonical(inputs)),
            definition_json=texts[row["fingerprint"]],
            definition_sha256=row["fingerprint"],
            ir_version=row["ir_version"],
            module=row["module"],
            waiting={each.site: each.question for each in open_questions(db, row)},
        )

    return [as_record(row) for row in rows]


def groups(db: Connection, status: str | None, program: str | None) -> list[tuple[str, str, int]]:
    """Each status and program that some run has, with the number of such runs."""
    if not f"{status}{program}".isprintable():
        return []
    query = """SELECT * FROM (
            SELECT status, program_name, runs FROM totals WHERE runs > 0 AND status != 'running'
            UNION ALL SELECT status, program_name, count(*) FROM runs WHERE status = 'running'
            GROUP BY program_name
        ) WHERE status = coalesce(?, status) AND program_name = coalesce(?, program_name)"""
    return db.execute(query, (status, program)).fetchall()
