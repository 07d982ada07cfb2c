"""A streamed chat completion, put together again. Servers differ most in how they send calls."""

import json
from dataclasses import dataclass, field
from typing import Any

from .wire import Assembler, Json, parse_arguments

REASONING_TEXTS = ("reasoning_content", "reasoning")
"""Where a message has its reasoning: for DeepSeek, and for vLLM and Ollama."""
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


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
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    in_part = any(isinstance(part, dict) and part.get("type") == "refusal" for part in parts)
    return in_part or bool(message.get("refusal"))


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: object = None
    named_again: bool = False
    """Whether its name came again after the last of its arguments."""

    def is_whole(self) -> bool:
        last = next(filter(None, map(str.strip, reversed(self.arguments))), "")
        return last.endswith("}") and isinstance(parse_arguments("".join(self.arguments)), dict)


class Chunks(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._content: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[tuple[Json, list[str]]] = []
        self._refused = False
        self._calls: list[_Call] = []
        self._latest: dict[tuple[object, str], _Call] = {}
        """The latest call with an index and an id, or with an index and any id."""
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
        self._refused |= refuses(delta)
        for name in REASONING_TEXTS:
            if isinstance(piece := delta.get(name), str):
                self._collect(self._reasoning.setdefault(name, []), piece)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for entry in delta.get("tool_calls") or ():
            self._add_to_call(entry)
        return self._collect(self._content, text_in(delta.get("content")))

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter sends a block of reasoning in pieces, and its signature last."""
        name = _DETAIL_TEXTS.get(detail.get("type", ""))
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if name and same and not last.get("signature"):
            last.update({key: value for key, value in detail.items() if value})
        else:
            self._spend(len(json.dumps(detail)))
            self._details.append((detail, []))
        if name:
            self._collect(self._details[-1][1], detail.get(name))

    def _add_to_call(self, entry: Json) -> None:
        function, index = entry.get("function") or {}, entry.get("index")
        call_id, name = entry.get("id") or "", function.get("name") or ""
        piece = function.get("arguments")
        piece = piece or "" if isinstance(piece, str | None) else json.dumps(piece)
        before = self._latest.get((index, call_id)) or self._latest.get((index, ""))
        if before is None and self._calls and piece and not name:
            before = self._unfinished(call_id)  # The server numbers the pieces, not the calls.
        if (call := before) is None or self._starts_another(call, index, call_id, name, piece):
            self._spend(len(json.dumps(entry)))
            self._calls.append(call := _Call())
            if before and piece and (before.named_again or not name):  # They came before the piece.
                call.id, call.name = call_id or before.id, name or before.name
        elif _opens(piece) and call.is_whole():
            call.arguments.clear()  # It sent `{}` to begin with, or repeats them all at the end.
        call.id, call.name = call.id or call_id, call.name or name
        call.named_again = not piece and bool(call.named_again or (name and call.arguments))
        call.extra_content = entry.get("extra_content") or call.extra_content
        self._latest[index, call.id] = self._latest[index, ""] = call
        self._collect(call.arguments, piece)

    def _unfinished(self, call_id: str) -> _Call | None:
        last = self._calls[-1]
        return last if call_id in ("", last.id) and not last.is_whole() else None

    @staticmethod
    def _starts_another(call: _Call, index: object, call_id: str, name: str, piece: str) -> bool:
        """Calls may share an index or an id or have neither, and each piece may have the name."""
        if name and call.name and name != call.name:
            return True
        new_id = bool(call_id and call.id and call_id != call.id)
        if not piece:
            if new_id:
                return bool(name) or index is None or call.is_whole()
            return bool(name and call.name and index is None and not (call_id or call.arguments))
        if not _opens(piece):
            return False
        if not call.is_whole():
            return new_id and bool(name)
        if new_id or call.named_again or (name and not call_id):
            return True
        so_far = parse_arguments("".join(call.arguments))
        return bool(so_far) and so_far != parse_arguments(piece)

    def document(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        message["content"], message["refusal"] = "".join(self._content), self._refused
        message["reasoning_details"] = [
            detail | ({_DETAIL_TEXTS[detail["type"]]: "".join(pieces)} if pieces else {})
            for detail, pieces in self._details
        ]
        message["tool_calls"] = [
            {
                "id": call.id,
                "function": {"name": call.name, "arguments": "".join(call.arguments)},
                "extra_content": call.extra_content,
            }
            for call in self._calls
            if call.name or call.arguments
        ]
        choice = {"message": message, "finish_reason": self._finish_reason}
        return {"model": self._model, "choices": [choice], "usage": self._usage}


def _opens(piece: str) -> bool:
    return piece.lstrip().startswith("{")
