"""A run's inputs, from `--inputs FILE` and `--input NAME=VALUE`."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from runtime_support import InputError, InputSpec

from ..given_inputs import TextForm, inputs_from_json, loader, with_files
from ..strict_json import InvalidJSON, read_json
from .commands import UsageError, as_bad_usage


def read_inputs(spec: InputSpec, file: str | None, pairs: Sequence[str]) -> dict[str, Any]:
    """The file's inputs, with the pairs over them. Their types are checked later."""
    inputs = {}
    if file is not None:
        inputs = read_json_file("--inputs", file, lambda data: inputs_from_json(data, spec))
    if not isinstance(inputs, dict):
        raise UsageError(f'--inputs {file} must hold one JSON object, such as {{"name": "value"}}')
    given: dict[str, Any] = {}
    for pair in pairs:
        # In an ASCII locale, Python leaves the bytes of other characters undecoded.
        pair = pair.encode(errors="surrogateescape").decode(errors="surrogateescape")
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise UsageError(f"--input takes NAME=VALUE, not {pair!r}")
        form = TextForm.of_input(spec, name)
        try:
            if form.is_files and text[:1] != "[" and text != "null":
                given[name] = [*(given.get(name) or ()), text]
            else:
                given[name] = text if form.is_text else read_json(text)
        except InvalidJSON as error:
            hint = f"""; write a list in brackets, as in '{name}=["a", "b"]'""" * form.is_list
            raise UsageError(f"--input {name}, which is not a string, {error}{hint}") from None
    for name, value in (inputs | given).items():
        try:
            json.dumps([name, value], ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise UsageError(f"the input {name!r} is not valid UTF-8 text") from None
    others = {name: value for name, value in inputs.items() if name not in given}
    with as_bad_usage(InputError):
        return inputs | with_files(others, spec, loader(file)) | with_files(given, spec, loader())


def check_inputs(spec: InputSpec, inputs: dict[str, Any]) -> None:
    """Refuse bad inputs before a run starts, and say how to give those that are missing."""
    try:
        spec.check(inputs)
    except InputError as error:
        if missing := [f"--input {name}=VALUE" for name in spec.required if name not in inputs]:
            raise InputError(f"{error}; add {' '.join(missing)}") from None
        raise


def read_json_file(flag: str, file: str, read: Callable[[bytes], Any] = read_json) -> Any:
    """The value in the file that a flag names, where `-` is stdin."""
    with as_bad_usage(OSError, subject=flag), as_bad_usage(InvalidJSON, subject=f"{flag} {file}"):
        return read(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
