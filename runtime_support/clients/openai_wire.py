"""The chat completions format, as OpenAI and the servers that imitate it speak it."""

import json
from dataclasses import dataclass, field
from typing import Any

from ..core.calls import AgentTurn, Message, ModelRequest
from ..trace import Usage
from .failures import Failure, truncated
from .strict_schema import described
from .wire import (
    DEFAULT_MAX_TOKENS,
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


class OpenAIWire(Wire):
    def __init__(
        self, request: ModelRequest, max_tokens: int | None, quirks: Quirks, is_openai: bool
    ) -> None:
        super().__init__(request, max_tokens, quirks)
        self._is_openai = is_openai
        self._sent: Json = {}

    def body(self) -> Json:
        request = self.request
        messages = [_message(message) for message in self._messages()]
        if request.system:
            messages.insert(0, {"role": "system", "content": request.system})
        body: Json = {"model": request.model, "messages": messages}
        if self.max_tokens or not self._refused("default limit"):
            modern = self._is_openai or self._refused("max_tokens")
            name = "max_completion_tokens" if modern else "max_tokens"
            body[name] = self.max_tokens or DEFAULT_MAX_TOKENS
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": alias(tool.name),
                        "description": tool.description,
                        "parameters": dict(tool.parameters),
                    },
                }
                for tool in request.tools
            ]
        # Other servers enforce a schema from the first token on, which rules out tool calls.
        if (self._is_openai or not request.tools) and (schema := self._output_schema()):
            body["response_format"] = {"type": "json_schema", "json_schema": described(schema)}
        if request.stream is not None:
            body["stream"] = True
            if not self._refused("stream_options"):
                body["stream_options"] = {"include_usage": True}
        self._sent = body
        return body

    def adapt(self, status: int, complaint: str) -> bool:
        if status in (400, 422):
            if "stream_options" in complaint and "stream_options" in self._sent:
                return self._try_without("stream_options")
            unsupported = "unsupported" in complaint or "not supported" in complaint
            if unsupported and "max_completion_tokens" in complaint and "max_tokens" in self._sent:
                return self._try_without("max_tokens")
            about_limit = ("max_tokens", "max_completion_tokens", "maximum context length")
            if not self.max_tokens and self._limit() and any(s in complaint for s in about_limit):
                return self._try_without("default limit")
        return super().adapt(status, complaint)

    def assembler(self) -> Assembler:
        return _Chunks()

    def usage(self, document: Json) -> Usage:
        usage = document.get("usage") or {}
        details = usage.get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens")
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        sent, written, total = (usage.get(f"{n}_tokens") for n in ("prompt", "completion", "total"))
        if type(sent) is type(written) is type(total) is int and total > sent + written:
            # Gemini and xAI bill reasoning as output, and count it only in the total.
            written, reasoning = total - sent, reasoning or total - sent - written
        return counts(
            input_tokens=sent,
            output_tokens=written,
            reasoning_tokens=reasoning or None,
            cache_read_input_tokens=cached or usage.get("prompt_cache_hit_tokens") or None,
            cache_creation_input_tokens=details.get("cache_write_tokens") or None,
        )

    def turn(self, document: Json) -> AgentTurn:
        choice = document["choices"][0]
        match choice.get("finish_reason"):
            case "length" | "model_length":
                raise truncated(self._limit())
            case "content_filter":
                raise Failure("the provider's content filter withheld the reply (content_filter)")
            case "insufficient_system_resource" | "error" | "abort" as reason:
                raise Failure(f"the provider broke off the reply ({reason})", transient=True)
        message = choice["message"]
        if _refuses(message):
            raise Failure("the model refused to answer (refusal)")
        entries = message.get("tool_calls") or ()
        calls = tuple(
            self._tool_call(e.get("id"), e["function"]["name"], e["function"].get("arguments"))
            for e in entries
        )
        text = _text(message.get("content"))
        return AgentTurn(text, calls, provider_state=_state(message) if calls else None)

    def _limit(self) -> int | None:
        return self._sent.get("max_tokens") or self._sent.get("max_completion_tokens")


