"""The chat completions format, as OpenAI and the servers that imitate it speak it."""

import json
import re
from typing import Any

from ..core.calls import AgentTurn, Message, ModelRequest, SettingName, ToolCall
from ..trace import Usage
from .chat_stream import REASONING_TEXTS, Chunks, refuses, text_in
from .failures import MAX_TOKENS, Failure, filtered, model_refused, truncated
from .file_parts import for_chat
from .settings import wording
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

# Each server has its own words for a reply that is not whole, and for one that is.
_TRUNCATED = re.compile(r"length|max_\w*tokens|limit|context")
_BAD_CALL = re.compile(r"function_call_filter|malformed|unexpected_tool")
_FILTERED = re.compile(
    r"filter|safety|recitation|prohibited|blocklist|spii|sensitive|guardrail|toxic|language"
)
_BROKEN_OFF = re.compile(
    r"error|abort|cancel|timeout|insufficient_system_resource|repetition|^other$"
)
_REASONING_REFUSED = re.compile(
    r"messages.{0,200}\breasoning(_content|_details)?\b.{0,60}(unsupported|not permitted)"
)


class OpenAIWire(Wire):
    parts = staticmethod(for_chat)

    def __init__(
        self, request: ModelRequest, max_tokens: int | None, quirks: Quirks, is_openai: bool
    ) -> None:
        super().__init__(request, max_tokens, quirks)
        self._is_openai = is_openai
        self._sent: Json = {}

    def body(self) -> Json:
        request = self.request
        with_reasoning = not self._refused("past reasoning")
        messages = [_message(message, with_reasoning) for message in self._messages()]
        if request.system:
            messages.insert(0, {"role": "system", "content": request.system})
        body: Json = {"model": request.model, "messages": messages}
        if self.max_tokens or not self._refused("default limit"):
            body[self._limit_key()] = self.max_tokens or DEFAULT_MAX_TOKENS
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
        if self._is_openai:  # Some other servers refuse a field that they do not know.
            body |= self._cache_key()
        self._sent = body
        return body

    def setting(self, name: SettingName, value: Any) -> Json | None:
        if name == "max_tokens" and self._limit_key() != name:
            return {self._limit_key(): value}
        return wording(name, value).chat

    def _limit_key(self) -> str:
        modern = self._is_openai or self._refused("max_tokens")
        return "max_completion_tokens" if modern else "max_tokens"

    def adapt(self, status: int, complaint: str) -> bool:
        has_default_limit = not self.max_tokens and self._limit()
        # Some providers count the limit against an account's tokens a minute.
        too_large = status == 413 or (status == 429 and "too large" in complaint)
        if has_default_limit and too_large and "token" in complaint:
            return self._try_without("default limit")
        if status in (400, 422):
            if _REASONING_REFUSED.search(complaint):
                return self._try_without("past reasoning")
            if "stream_options" in complaint and "stream_options" in self._sent:
                return self._try_without("stream_options")
            unsupported = "unsupported" in complaint or "not supported" in complaint
            if unsupported and "max_completion_tokens" in complaint and "max_tokens" in self._sent:
                return self._try_without("max_tokens")
            about_limit = MAX_TOKENS.search(complaint) or "maximum context length" in complaint
            if has_default_limit and about_limit:
                return self._try_without("default limit")
        return super().adapt(status, complaint)

    def assembler(self) -> Assembler:
        return Chunks()

    def usage(self, document: Json) -> Usage:
        usage = document.get("usage") or {}
        details = usage.get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens")
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        sent, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
        total = usage.get("total_tokens")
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
        self._check_finished(choice)
        message = choice["message"]
        if refuses(message):
            raise model_refused()
        calls = tuple(map(self._read_call, message.get("tool_calls") or ()))
        text = text_in(message.get("content"))
        may_go_on = calls or self.request.messages is not None  # An answer may be asked for again.
        return AgentTurn(text, calls, provider_state=_state(message) if may_go_on else None)

    def _check_finished(self, choice: Json) -> None:
        # Gemini adds its own reason, as in "content_filter: RECITATION".
        reason = str(choice.get("finish_reason")).lower().partition(":")[0]
        if _TRUNCATED.search(reason):
            raise truncated(self._limit())
        if _BAD_CALL.search(reason):
            raise Failure("the model made a malformed tool call (function_call_filter)")
        if _FILTERED.search(reason):
            raise filtered()
        if reason == "refusal":
            raise model_refused()
        if found := _BROKEN_OFF.search("error" if choice.get("error") else reason):
            raise Failure(f"the provider broke off the reply ({found[0]})", transient=True)

    def _read_call(self, entry: Json) -> ToolCall:
        function = entry["function"]
        return self._tool_call(entry.get("id"), function["name"], function.get("arguments"))

    def _limit(self) -> int | None:
        return self._sent.get("max_tokens") or self._sent.get("max_completion_tokens")


def _message(message: Message, with_reasoning: bool) -> Json:
    role = message["role"]
    if role == "tool":
        return {key: message[key] for key in ("role", "tool_call_id", "content")}
    if role != "assistant":
        return {"role": role, "content": message["content"]}
    sent: Json = {"role": role, "content": text_of(message)}
    state = state_of(message, "openai") or {}
    if with_reasoning:
        sent |= {name: value for name, value in state.items() if name != "extra_content"}
    for number, (call_id, name, arguments) in enumerate(calls_of(message)):
        function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        entry = {"id": call_id, "type": "function", "function": function}
        if extra := state.get("extra_content", {}).get(str(number)):
            entry["extra_content"] = extra
        sent.setdefault("tool_calls", []).append(entry)
    return sent


def _state(message: Json) -> Json | None:
    """What must go back with an agent's turn: its reasoning, and Gemini's signatures."""
    state = {name: message[name] for name in REASONING_TEXTS if isinstance(message.get(name), str)}
    if details := message.get("reasoning_details"):
        state["reasoning_details"] = details
    for number, entry in enumerate(message.get("tool_calls") or ()):
        if extra := entry.get("extra_content"):
            state.setdefault("extra_content", {})[str(number)] = extra
    return {"openai": state} if state else None
