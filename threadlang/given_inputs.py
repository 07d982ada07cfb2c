"""A workflow's inputs as users write them: as JSON, or each as a piece of text."""

from typing import Any, Literal, get_origin

from runtime_support import File, InputSpec, bare

from .strict_json import read_json


def inputs_from_json(document: str | bytes, spec: InputSpec) -> Any:
    """Without an `inputs` block every input is text, so a number stays as it was written."""
    return read_json(document, numbers_as_text=spec.defaults is None)


def is_text(spec: InputSpec, name: str) -> bool:
    """Whether this input's text is its value, or its path. For any other type, it is JSON."""
    annotation = spec.shapes[name].annotation if name in spec.shapes else str
    annotation = bare(annotation)
    return annotation in (str, File) or get_origin(annotation) is Literal
