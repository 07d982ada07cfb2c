"""Many runs at once: those that a filter selects, their previews and their totals."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from sqlite3 import Connection
from typing import TypedDict

from ..core.metrics import COST_SUMS, SUMMED, AggregateMetrics, RunMetrics, Tally, combine, tally
from . import records, search
from .log import EPOCH
from .owners import Owners
from .records import Row
from .schema import TOTALS

MAX_SEARCH_CHARS = 1_000
PREVIEW_CHARS = 200

_LARGEST = 2**63 - 1
_LARGE_COLUMNS = ("inputs", "output", "error")
_PREVIEW_BYTES = 2_000


class Filter(TypedDict, total=False):
    """Which runs are meant. A run must pass every part that is given."""

    status: str | None
    workflow: str | None
    search: str | None
    """Words that are all in its inputs, output or error; or the start of its id."""
    since: str | date | None
    until: str | date | None
    """When it was created. Both ends count, and a date is that whole day in UTC."""


@dataclass(frozen=True)
class RunPreview:
    """What a list shows of a run. Its texts are cut to 200 characters, and hold no JSON keys."""

    id: str
    program_name: str
    status: str
    created_at: str
    updated_at: str
    input: str
    output: str
    error: str
    dry: bool | None
    queued: bool
    abandoned: bool
    waiting: dict[str, str]
    metrics: RunMetrics = field(repr=False)


def _moment(name: str, given: str | date) -> int:
    """Microseconds since 1970."""
    if isinstance(given, str):
        for kind in date, datetime:
            with suppress(ValueError):  # In a URL, the `+` of an offset arrives as a space.
                text = given.strip()
                return _moment(name, kind.fromisoformat(text[:11] + text[11:].replace(" ", "+")))
        raise ValueError(
            f"`{name}` must be a date or a time, such as 2027-01-31 or 2027-01-31T09:30:00Z"
        )
    if not isinstance(given, datetime):
        given = datetime.combine(given, time.max if name == "until" else time.min)
    return (given.replace(tzinfo=given.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


class Selection:
    """A filter that has been checked, for use in one read. A wrong one raises `ValueError`."""

    def __init__(self, given: Filter) -> None:
        if unknown := given.keys() - Filter.__optional_keys__:
            raise TypeError(f"runs cannot be filtered by {', '.join(sorted(unknown))}")
        self._status, self._workflow = given.get("status"), given.get("workflow")
        self._search = (given.get("search") or "").strip()
        if len(self._search) > MAX_SEARCH_CHARS:
            raise ValueError(f"a search may have {MAX_SEARCH_CHARS:,} characters")
        since, until = given.get("since"), given.get("until")
        self._span = (
            _moment("since", since) if since else -_LARGEST,
            _moment("until", until) if until else _LARGEST,
        )
        self._dated = bool(since or until)
        self._match: tuple[str, list[object]] | None = None

    def _matching(self, db: Connection) -> tuple[str, list[object]]:
        self._match = self._match or search.matching(db, self._search)
        return self._match

    def _condition(self, db: Connection) -> tuple[str, list[object]]:
        if not f"{self._status}{self._workflow}".isprintable():
            return "0", []
        condition = """created_at BETWEEN ? AND ?
            AND status = coalesce(?, status) AND program_name = coalesce(?, program_name)"""
        parameters: list[object] = [*self._span, self._status, self._workflow]
        if not self._search:
            return condition, parameters
        query, more = self._matching(db)
        return f"{condition} AND number IN ({query})", parameters + more

    def page(self, db: Connection, limit: int | None, offset: int) -> list[int]:
        """The numbers of the runs, newest first."""
        if offset < 0 or (limit or 0) < 0:
            raise ValueError("limit and offset must not be negative")
        limit, offset = _LARGEST if limit is None else min(limit, _LARGEST), min(offset, _LARGEST)
        by_group = not (self._search or self._dated)
        if not by_group or self._status is self._workflow is None:
            condition, parameters = ("1", []) if by_group else self._condition(db)
            query = f"SELECT number FROM runs WHERE {condition} ORDER BY 1 DESC LIMIT ? OFFSET ?"
            return [row[0] for row in db.execute(query, [*parameters, limit, offset])]
        numbers: list[int] = []  # One index serves, read from the end of each group.
        for *group, count in records.groups(db, self._status, self._workflow):
            query = """SELECT number FROM runs WHERE status = ? AND program_name = ?
                ORDER BY number DESC LIMIT ?"""
            numbers += [row[0] for row in db.execute(query, (*group, min(count, offset + limit)))]
        return sorted(numbers, reverse=True)[offset : offset + limit]

    def counts(self, db: Connection) -> dict[str, int]:
        counts: dict[str, int] = {}
        for row in self._sums(db):
            counts[row["status"]] = counts.get(row["status"], 0) + row["runs"]
        return counts

    def totals(self, db: Connection) -> AggregateMetrics:
        """Running runs are counted as they stand."""
        tallies: list[Tally] = []
        rows = self._sums(db)
        for row in rows:
            if row["status"] != "running":
                sums = {name: row.get(name, 0) for name in (*TOTALS, *COST_SUMS)}
                sums["unpriced_calls"] = records.unpriced_calls(row)
                tallies.append((row["program_name"], row["status"], sums))
        if len(tallies) < len(rows):
            condition, parameters = self._condition(db)
            query = f"""SELECT number, program_name, status, dry FROM runs
                WHERE status = 'running' AND {condition}"""
            for run in records.select(db, query, parameters):
                tallies.append(tally(run["program_name"], records.metrics_of(db, run)))
        return combine(tallies)

    def _sums(self, db: Connection) -> list[Row]:
        """A row like those of the table `totals` for each status and workflow."""
        if self._dated:
            return _summed(db, *self._condition(db))
        rows = records.select(db, "SELECT * FROM totals WHERE runs > 0 AND status != 'running'")
        rows += _summed(db, "number IN (SELECT number FROM runs WHERE status = 'running')", [])
        if self._search:
            query, parameters = self._matching(db)
            (found,) = db.execute(f"SELECT count(*) FROM ({query})", parameters).fetchone()
            if found * 2 <= sum(row["runs"] for row in rows):
                return _summed(db, *self._condition(db))
            # Most runs match, so it is quicker to take the others away from the totals.
            others = f"number IN (SELECT number FROM runs WHERE number NOT IN ({query}))"
            groups = {(row["program_name"], row["status"]): row for row in rows}
            for other in _summed(db, others, parameters):
                row = groups[other.pop("program_name"), other.pop("status")]
                row |= {name: row[name] - amount for name, amount in other.items()}
        return [
            row
            for row in rows
            if row["runs"]
            and self._status in (None, row["status"])
            and self._workflow in (None, row["program_name"])
        ]


def _summed(db: Connection, condition: str, parameters: list[object]) -> list[Row]:
    sums = "".join(f", sum({name}) AS {name}" for name in SUMMED)
    if "nanodollars" in _columns(db):  # Version 1 has no costs.
        sums += """, count(nanodollars) AS priced_runs,
            coalesce(sum(nanodollars), 0) AS nanodollars,
            sum(coalesce(unpriced_calls, model_calls)) AS unpriced_calls"""
    query = f"""SELECT program_name, status, count(*) AS runs, count(duration_us) AS timed,
            coalesce(sum(duration_us), 0) AS duration_us {sums}
        FROM runs NOT INDEXED WHERE {condition} GROUP BY status, program_name"""
    return records.select(db, query, parameters)


def check_filter(given: Filter) -> None:
    """Raise a `ValueError` that says what is wrong with a filter, if anything is."""
    Selection(given)


def _columns(db: Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT name FROM pragma_table_info('runs')")]


def previews(db: Connection, owners: Owners, numbers: list[int]) -> list[RunPreview]:
    columns = [
        f"substr({name}, 1, {_PREVIEW_BYTES}) AS {name}" if name in _LARGE_COLUMNS else name
        for name in _columns(db)
    ]
    query = f"SELECT {', '.join(columns)} FROM runs WHERE number = ?"
    return [_preview(db, owners, records.select(db, query, [number])[0]) for number in numbers]


def _preview(db: Connection, owners: Owners, row: Row) -> RunPreview:
    given, output, error = (
        _start(", ".join(search.values_in(row[name] or b""))) for name in _LARGE_COLUMNS
    )
    return RunPreview(
        **records.common_fields(db, owners, row),
        input=given,
        output=output,
        error=error,
        waiting={each.site: _start(each.question) for each in records.open_questions(db, row)},
    )


def _start(text: str) -> str:
    return text if len(text) <= PREVIEW_CHARS else f"{text[: PREVIEW_CHARS - 1]}…"
