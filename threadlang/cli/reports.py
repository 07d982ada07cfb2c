"""Diagnostics in the forms that other programs read."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ..source import Diagnostic, Span
from ..terminal import as_json, printable, write_result

_GITHUB_LEVELS = {"error": "error", "warning": "warning", "hint": "notice"}
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def print_json(diagnostics: Sequence[Diagnostic]) -> None:
    write_result(as_json([*map(_fields, diagnostics)]))


def print_github(diagnostics: Sequence[Diagnostic]) -> None:
    """Workflow commands, which GitHub Actions shows beside the lines of a pull request."""
    for found in diagnostics:
        write_result(_annotation(found))


def _fields(found: Diagnostic) -> dict[str, object]:
    end = _end_of(found)
    return {
        "path": found.source and found.source.path,
        "line": found.line,
        "column": found.column,
        "end_line": end.line,
        "end_column": end.column,
        "json_path": found.span and found.span.json_path,
        "severity": found.severity,
        "message": found.message,
        "hint": found.hint or None,
        "notes": found.notes,
    }


def _annotation(found: Diagnostic) -> str:
    end, path = _end_of(found), found.source and found.source.path
    place: dict[str, object] = {"file": path and _in_repository(path), "line": found.line}
    if found.line == end.line:  # GitHub takes columns only within one line.
        place |= {"col": found.column, "endColumn": end.column}
    place |= {"endLine": end.line, "title": found.span and found.span.json_path}
    properties = ",".join(
        f"{key}={printable(str(value)).translate(_PROPERTY_ESCAPES)}"
        for key, value in place.items()
        if value
    )
    lines = [found.message, *(f"note: {note}" for note in found.notes)]
    if found.hint:
        lines.append(f"hint: {found.hint}")
    message = printable("\n".join(lines)).translate(_MESSAGE_ESCAPES)
    return f"::{_GITHUB_LEVELS[found.severity]} {properties}::{message}"


def _in_repository(path: str) -> str:
    """GitHub finds a file from the root of the checkout, whichever folder a job runs in."""
    return os.path.relpath(path, os.environ.get("GITHUB_WORKSPACE") or None).replace(os.sep, "/")


def _end_of(found: Diagnostic) -> Diagnostic:
    """The same diagnostic, pointing just past the text that it marks."""
    span = found.span
    return replace(found, span=span and Span(span.end, span.end, span.json_path))
