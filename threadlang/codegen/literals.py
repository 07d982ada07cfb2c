"""Text as Python literals. All of a source file's text reaches a module through `_escape`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_WIDTH = 72
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


class Placeholder(NamedTuple):
    code: str


def _escape(text: str) -> str:
    if text.isprintable() and '"' not in text and "\\" not in text:
        return text
    return "".join(
        _ESCAPES.get(char) or (char if char.isprintable() else ascii(char)[1:-1]) for char in text
    )


def literal(value: object) -> str:
    """A scalar, on one line."""
    return f'"{_escape(value)}"' if isinstance(value, str) else repr(value)


def pattern(regex: str) -> str:
    """A regular expression, raw where that keeps it as it was written."""
    raw = "\\" in regex and regex.isprintable() and '"' not in regex and not regex.endswith("\\")
    return f'r"{regex}"' if raw else literal(regex)


def text(parts: Sequence[str | Placeholder], between: str = " ") -> str:
    """A string or f-string. A long one is in pieces, each of which ends up on its own line."""
    words: list[str | Placeholder] = []
    for part in parts:
        words += re.findall(r"[^ \n]+ ?\n*|[ \n]+", part) if isinstance(part, str) else [part]
    widths = [len(_escape(w)) if isinstance(w, str) else len(w.code) + 2 for w in words]
    if sum(widths) <= _WIDTH:
        return _piece(words)
    lines: list[list[str | Placeholder]] = [[]]
    used = 0
    for word, width in zip(words, widths, strict=True):
        if lines[-1] and used + width > _WIDTH:
            lines.append([])
            used = 0
        lines[-1].append(word)
        used += _WIDTH if isinstance(word, str) and word.endswith("\n") else width
    return between.join(map(_piece, lines))


def _piece(words: Sequence[str | Placeholder]) -> str:
    if all(isinstance(word, str) for word in words):
        return literal("".join(map(str, words)))
    body = (
        _escape(word).replace("{", "{{").replace("}", "}}")
        if isinstance(word, str)
        else f"{{{word.code}}}"
        for word in words
    )
    return f'f"{"".join(body)}"'


def docstring(doc: str) -> list[str]:
    """The lines of a docstring, or none for no text."""
    lines = [_escape(line.rstrip()) for line in doc.strip().split("\n")]
    if len(lines) > 1 and lines[1]:  # A section with no summary above it.
        lines.insert(0, "")
    if len(lines) > 1:
        return [f'"""{lines[0]}', *lines[1:], '"""']
    return [f'"""{lines[0]}"""'] if lines[0] else []
