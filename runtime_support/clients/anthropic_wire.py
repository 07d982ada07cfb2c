"""Anthropic's Messages format."""

import json
from collections import defaultdict
from typing import Any

from ..contracts.schemas import BOUND_KEYS, rewritten
from ..core.calls import AgentTurn, Message, ModelRequest, SettingName
from ..trace import Usage
from .anthropic_cache import as_blocks, mark_for_cache
from .failures import Failure, truncated
from .file_parts import for_anthropic
from .settings import wording
from .wire import (
    DEFAULT_MAX_TOKENS,
    Assembler,
    Json,
    Quirks,
    Wire,
    alias,
    calls_of,
    counts,
    parse_arguments,
    state_of,
    text_of,
)

_MAX_PAUSES = 8
_FAILURES = {
    "refusal": "the model refused to answer",
    "model_context_window_exceeded": "the reply was truncated because the context window is full",
    "schema_enforcement_failed": "the provider could not hold the reply to its schema",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicWire(Wire):
    parts = staticmethod(for_anthropic)

    def __init__(self, request: ModelRequest, max_tokens: int | None, quirks: Quirks) -> None:
        super().__init__(request, max_tokens or DEFAULT_MAX_TOKENS, quirks)
        self._paused: list[Json] = []
        self._pauses = 0

    def body(self) -> Json:
        request = self.request
        body: Json = {
            "model": request.model,
            "max_tokens": self.max_tokens,
            "messages": self._conversation(),
        }
        if request.system:
            body["system"] = request.system
        if request.tools:
            body["tools"] = [
                {
                    "name": alias(tool.name),
                    "description": tool.description,
                    "input_schema": {"type": "object", **tool.parameters},
                }
                for tool in request.tools
            ]
        elif used := {
            name: None for turn in request.history or () for _, name, _ in calls_of(turn)
        }:
            # Calls in a conversation are refused unless some tools are defined.
            body["tools"] = [{"name": name, "input_schema": {"type": "object"}} for name in used]
            body["tool_choice"] = {"type": "none"}
        if schema := self._output_schema():
            schema = rewritten(schema, _without_bounds)
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if request.stream is not None:
            body["stream"] = True
        if (request.shared or request.tools or request.history) and self._uses_cache():
            mark_for_cache(body, request)
        return body

    def setting(self, name: SettingName, value: Any) -> Json | None:
        return wording(name, value).messages

    def _conversation(self) -> list[Json]:
        sent: list[Json] = []
        results: list[Json] = []  # all of a turn's go in the one message that follows it
        for message in self._messages():
            if message["role"] == "tool":
                if not results:
                    sent.append({"role": "user", "content": results})
                result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
                results.append(result | ({"content": text} if (text := message["content"]) else {}))
            elif message["role"] == "assistant":
                results = []
                if blocks := _assistant_blocks(message):  # an empty message is refused
                    sent.append({"role": "assistant", "content": blocks})
            elif results:
                results += as_blocks(message["content"])
            else:
                sent.append({"role": "user", "content": message["content"]})
        if self._paused:
            sent.append({"role": "assistant", "content": self._paused})
        return sent

    def assembler(self) -> Assembler:
        return _Events()

    def usage(self, document: Json) -> Usage:
        usage = document.get("usage") or {}
        cached = counts(
            cache_creation_input_tokens=usage.get("cache_creation_input_tokens") or None,
            cache_read_input_tokens=usage.get("cache_read_input_tokens") or None,
        )
        thinking = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
        used = counts(
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
            reasoning_tokens=thinking or None,
        )
        if "input_tokens" in used:  # Anthropic counts cached tokens apart.
            used["input_tokens"] += sum(cached.values())
        return used | cached

    def turn(self, document: Json) -> AgentTurn | None:
        reason = document.get("stop_reason")
        if reason == "max_tokens":
            raise truncated(self.max_tokens)
        if reason in _FAILURES:
            raise Failure(f"{_FAILURES[reason]} ({reason})")
        blocks = self._paused + document["content"]
        if reason == "pause_turn":
            self._paused, self._pauses = blocks, self._pauses + 1
            if self._pauses > _MAX_PAUSES:
                raise Failure(
                    f"the model paused {self._pauses} times without finishing (pause_turn)"
                )
            return None
        calls = tuple(
            self._tool_call(block.get("id"), block["name"], block.get("input"))
            for block in blocks
            if block["type"] == "tool_use"
        )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        keep = calls and any(block["type"] not in ("text", "tool_use") for block in blocks)
        state = {"anthropic": [_skeleton(block) for block in blocks]} if keep else None
        return AgentTurn(text, calls, provider_state=state)


def _skeleton(block: Json) -> Json:
    """A block as it is kept. A call leaves only its place, since the run may give it a new id."""
    match block["type"]:
        case "tool_use":
            return {"type": "tool_use"}
        case "text":
            return {"type": "text", "text": block["text"]}
    return block


def _assistant_blocks(message: Message) -> list[Json]:
    calls = (
        {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        for call_id, name, arguments in calls_of(message)
    )
    blocks = []
    for block in state_of(message, "anthropic") or [{"type": "text", "text": text_of(message)}]:
        if block["type"] == "tool_use":
            block = next(calls, None)
        if block and (block["type"] != "text" or (block["text"] or "").strip()):
            blocks.append(block)
    return [*blocks, *calls]


class _Events(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: Json = {}
        self._stop_reason = self._model = None

    def add(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._usage = event["message"].get("usage") or {}
                self._model = event["message"].get("model")
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                self._spend(json.dumps(block))
                return str(block.get("text") or "") if block["type"] == "text" else ""
            case "content_block_delta" if name := _DELTA_FIELDS.get(event["delta"]["type"]):
                piece = self._collect(self._pieces[event["index"], name], event["delta"][name])
                return piece if name == "text" else ""
            case "message_delta":
                usage = event.get("usage") or {}
                self._usage |= {name: value for name, value in usage.items() if value is not None}
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self.complete = self._stop_reason is not None
        return ""

    def document(self) -> Json:
        for (index, name), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if name != "partial_json":
                block[name] = (block.get(name) or "") + text
            elif text:
                block["input"] = parse_arguments(text)
        content = list(self._blocks.values())
        ending = {"stop_reason": self._stop_reason, "usage": self._usage}
        return {"model": self._model, "content": content, **ending}


def _without_bounds(schema: Json) -> Json:
    """Of all bounds, Anthropic takes only a `minItems` of 0 or 1. The prompt has the others."""
    refused = BOUND_KEYS.get(str(schema.get("type")), ())
    kept = {key: each for key, each in schema.items() if key not in refused}
    return kept | {"minItems": 1} if schema.get("minItems") else kept
