"""A client that gives replies which a test wrote."""

import dataclasses
import json
import math
import re
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ..contracts.values import plain, tagged
from ..core.attachments import FileLimits
from ..core.calls import AgentTurn, ModelRequest, ToolCall
from ..core.client import ModelClient
from ..errors import LLMError


class ScriptedClient(ModelClient):
    """Answers each step from `replies`, and records what it was asked in `requests`.

    A key is a site (`inspect[3]`), a site without its iteration numbers (`summary/extract`) or a
    step name; the most exact one wins. A reply is one of:

    - a `str`, which is the model's text as it stands;
    - an `AgentTurn`, or a `ToolCall` for a turn that only calls that tool;
    - an exception, which is raised;
    - a function that takes the `ModelRequest` and returns a reply;
    - a dataclass or any other JSON value, which is sent as JSON.

    A `list` directly under a key is always a series of replies, each used once. Anything else
    there answers every call. So a reply that is itself a list is a tuple, or stands in a series:
    `("a", "b")` or `[["a", "b"]]`.
    """

    dry_run = True
    file_limits = FileLimits()

    def __init__(self, replies: Mapping[str, object]) -> None:
        self.requests: list[ModelRequest] = []
        self._replies = dict(replies)
        self._used: Counter[str] = Counter()
        self._lock = threading.Lock()

    def respond(self, request: ModelRequest) -> AgentTurn:
        reply = self._next(request)
        if callable(reply) and not isinstance(reply, type):
            reply = reply(request)
        turn = _as_turn(reply, request)
        if request.stream is not None and turn.text:
            request.stream.write(turn.text)
        return turn

    async def arespond(self, request: ModelRequest) -> AgentTurn:
        return self.respond(request)  # Not on a thread, so that a series is used in order.

    def _next(self, request: ModelRequest) -> object:
        keys = (request.site, re.sub(r"\[\d+\]", "", request.site), request.step)
        key = next((key for key in keys if key in self._replies), None)
        with self._lock:
            # An agent's conversation goes on growing after the call.
            messages = None if request.messages is None else list(request.messages)
            self.requests.append(dataclasses.replace(request, messages=messages))
            if key is None:
                known = ", ".join(map(repr, self._replies)) or "no step"
                raise LLMError(
                    f"ScriptedClient has no reply for {_name(request)}, only for {known}",
                    shared=True,
                )
            reply = self._replies[key]
            if not isinstance(reply, list):
                return reply
            self._used[key] += 1
            if self._used[key] > len(reply):
                raise LLMError(
                    f"ScriptedClient has run out of replies for {_name(request)}: this is call "
                    f"{self._used[key]} and the list has {len(reply)}. A list is a series of "
                    "replies; write a single reply that is a list as a tuple",
                    shared=True,
                )
            return reply[self._used[key] - 1]


def _name(request: ModelRequest) -> str:
    return f"step {request.site or request.step!r}"


def _asks_for_union(request: ModelRequest) -> bool:
    """Whether a record in the reply must say which it is, as its class does."""
    members = (request.schema or {}).get("properties", {})
    schema: Any = next((each for key, each in members.items() if key.rstrip("_") == "value"), {})
    while True:
        arms = [arm for arm in schema.get("anyOf", [schema]) if arm.get("type") != "null"]
        if len(arms) != 1 or "items" not in arms[0]:
            return len(arms) > 1
        schema = arms[0]["items"]


def _as_turn(reply: object, request: ModelRequest) -> AgentTurn:
    match reply:
        case str():
            return AgentTurn(reply)
        case AgentTurn():
            return dataclasses.replace(reply)
        case ToolCall():
            return AgentTurn("", (reply,))
        case BaseException():
            raise reply
        case type() if issubclass(reply, BaseException):
            raise reply()
    try:
        data = tagged(reply) if _asks_for_union(request) else plain(reply, math.inf)
        return AgentTurn(json.dumps(data, ensure_ascii=False))
    except (TypeError, RecursionError) as error:
        problem = f"ScriptedClient's reply for {_name(request)} is no JSON: {error}"
        raise LLMError(problem, shared=True) from None
