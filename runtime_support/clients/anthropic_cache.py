"""Marking a Messages body for Anthropic's prompt cache. The text of the body stays as it is."""

import json
from itertools import accumulate, pairwise

from ..core.calls import ModelRequest
from ..core.sharing import files_span
from ..limits import MIN_CACHED_CHARS
from .wire import Json

_MARK = {"cache_control": {"type": "ephemeral"}}


def mark_for_cache(body: Json, request: ModelRequest) -> None:
    """Up to two shared starts and two turns, since a request may have four marks."""
    system, messages = request.system or "", body["messages"]
    if ends := [end for end in request.shared if end <= len(system)]:
        body["system"] = _cut(system, ends)
    before_prompt = len(system) + files_span(request)
    if ends := [end - before_prompt for end in request.shared if end > len(system)]:
        *files, prompt = as_blocks(messages[0]["content"])
        if prompt.get("text") == request.prompt:
            files[-1:] = [block | _MARK if 0 in ends else block for block in files[-1:]]
            messages[0]["content"] = [*files, *_cut(request.prompt, ends)]
    if (request.tools or request.history) and _is_long(body):  # Another turn is expected.
        # The turn before is marked again, because a lookup goes back only 20 blocks from a mark.
        for message in [each for each in messages if each["role"] == "user"][-2:]:
            blocks = as_blocks(message["content"])
            if blocks and blocks[-1].get("text", "no text").strip():
                message["content"] = [*blocks[:-1], blocks[-1] | _MARK]


def as_blocks(content: list[Json] | str) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _is_long(body: Json) -> bool:
    parts = body.get("system"), body.get("tools"), *body["messages"]
    return any(size >= MIN_CACHED_CHARS for size in accumulate(len(json.dumps(p)) for p in parts))


def _cut(text: str, ends: list[int]) -> list[Json]:
    """The text as blocks, with a mark at each end. The API refuses a block of white space."""
    edges = pairwise(sorted({0, *ends, len(text)}))
    blocks = [{"type": "text", "text": text[a:b], **(_MARK if b in ends else {})} for a, b in edges]
    return blocks if all(str(block["text"]).strip() for block in blocks) else as_blocks(text)
