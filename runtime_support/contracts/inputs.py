"""Checking a run's inputs before anything is paid for."""

from collections.abc import Mapping
from typing import Annotated, Any, NoReturn, NotRequired, get_args, get_origin

from ..errors import InputError
from .annotations import mark_of
from .shapes import Mismatch, Shape
from .values import plain, tags_of


class _Given(dict[str, Any]):
    """Inputs of which some may be absent, because only some paths read them."""

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"missing input: {name}, which this path of the workflow reads")


class InputSpec:
    """The inputs of a workflow, from its `Inputs` TypedDict.

    `defaults` is None without an `inputs` block. Then every input is text, and others are ignored.
    An input with a description has the type `Annotated[T, "description"]`.
    """

    def __init__(self, typed_dict: Any, defaults: Mapping[str, object] | None) -> None:
        self.defaults = defaults
        self.shapes: dict[str, Shape] = {}
        self.descriptions: dict[str, str] = {}
        for name, hint in typed_dict.__annotations__.items():
            if get_origin(hint) is NotRequired:
                (hint,) = get_args(hint)
            if description := mark_of(hint, str):
                self.descriptions[name] = description
                marked = get_args(hint)[:-1]
                hint = Annotated[marked] if len(marked) > 1 else marked[0]
            self.shapes[name] = Shape(hint, exact=True)
        self.tags = tags_of({name: shape.annotation for name, shape in self.shapes.items()})
        self.required = [name for name in self.shapes if name in typed_dict.__required_keys__]

    def plain(self, inputs: Mapping[str, object]) -> dict[str, Any]:
        """The JSON of some inputs."""
        found: dict[str, Any] = plain(inputs, float("inf"), self.tags)
        return found

    def known(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """A stored run's inputs, without any that an edit of the workflow has removed."""
        return {k: v for k, v in stored.items() if k in self.shapes or self.defaults is None}

    def check(self, given: Any) -> Any:
        """A checked copy of the inputs, with defaults filled in."""
        if self.defaults is None and type(given) is dict:
            for name in self.shapes:
                if type(given.get(name)) is not str:
                    break
            else:
                return given.copy()
        if not isinstance(given, Mapping):
            raise InputError(f"inputs must map names to values, not be a {type(given).__name__}")
        problems = []
        if missing := [name for name in self.required if name not in given]:
            problems.append(f"missing input: {', '.join(missing)}")
        unknown = [str(name) for name in given if name not in self.shapes]
        if unknown and (missing or self.defaults is not None):
            known = ", ".join(self.shapes) or "none"
            problems.append(f"unknown input: {', '.join(unknown)} (the inputs are: {known})")
        checked = _Given(given)
        for name, shape in self.shapes.items():
            if name in given:
                value = given[name]
            elif self.defaults is None or name in missing:
                continue
            else:
                value = self.defaults.get(name)
            if self.defaults is None and type(value) in (int, float):
                value = str(value)
            try:
                checked[name] = shape.convert(value, name)
            except Mismatch as error:
                problems.append(f"invalid input: {error}")
        if problems:
            raise InputError("; ".join(problems))
        return checked
