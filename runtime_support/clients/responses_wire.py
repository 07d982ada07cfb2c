"""OpenAI's Responses format. The provider stores nothing, so each turn sends all before it."""

import json
from typing import Any

from ..core.calls import AgentTurn, Message, ModelRequest, SettingName
from ..trace import Usage
from .failures import Failure, cut_off, filtered, model_refused, truncated
from .file_parts import for_responses
from .settings import wording
from .strict_schema import described
from .wire import (
    Assembler,
    Json,
    Quirks,
    Wire,
    alias,
    calls_of,
    counts,
    state_of,
    text_of,
)

_ENCRYPTED_REASONING = "reasoning.encrypted_content"


class ResponsesWire(Wire):
    """It sets no limit of its own on a reply, because reasoning counts against one."""

    parts = staticmethod(for_responses)

    def __init__(self, request: ModelRequest, max_tokens: int | None, quirks: Quirks) -> None:
        super().__init__(request, max_tokens, quirks)
        self._sends_reasoning = True

    def body(self) -> Json:
        request = self.request
        items = [item for message in self._messages() for item in self._items(message)]
        body: Json = {"model": request.model, "input": items, "store": False}
        if request.system:
            body["instructions"] = request.system
        if self.max_tokens:
            body["max_output_tokens"] = self.max_tokens
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": alias(tool.name),
                    "description": tool.description,
                    "parameters": dict(tool.parameters),
                    "strict": False,  # or the provider makes every parameter required
                }
                for tool in request.tools
            ]
        if request.messages is not None and not self._refused(_ENCRYPTED_REASONING):
            body["include"] = [_ENCRYPTED_REASONING]
        if schema := self._output_schema():
            body["text"] = {"format": {"type": "json_schema", **described(schema)}}
        if request.stream is not None:
            body["stream"] = True
        return body | self._cache_key()

    def setting(self, name: SettingName, value: Any) -> Json | None:
        return wording(name, value).responses

    def _items(self, message: Message) -> list[Json]:
        if message["role"] == "tool":
            call_id, output = message["tool_call_id"], message["content"]
            return [{"type": "function_call_output", "call_id": call_id, "output": output}]
        if message["role"] != "assistant":
            return [{"role": message["role"], "content": message["content"]}]
        calls = (
            {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": json.dumps(arguments, ensure_ascii=False),
            }
            for call_id, name, arguments in calls_of(message)
        )
        if not (self._sends_reasoning and (kept := state_of(message, "responses"))):
            text = text_of(message)
            kept = [{"type": "message", "role": "assistant", "content": text}] if text else []
        items = []
        for item in kept:
            if item["type"] != "function_call":
                items.append(item)
            elif call := next(calls, None):
                items.append(item | call)
        return [*items, *calls]

    def adapt(self, status: int, complaint: str) -> bool:
        if status == 400 and "encrypted" in complaint:
            if "not supported" in complaint:  # The model does not reason.
                return self._try_without(_ENCRYPTED_REASONING)
            if self._sends_reasoning:  # The run began with another model or account.
                self._sends_reasoning = False
                return True
        return super().adapt(status, complaint)

    def assembler(self) -> Assembler:
        return _Events()

    def usage(self, document: Json) -> Usage:
        usage = document.get("usage") or {}
        read, written = (usage.get(f"{side}_tokens_details") or {} for side in ("input", "output"))
        return counts(
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
            reasoning_tokens=written.get("reasoning_tokens") or None,
            cache_read_input_tokens=read.get("cached_tokens") or None,
            cache_creation_input_tokens=read.get("cache_write_tokens") or None,
        )

    def turn(self, document: Json) -> AgentTurn:
        items = document["output"]
        self._check_finished(document)
        messages = [item for item in items if item["type"] == "message"]
        if any(part["type"] == "refusal" for each in messages for part in each["content"]):
            raise model_refused()
        answers = [each for each in messages if each.get("phase") != "commentary"] or messages
        text = "".join(
            part["text"]
            for each in answers
            for part in each["content"]
            if part["type"] == "output_text"
        )
        calls = tuple(
            self._tool_call(item.get("call_id"), item["name"], item.get("arguments"))
            for item in items
            if item["type"] == "function_call"
        )
        state = None if self.request.messages is None else _state(items)
        return AgentTurn(text, calls, provider_state=state)

    def _check_finished(self, document: Json) -> None:
        status = document.get("status") or "completed"
        if status == "incomplete":
            match (document.get("incomplete_details") or {}).get("reason"):
                case "max_output_tokens":
                    raise truncated(self.max_tokens)
                case "content_filter":
                    raise filtered()
            raise Failure("the provider left the reply unfinished (incomplete)")
        if status != "completed":
            raise Failure("the provider did not complete the reply", transient=status == "failed")


def _state(items: list[Json]) -> Json | None:
    """The items to send back, unless the turn's text and calls say all that they do.

    A call leaves only its place, since the run may give it a new id.
    """
    reasoning = [item for item in items if item["type"] == "reasoning"]
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return None  # The provider would look such an item up by its id, and has stored nothing.
    if all(
        item["type"] in ("message", "function_call") and not item.get("phase") for item in items
    ):
        return None
    kept = []
    for item in items:
        names = ("type", "id") if item["type"] == "function_call" else item
        kept.append({name: item[name] for name in names if item.get(name) is not None})
    return {"responses": kept}


class _Events(Assembler):
    """The last event repeats the whole response, so the pieces are only passed on."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._response: Json = {}

    def add(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta":
                return self._collect([], event["delta"])
            case "response.output_item.done":
                if event["item"]["type"] != "message":
                    self._spend(json.dumps(event["item"]))
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response, self.complete = event["response"], True
        return ""

    def document(self) -> Json:
        if not self._response:
            raise cut_off()
        # Some servers leave the items out of the last event.
        return self._response | {"output": self._response.get("output") or self._items}
