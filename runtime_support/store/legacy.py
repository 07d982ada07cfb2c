"""Turning the tables that threadlang 0.14 wrote into today's."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from sqlite3 import Connection

from ..core import events as e
from ..core.calls import AgentTurn, ModelRequest
from ..core.event_parsing import parse_event
from ..errors import describe_error
from ..trace import TraceEvent
from . import log, records, schema
from .errors import not_a_store
from .history import History
from .log import Item
from .records import Row

_TABLES = ("events", "step_outputs", "llm_journal", "runs")


def convert(db: Connection, name: str) -> None:
    """Works inside its caller's transaction."""
    db.execute("CREATE TABLE IF NOT EXISTS llm_journal (run_id, call_seq)")
    for table in _TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    schema.create_tables(db)
    try:
        for (run_id,) in db.execute("SELECT id FROM old_runs ORDER BY created_at, id").fetchall():
            (old,) = records.select(db, "SELECT * FROM old_runs WHERE id = ?", [run_id])
            _convert_run(db, old)
    except (KeyError, TypeError, ValueError) as error:
        raise not_a_store(
            f"{name}, whose runs cannot be read ({describe_error(error)}),"
        ) from error
    for table in _TABLES:
        db.execute(f"DROP TABLE old_{table}")


def _time(text: str) -> int:
    return (datetime.fromisoformat(text) - log.EPOCH) // timedelta(microseconds=1)


def _convert_run(db: Connection, old: Row) -> None:
    def rows(table: str, order: str) -> list[Row]:
        query = f"SELECT * FROM old_{table} WHERE run_id = ? ORDER BY {order}"
        return records.select(db, query, [old["id"]])

    source, definition = old.get("source"), old.get("definition_json")
    created, status = _time(old["created_at"]), old["status"]
    run = records.insert(
        db,
        {
            "id": old["id"],
            "program_name": old["program_name"],
            "status": status,
            # Only 0.14's server stored the source.
            "queued": status == "pending" or source is not None,
            "dry": False,
            "fingerprint": records.keep_text(db, definition, old.get("definition_sha256")),
            "program_sha256": records.keep_text(db, source, old.get("program_sha256")),
            "ir_version": old.get("ir_version"),
            "created_at": created,
            "updated_at": created,
            "inputs": log.pack(json.loads(old["inputs_json"])),
        },
    )
    events: list[Item] = []
    for row in rows("events", "seq"):
        time = _time(row["ts"]) if row.get("ts") else events[-1][1] if events else created
        data = json.loads(row["data_json"])
        events.append(("event", time, [row["seq"]], row["phase"], row["message"], data))
    outputs = {row["step_name"]: row["output"] for row in rows("step_outputs", "rowid")}

    attempts = [[*_with_calls(attempt)] for attempt in _attempts(events)]
    last = attempts[-1]
    if status != "completed":
        last += (_kept(row, events) for row in rows("llm_journal", "call_seq"))
    if _gave_up(old, events):
        last.append(("forget", str(_parsed(events[-1]).site)))
    last += (("output", site, output) for site, output in outputs.items())
    if status == "completed":
        last.append(("result", outputs))
    for index, items in enumerate(attempts):
        if items:
            log.append(db, log.span(run)[0] + index, index + 1, log.pack(items))
    metrics = History.load(db, run).metrics(status)
    updated = _time(old["updated_at"])
    records.settle(db, run, metrics, output=old["output"], error=old["error"], time=updated)


def _parsed(item: Item) -> e.Event:
    return parse_event(TraceEvent(*item[3:]))


def _attempts(events: list[Item]) -> list[list[Item]]:
    """Split a trace where it starts again, with its context or its resumed steps."""
    attempts: list[list[Item]] = [[]]
    opening: set[object] = set()
    working = False
    for item in events:
        match event := _parsed(item):
            case e.ContextSet() | e.Resumed() | e.RouteChose(resumed=True):
                subject = type(event), event.name if isinstance(event, e.ContextSet) else event.site
                if working or subject in opening:
                    attempts.append([])
                    opening, working = set(), False
                opening.add(subject)
            case _:
                working = True
        attempts[-1].append(item)
    return attempts


def _with_calls(events: list[Item]) -> Iterator[Item]:
    """The events, with each call placed between the two that surround it."""
    model, calling, before = "", None, 0
    for item in events:
        event, time = _parsed(item), item[1]
        site = str(event.site)
        if calling:
            yield "end", time, calling
        if isinstance(event, e.ModelCalled | e.AgentStarted):
            model = event.model
        elif isinstance(event, e.AgentReplied | e.ToolCalled):
            called = ("tool", event.tool) if isinstance(event, e.ToolCalled) else ("model", model)
            yield "begin", before or time, site, *called
            yield "end", time, site
        yield item
        calling, before = site if isinstance(event, e.ModelCalled) else None, time
        if calling:
            yield "begin", time, site, "model", model


def _gave_up(old: Row, events: list[Item]) -> bool:
    """Whether the run failed on its replies, which would only fail it again."""
    if old["status"] != "failed" or not events:
        return False
    last = _parsed(events[-1])
    return (isinstance(last, e.Rejected) and last.attempt == 2) or "max_iters" in (
        old["error"] or ""
    )


def _kept(call: Row, events: list[Item]) -> Item:
    """A journalled call. 0.14 kept no step with it, so the time says whose it was."""
    time = _time(call["created_at"])
    site = next((str(_parsed(item).site) for item in reversed(events) if item[1] < time), "")
    asked, reply = json.loads(call["request_json"]), json.loads(call["response_json"])
    request = ModelRequest(
        asked["model"], asked.get("prompt", ""), site=site, messages=asked.get("messages")
    )
    turn = AgentTurn(reply) if isinstance(reply, str) else AgentTurn(**reply)
    return log.kept(request, turn)
