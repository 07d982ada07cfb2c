"""Between `Message` values, which a workflow holds, and the turns that a client is sent."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from ..contracts.messages import Message, ToolUse
from ..contracts.reasoning import reply_or_nothing
from ..contracts.shapes import Shape
from ..contracts.values import compact, too_long
from ..errors import InputError
from ..limits import MAX_TEXT_CHARS
from .calls import Message as Turn
from .calls import ModelRequest, ToolCall

MESSAGES = Shape(list[Message])

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")


def digest(history: Sequence[Turn]) -> str:
    """A hash of what was said. Ids and state are left out, since they depend on the provider."""
    said = [
        [turn["role"], turn.get("content", turn.get("text"))]
        + [[call.name, call.arguments] for call in turn.get("tool_calls", ())]
        for turn in history
    ]
    text = compact(said)
    if len(text) > MAX_TEXT_CHARS:
        raise too_long("the history")
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def as_turns(history: Sequence[Message], model: str) -> list[Turn]:
    """A history for a step's model, which gets back only the state that it left itself.

    Raises `InputError` for what a provider would refuse. Empty messages are left out.
    """
    turns: list[Turn] = []
    unanswered: dict[str, None] = {}
    for number, message in enumerate(history, start=1):
        try:
            _check(message, unanswered)
            if message.text.strip() or message.tool_calls or message.role == "tool":
                turns.append(_as_turn(message, model))
        except ValueError as error:
            raise InputError(f"message {number} of the history {error}") from None
    for call_id in unanswered:
        raise InputError(f"the history ends before the result of the tool call {call_id[:80]!r}")
    return turns


def _check(message: Message, unanswered: dict[str, None]) -> None:
    """`unanswered` has the ids of the calls that wait for a result, and is kept up to date."""
    if message.role == "tool":
        if message.tool_call_id is None:
            raise ValueError("is a tool's result, and has no tool_call_id")
        if message.tool_call_id not in unanswered:
            raise ValueError(
                f"is the result of {message.tool_call_id[:80]!r}, but no such tool call waits for "
                "one; to shorten a history, cut it just before a user's message"
            )
        del unanswered[message.tool_call_id]
    elif unanswered:
        raise ValueError(f"comes before the result of the tool call {[*unanswered][0][:80]!r}")
    elif message.tool_call_id is not None:
        raise ValueError("has a tool_call_id, which only a tool's result can have")
    if message.tool_calls and message.role != "assistant":
        raise ValueError("has tool_calls, which only an assistant's message can have")
    for call in message.tool_calls or ():
        if call.id in unanswered or not call.name:
            raise ValueError("has a tool call with no name, or two with one id")
        unanswered[call.id] = None


def _as_turn(message: Message, model: str) -> Turn:
    if message.role == "user":
        return {"role": "user", "content": message.text}
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
    calls = tuple(
        ToolCall(call.id, call.name, _object_in(call.arguments, call.arguments))
        for call in message.tool_calls or ()
    )
    turn = {"role": "assistant", "text": message.text, "tool_calls": calls}
    if (kept := _object_in(message.provider_state or "{}", None)) is None:
        raise ValueError("has a provider_state that is not a JSON object; set it to null")
    return turn | {"provider_state": kept.get("state")} if kept.get("model") == model else turn


def _object_in(text: str, otherwise: object) -> Any:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return otherwise
    return found if isinstance(found, dict) else otherwise


def as_messages(prompt: str, replies: Sequence[Turn], model: str) -> list[Message]:
    """What a step adds to a conversation. A rejected answer and its feedback are left out."""
    messages = [Message("user", prompt)]
    for turn in replies:
        if turn["role"] == "user":
            messages.pop()
        elif turn["role"] == "tool":
            messages.append(Message("tool", turn["content"], tool_call_id=turn["tool_call_id"]))
        else:
            calls = [*map(_as_use, turn.get("tool_calls", ()))]
            state = turn.get("provider_state")
            kept = None if state is None else compact({"model": model, "state": state})
            text = reply_or_nothing(turn["text"]) if calls else _answer_in(turn["text"])
            messages.append(Message("assistant", text, calls or None, None, kept))
    return messages


def _answer_in(text: str) -> str:
    """An accepted reply is never empty for seeming to end in the middle of reasoning."""
    return reply_or_nothing(text) or text


def _as_use(call: ToolCall) -> ToolUse:
    given = call.arguments
    return ToolUse(call.id, call.name, given if isinstance(given, str) else compact(dict(given)))


def with_history(request: ModelRequest) -> ModelRequest:
    """The request as a client gets it, in which `messages` starts with the history."""
    own = request.messages or [{"role": "user", "content": request.prompt}]
    form = _MISTRAL_ID if request.provider == "mistral" else _PORTABLE_ID
    history = [*_with_usable_ids(request.history or (), own, form)]
    return replace(request, history=history, messages=[*history, *own])


def _with_usable_ids(
    history: Sequence[Turn], own: Sequence[Turn], form: re.Pattern[str]
) -> Iterator[Turn]:
    """Some servers number calls afresh in each reply, and others refuse an id that repeats."""
    used = {call.id for turn in own for call in turn.get("tool_calls", ())}
    spare = (f"call{number:05}" for number in count())
    renamed: dict[str, str] = {}
    for turn in history:
        changes: Mapping[str, object] = {}
        if turn["role"] == "tool":
            changes = {"tool_call_id": renamed[turn["tool_call_id"]]}
        elif calls := turn.get("tool_calls"):
            for call in calls:
                name = call.id
                while name in used or not form.fullmatch(name):
                    name = next(spare)
                renamed[call.id] = name
                used.add(name)
            changes = {"tool_calls": tuple(replace(call, id=renamed[call.id]) for call in calls)}
        yield {**turn, **changes}
