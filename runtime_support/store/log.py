"""A run's log: one row for each commit, holding a JSON list of items.

    ["event", time, order, phase, message, data]
    ["begin", time, site, "model" or "tool", its name]     a call starts
    ["end", time, site]                                    it has returned
    ["kept", site, key, result, failed]                    its result, until the step ends
    ["step call", site, key, whether it writes]            a `tool` step or `check` calls a tool
    ["forget", site]                                       the step's replies failed the run
    ["output", site, value]                                a checkpoint
    ["output", site]                                       the same, of the last event's output
    ["dropped", order]                                     the result's trace omits these branches
    ["result", step names]                                 the run has completed

A tool call's number is added to its "begin" and "end", since an agent's calls may overlap.
The key of a kept result is the number of an agent's turn, and else a digest of the request.
Earlier stores have each step's output in the "result", as an object.
Rows are only ever added. All else that is known of a run's progress is worked out from them.
"""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from sqlite3 import Connection
from typing import Any

import msgspec

from ..core.calls import AgentTurn, ModelRequest, ToolCall
from ..tools.calls import ToolRequest, ToolResult

Item = Sequence[Any]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ROW_BITS = 32
"""A row's position is its run's number, followed by so many bits for its own."""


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


def pack(value: object) -> bytearray:
    """Not `bytes`, for which `sqlite3` first looks for an adapter."""
    try:
        return bytearray(_encode_quickly(value))
    except (UnicodeEncodeError, TypeError):  # A lone surrogate, or a key that is not text.
        return bytearray(_encode(value), "utf-8", "surrogatepass")


def unpack(packed: bytes | bytearray | None) -> Any:
    if packed is None:
        return None
    try:
        return msgspec.json.decode(packed)
    except ValueError:  # What `pack` could not write quickly.
        return json.loads(packed.decode("utf-8", "surrogatepass"))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def key(request: ModelRequest | ToolRequest) -> str | int:
    """What tells a request from the others of its site. The fingerprint covers the rest."""
    if isinstance(request, ToolRequest):
        return sha256(canonical(["tool", request.tool, request.arguments]))
    if request.messages is not None:
        return sum(message["role"] == "assistant" for message in request.messages)
    place = [request.fallbacks] if request.fallbacks else []  # A fallback may have the same id.
    return sha256(canonical(["model", request.model, request.system, request.prompt, *place]))


def kept(request: ModelRequest | ToolRequest, result: AgentTurn | ToolResult) -> Item:
    if isinstance(result, ToolResult):
        return "kept", request.site, key(request), result.value, result.failed
    return "kept", request.site, key(request), turn_as_list(result)


def as_stored(items: Sequence[Item]) -> list[Item]:
    """A journal's items as one commit writes them, without what that commit would say twice."""
    ended = {item[1] for item in items if item[0] == "output"}
    stored: list[Item] = []
    data: Mapping[str, Any] = {}
    for item in items:
        kind = item[0]
        if kind == "event":
            data = item[5]
        elif kind == "kept":
            if item[1] in ended:
                continue
            item = kept(item[2], item[3])
        elif kind == "output" and "output" in data and data["output"] is item[2]:
            item = item[:2]
        stored.append(item)
    return stored


def turn_as_list(turn: AgentTurn) -> list[Any]:
    """A model's reply as a store keeps it."""
    return [turn.text, turn.tool_calls, turn.usage, turn.provider_state]


def turn_from_list(stored: list[Any]) -> AgentTurn:
    text, calls, usage, state = stored
    return AgentTurn(text, tuple(ToolCall(**call) for call in calls), usage, state)


def span(run: int) -> tuple[int, int]:
    """The first and last positions that a run's rows can have."""
    return run << ROW_BITS, (run + 1 << ROW_BITS) - 1


def rows(db: Connection, run: int) -> Iterator[tuple[int, list[Item]]]:
    query = "SELECT attempt, items FROM log WHERE position BETWEEN ? AND ? ORDER BY position"
    for attempt, items in db.execute(query, span(run)):
        yield attempt, unpack(items)


def append(db: Connection, position: int, attempt: int, packed: bytearray) -> None:
    db.execute("INSERT OR REPLACE INTO log VALUES (?, ?, ?)", (position, attempt, packed))
