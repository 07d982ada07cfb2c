"""A run's log: one row for each commit, holding a JSON list of items.

    ["event", time, order, phase, message, data]
    ["begin", time, site, "model" or "tool", its name]     a call starts
    ["end", time, site]                                    it has returned
    ["kept", site, request digest, result]                 its result, until the step ends
    ["forget", site]                                       the step must ask afresh
    ["output", site, value]                                a checkpoint
    ["result", step outputs]                               the run has completed

Rows are only ever added. All else that is known of a run's progress is a fold over them.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec

from ..calls import AgentTurn, ModelRequest, ToolCall, ToolRequest
from ..events import TraceEvent
from ..metrics import RunMetrics, compute_metrics, site_of

if TYPE_CHECKING:
    from sqlite3 import Connection

Item = Sequence[Any]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now() -> int:
    return time.time_ns() // 1000


def iso(microseconds: int) -> str:
    return (EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="microseconds")


def _other(value: object) -> object:
    if isinstance(value, ToolCall):
        return vars(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_other
).encode
_encode_quickly = msgspec.json.Encoder(enc_hook=_other).encode
canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=_other).encode


def pack(value: object) -> bytes:
    try:
        return _encode_quickly(value)
    except (UnicodeEncodeError, TypeError):  # A lone surrogate, or a key that is not text.
        return _encode(value).encode("utf-8", "surrogatepass")


def unpack(packed: bytes | None) -> Any:
    return None if packed is None else json.loads(packed.decode("utf-8", "surrogatepass"))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def digest(request: ModelRequest | ToolRequest) -> str:
    """What tells a request from the others of its site. The fingerprint covers the rest."""
    if isinstance(request, ToolRequest):
        return sha256(canonical(["tool", request.tool, request.arguments]))
    asked = request.prompt if request.messages is None else request.messages
    return sha256(canonical(["model", request.model, request.system, asked]))


def kept(request: ModelRequest | ToolRequest, result: Any) -> Item:
    return "kept", request.site, digest(request), _as_json(request, result)


def _as_json(request: ModelRequest | ToolRequest, result: Any) -> object:
    if isinstance(request, ToolRequest):
        return result
    return [result.text, result.tool_calls, result.usage, result.provider_state]


def as_turn(result: Sequence[Any]) -> AgentTurn:
    text, calls, usage, state = result
    return AgentTurn(text, tuple(ToolCall(**call) for call in calls), usage, state)


def span(run: int) -> tuple[int, int]:
    """The first and last positions that a run's rows can have."""
    return run << 32, (run + 1 << 32) - 1


def rows(db: Connection, run: int) -> Iterator[tuple[int, list[Item]]]:
    query = "SELECT attempt, items FROM log WHERE position BETWEEN ? AND ? ORDER BY position"
    for attempt, items in db.execute(query, span(run)):
        yield attempt, unpack(items)


def append(db: Connection, position: int, attempt: int, items: Sequence[Item]) -> None:
    db.execute("INSERT OR REPLACE INTO log VALUES (?, ?, ?)", (position, attempt, pack(items)))


class History:
    """What a run's attempts have left."""

    def __init__(self) -> None:
        self.commits = 0
        self.attempts: list[list[TraceEvent]] = []
        """The events of each attempt, in program order."""
        self.duration_us: int | None = None
        self.outputs: dict[str, Any] = {}
        self.results: dict[str, list[tuple[str, Any]]] = {}
        """By site, the digest and result of each call that an unfinished step made."""
        self.step_outputs: dict[str, Any] = {}

    @classmethod
    def load(cls, db: Connection, run: int) -> History:
        history = cls()
        events: list[list[Item]] = []
        begun: dict[str, str] = {}
        unbilled: dict[str, list[Any]] = {}
        for attempt, items in rows(db, run):
            history.commits += 1
            while len(events) < attempt:
                events.append([])
            for item in items:
                kind, site = item[0], item[1]
                if kind == "event":
                    events[-1].append(item)
                    # Tokens count once: with a replay only if no event has reported them.
                    if "usage" in item[5] and (reply := unbilled.pop(site_of(item[5]), None)):
                        reply[2] = None
                elif kind == "begin":
                    begun[item[2]] = item[3]
                elif kind == "kept":
                    history.results.setdefault(site, []).append((item[2], item[3]))
                    if begun.get(site) == "model":
                        unbilled[site] = item[3]
                elif kind == "output":
                    history.outputs[site] = item[2]
                    history.results.pop(site, None)
                elif kind == "forget":
                    history.results.pop(site, None)
                elif kind == "result":
                    history.step_outputs = item[1]
        for each in events:
            history.add_attempt(each)
        return history

    def add_attempt(self, events: list[Item]) -> None:
        if events:
            elapsed = max(0, events[-1][1] - events[0][1])
            self.duration_us = (self.duration_us or 0) + elapsed
        events.sort(key=lambda item: item[2])
        self.attempts.append([TraceEvent(item[3], item[4], item[5]) for item in events])

    def events(self) -> list[TraceEvent]:
        return [event for attempt in self.attempts for event in attempt]

    def metrics(self, status: str) -> RunMetrics:
        duration = None if self.duration_us is None else self.duration_us / 1000
        return compute_metrics(self.events(), status=status, duration_ms=duration)