def _message(message: Message) -> Json:
    role = message["role"]
    if role == "tool":
        return {key: message[key] for key in ("role", "tool_call_id", "content")}
    if role != "assistant":
        return {"role": role, "content": message["content"]}
    sent: Json = {"role": role, "content": text_of(message)}
    state = state_of(message, "openai") or {}
    if "reasoning_content" in state:
        sent["reasoning_content"] = state["reasoning_content"]
    for number, (call_id, name, arguments) in enumerate(calls_of(message)):
        function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        entry = {"id": call_id, "type": "function", "function": function}
        if extra := state.get("extra_content", {}).get(str(number)):
            entry["extra_content"] = extra
        sent.setdefault("tool_calls", []).append(entry)
    return sent


def _state(message: Json) -> Json | None:
    """What must go back with a turn's tool calls: DeepSeek's reasoning, Gemini's signatures."""
    state: Json = {}
    if isinstance(reasoning := message.get("reasoning_content"), str):
        state["reasoning_content"] = reasoning
    for number, entry in enumerate(message["tool_calls"]):
        if extra := entry.get("extra_content"):
            state.setdefault("extra_content", {})[str(number)] = extra
    return {"openai": state} if state else None


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError
    return "".join(
        part if isinstance(part, str) else part["text"]
        for part in content
        if isinstance(part, str) or part.get("type", "text") in ("text", "output_text")
    )


def _refuses(message: Json) -> bool:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    in_part = any(isinstance(part, dict) and part.get("type") == "refusal" for part in parts)
    return in_part or bool(message.get("refusal"))


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: object = None


class _Chunks(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._content: list[str] = []
        self._reasoning: list[str] | None = None
        self._refused = False
        self._calls: list[_PartialCall] = []
        self._open_calls: dict[object, _PartialCall] = {}
        self._finish_reason = self._usage = self._model = None

    def add(self, event: Json) -> str:
        self._usage = event.get("usage") or self._usage
        self._model = event.get("model") or self._model
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        if reason := choice.get("finish_reason"):
            self._finish_reason, self.complete = reason, True
        delta = choice.get("delta") or {}
        self._refused |= _refuses(delta)
        if (reasoning := delta.get("reasoning_content")) is not None:
            self._reasoning = self._reasoning or []
            self._collect(self._reasoning, reasoning)
        for entry in delta.get("tool_calls") or ():
            self._add_to_call(entry)
        return self._collect(self._content, _text(delta.get("content")))

    def _add_to_call(self, entry: Json) -> None:
        function, index = entry.get("function") or {}, entry.get("index")
        call_id, name = entry.get("id") or "", function.get("name") or ""
        call = self._open_calls.get(index)
        # Some servers give every call the same index, or none, and some repeat the name.
        named_anew = call and name and call.name and (call_id != call.id or not call_id)
        if call is None or (named_anew and (call_id or index is None or name != call.name)):
            self._spend(len(json.dumps(entry)))
            call = self._open_calls[index] = _PartialCall()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        call.extra_content = entry.get("extra_content") or call.extra_content
        piece = function.get("arguments")
        self._collect(call.arguments, piece if isinstance(piece, str | None) else json.dumps(piece))

    def document(self) -> Json:
        message = {
            "content": "".join(self._content),
            "refusal": self._refused,
            "reasoning_content": None if self._reasoning is None else "".join(self._reasoning),
            "tool_calls": [
                {
                    "id": call.id,
                    "function": {"name": call.name, "arguments": "".join(call.arguments)},
                    "extra_content": call.extra_content,
                }
                for call in self._calls
            ],
        }
        choice = {"message": message, "finish_reason": self._finish_reason}
        return {"model": self._model, "choices": [choice], "usage": self._usage}
