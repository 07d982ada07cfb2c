"""A workflow's inputs as its user writes them: on the command line, or in rows and cases.

This is the only code that takes a path for a file. What comes over HTTP never gets here.
"""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Self, get_args, get_origin

from runtime_support import TAG, File, InputError, InputSpec, bare, labels_of, members_of

from .source import quote
from .strict_json import read_json

Load = Callable[[str], File]


class TextForm:
    """How a value of some type is written in a flag or a cell."""

    def __init__(self, annotation: object) -> None:
        self.kind, self.labels = bare(annotation), labels_of(annotation)
        self.is_text = self.kind in (str, File) or bool(self.labels)
        """Whether the text is the value, or its path. For any other type, it is JSON."""
        self.is_list = get_origin(self.kind) is list
        self.is_files = self.is_list and bare(get_args(self.kind)[0]) is File

    @classmethod
    def of_input(cls, spec: InputSpec, name: str) -> Self:
        return cls(spec.shapes[name].annotation if name in spec.shapes else str)


def inputs_from_json(document: str | bytes, spec: InputSpec) -> Any:
    """Without an `inputs` block every input is text, so a number stays as it was written."""
    return read_json(document, numbers_as_text=spec.defaults is None)


def loader(beside: str | None = None) -> Load:
    """Reads paths that are relative to the file `beside`, or else to the working directory."""
    folder = os.path.dirname(beside) if beside and os.path.isfile(beside) else ""
    if folder.startswith(("/dev", "/proc")):  # As /dev/stdin is, when it comes from a file.
        folder = ""

    def load(path: str) -> File:
        path = os.path.join(folder, os.path.expanduser(path))
        try:
            return File.from_path(path)
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"cannot read the file {quote(path)}: {why}") from None

    return load


def with_files(inputs: dict[str, Any], spec: InputSpec, load: Load) -> dict[str, Any]:
    """The inputs with a `File` for each path. Checking all else is left to the run."""
    loaded = dict(inputs)
    for name, shape in spec.shapes.items():
        if name in inputs and shape.has_files:
            try:
                loaded[name] = _loaded(inputs[name], shape.annotation, load)
            except InputError as error:
                raise InputError(f"input {name}: {error}") from None
    return loaded


def _loaded(value: Any, annotation: Any, load: Load) -> Any:
    annotation = bare(annotation)
    if annotation is File and isinstance(value, str):
        if not value:
            raise InputError("the path of the file is empty")
        return load(value)
    if get_origin(annotation) is list and isinstance(value, list):
        return [_loaded(each, get_args(annotation)[0], load) for each in value]
    if not isinstance(value, dict):
        return value
    record = members_of(annotation).get(str(value.get(TAG)), annotation)
    fields = dataclasses.fields(record) if dataclasses.is_dataclass(record) else ()
    types = {each.metadata.get("name", each.name): each.type for each in fields}
    return {key: _loaded(each, types.get(key), load) for key, each in value.items()}
