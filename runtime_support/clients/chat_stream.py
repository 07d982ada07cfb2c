"""A streamed chat completion, put together again."""

import json
from dataclasses import dataclass, field
from typing import Any

from .streamed_calls import Piece, StreamedCalls
from .wire import Assembler, Json

REASONING_TEXTS = ("reasoning_content", "reasoning")
"""Where a message has its reasoning: for DeepSeek, and for vLLM and Ollama."""
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}
"""The kinds of OpenRouter's `reasoning_details` that come in pieces, and the key of the text."""


def text_in(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError
    return "".join(
        part if isinstance(part, str) else part["text"]
        for part in content
        if isinstance(part, str) or part.get("type", "text") in ("text", "output_text")
    )


def refuses(message: Json) -> bool:
    if message.get("refusal"):
        return True
    parts = message.get("content")
    return isinstance(parts, list) and any(
        isinstance(part, dict) and part.get("type") == "refusal" for part in parts
    )


@dataclass
class _Detail:
    """One block of `reasoning_details`. Its text comes in pieces, and its signature last."""

    block: Json
    pieces: list[str] = field(default_factory=list)

    def goes_on_with(self, more: Json) -> bool:
        is_same = all(self.block.get(key) == more.get(key) for key in ("type", "index"))
        return is_same and more.get("type") in _DETAIL_TEXTS and not self.block.get("signature")

    def whole(self) -> Json:
        if not self.pieces:
            return self.block
        return self.block | {_DETAIL_TEXTS[self.block["type"]]: "".join(self.pieces)}


class Chunks(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._content: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[_Detail] = []
        self._calls = StreamedCalls()
        self._refused = False
        self._finish_reason: str | None = None
        self._usage = self._model = None

    def add(self, event: Json) -> str:
        self._usage = event.get("usage") or self._usage
        self._model = event.get("model") or self._model
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        if reason := "error" if choice.get("error") else choice.get("finish_reason"):
            self.complete = True
            if self._finish_reason in (
                None,
                "stop",
                "tool_calls",
            ):  # A gateway adds its own "stop".
                self._finish_reason = reason
        delta = choice.get("delta") or {}
        self._refused |= refuses(delta)
        for name in REASONING_TEXTS:
            if isinstance(text := delta.get(name), str):
                self._collect(self._reasoning.setdefault(name, []), text)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for entry in delta.get("tool_calls") or ():
            piece = Piece.of(entry)
            begins_a_call = self._calls.add(piece)
            self._spend(json.dumps(entry) if begins_a_call else piece.arguments)
        return self._collect(self._content, text_in(delta.get("content")))

    def _add_detail(self, sent: Json) -> None:
        if self._details and self._details[-1].goes_on_with(sent):
            self._details[-1].block.update({key: value for key, value in sent.items() if value})
        else:
            self._spend(json.dumps(sent))
            self._details.append(_Detail(sent))
        if key := _DETAIL_TEXTS.get(sent.get("type", "")):
            self._collect(self._details[-1].pieces, sent.get(key))

    def document(self) -> Json:
        message = {
            **{name: "".join(pieces) for name, pieces in self._reasoning.items()},
            "content": "".join(self._content),
            "refusal": self._refused,
            "reasoning_details": [detail.whole() for detail in self._details],
            "tool_calls": self._calls.entries(),
        }
        choice = {"message": message, "finish_reason": self._finish_reason}
        return {"model": self._model, "choices": [choice], "usage": self._usage}
