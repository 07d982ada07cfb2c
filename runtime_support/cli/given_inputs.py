"""A run's inputs, from `--inputs FILE` and `--input NAME=VALUE`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, get_origin

from ..inputs import InputSpec
from ..shapes import non_null
from .commands import UsageError, explain


def read_inputs(spec: InputSpec, file: str | None, pairs: Sequence[str]) -> dict[str, Any]:
    """The file's inputs, with the pairs over them. Checking their types is left to the run."""
    inputs = {} if file is None else _read_file(file)
    for pair in pairs:
        # In an ASCII locale, Python leaves the bytes of other characters undecoded.
        pair = pair.encode(errors="surrogateescape").decode(errors="surrogateescape")
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise UsageError(f"--input takes NAME=VALUE, not {pair!r}")
        typed = name in spec.shapes and not _is_text(spec.shapes[name].annotation)
        subject = f"--input {name}, which is not a string,"
        inputs[name] = parse_json(text, subject) if typed else text
    for name, value in inputs.items():
        try:
            json.dumps([name, value], ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise UsageError(f"the input {name!r} is not valid UTF-8 text") from None
    return inputs


def _read_file(file: str) -> dict[str, Any]:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise UsageError(f"--inputs {explain(error)}") from None
    inputs = parse_json(data, f"--inputs {file}")
    if not isinstance(inputs, dict):
        raise UsageError(f'--inputs {file} must hold one JSON object, such as {{"name": "value"}}')
    return inputs


def _is_text(annotation: object) -> bool:
    annotation = non_null(annotation) or annotation
    return annotation is str or get_origin(annotation) is Literal


def parse_json(document: str | bytes, subject: str) -> Any:
    """JSON that a user wrote. `subject` names it in the error."""
    try:
        return json.loads(document, object_pairs_hook=_without_repeats, parse_constant=_no_constant)
    except UnicodeDecodeError as error:
        raise UsageError(f"{subject} is not UTF-8 text: see byte {error.start + 1}") from None
    except RecursionError:
        raise UsageError(f"{subject} is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{subject} is not valid JSON: {error}") from None


def _no_constant(name: str) -> NoReturn:
    """Python writes NaN for a missing value, which would reach a prompt as `nan`."""
    raise ValueError(f"JSON has no {name}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is repeated")
        members[key] = value
    return members
