"""A prompt with its files in each provider's form, and the limits that Anthropic publishes.

The files go first. Models answer better so, and calls that share a file share a prefix to cache.
"""

import json
from collections.abc import Sequence
from typing import Any

from ..contracts.files import IMAGES, PDF, File
from ..core.attachments import FileLimits, is_text

Parts = list[dict[str, Any]]

_MB = 1024 * 1024

# Anthropic measures base64: 10 MB for an image, and 32 MB for a request.
ANTHROPIC_LIMITS = FileLimits(image_bytes=10 * _MB * 3 // 4, total_bytes=32_000_000 * 3 // 4)
BEDROCK_LIMITS = ANTHROPIC_LIMITS._replace(image_bytes=5 * _MB * 3 // 4)


def for_anthropic(files: Sequence[File], prompt: str) -> Parts:
    def part(file: File) -> dict[str, Any]:
        source = (
            {"type": "text", "media_type": "text/plain", "data": file.text}
            if is_text(file)
            else {"type": "base64", "media_type": file.media_type, "data": file.base64}
        )
        if file.media_type in IMAGES:
            return {"type": "image", "source": source}
        return {"type": "document", "source": source, "title": file.name[:500]}

    return [*map(part, files), *_text("text", prompt)]


def for_chat(files: Sequence[File], prompt: str) -> Parts:
    def part(file: File) -> dict[str, Any]:
        if is_text(file):
            return {"type": "text", "text": _quoted(file)}
        if file.media_type == PDF:
            return {"type": "file", "file": {"filename": _pdf_name(file), "file_data": _url(file)}}
        return {"type": "image_url", "image_url": {"url": _url(file)}}

    return [*map(part, files), *_text("text", prompt)]


def for_responses(files: Sequence[File], prompt: str) -> Parts:
    def part(file: File) -> dict[str, Any]:
        if is_text(file):
            return {"type": "input_text", "text": _quoted(file)}
        if file.media_type == PDF:
            return {"type": "input_file", "filename": _pdf_name(file), "file_data": _url(file)}
        return {"type": "input_image", "image_url": _url(file), "detail": "auto"}

    return [*map(part, files), *_text("input_text", prompt)]


def _text(kind: str, prompt: str) -> Parts:
    return [{"type": kind, "text": prompt}] if prompt.strip() else []  # An empty one is refused.


def _quoted(file: File) -> str:
    """Servers join text parts, so this shows the model where a file ends."""
    return f"<file name={json.dumps(file.name, ensure_ascii=False)}>\n{file.text}\n</file>\n"


def _pdf_name(file: File) -> str:
    """OpenAI goes by a name's ending."""
    return file.name if file.name.lower().endswith(".pdf") else f"{file.name}.pdf"


def _url(file: File) -> str:
    return f"data:{file.media_type};base64,{file.base64}"
