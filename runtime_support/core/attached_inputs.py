"""Refusing, before a run's first call, an input file that a later step could not send."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from ..contracts.files import File, files_in
from ..errors import InputError, SetupError
from .attachments import FileLimits, file_problem
from .config import Config
from .model_steps import ModelStep
from .steps import AnyStep


@runtime_checkable
class _Call(Protocol):
    """A `call` step, whose module imports this one."""

    files: Mapping[str, Sequence[str]]
    workflow: Any


def check_attached(steps: Iterable[AnyStep], inputs: Any, config: Config | None) -> None:
    """`inputs` are JSON. Without a `config`, refuse only what no provider takes."""
    for step in steps:
        if isinstance(step, ModelStep):
            for files in _sent_together(step.attaches, inputs):
                _check(step, files, config)
        elif isinstance(step, _Call):
            for name, paths in step.files.items():
                for value in (value for path in paths for value in _values_at(path, inputs)):
                    check_attached(step.workflow.steps.values(), {name: value}, config)


def _check(step: ModelStep[Any], files: list[File], config: Config | None) -> None:
    """It is enough if one of the step's models takes them, since the others are passed over."""
    limits: list[FileLimits | None] = [FileLimits()]
    if config:
        clients = [config.client.client_of(model.provider) for model in step.models(config)]
        limits = [client.file_limits for client in clients]
    problems = [file_problem(each, files) for each in limits]
    if files and all(problems):
        kind = SetupError if limits[0] is None else InputError
        raise kind(f"step '{step.name}' cannot attach its input: {problems[0]}")


def _sent_together(paths: Sequence[str], inputs: Any) -> Iterator[list[File]]:
    """The files that are in every call of a step, alone and with those of each pass."""
    always = [*files_in([_values_at(path, inputs) for path in paths if "[]" not in path])]
    yield always
    for path in paths:
        for value in _values_at(path, inputs) if "[]" in path else ():
            yield [*always, *files_in(value)]


def _values_at(path: str, inputs: Any) -> list[Any]:
    """What a path such as `order.scan` reads. With `[]`, as in `pages[]`, a value for each item."""
    found = [inputs]
    for part in path.replace("[]", ".[]").split("."):
        if part == "[]":
            found = [item for each in found for item in (each if type(each) is list else [each])]
        else:
            found = [each.get(part) for each in found if isinstance(each, dict)]
    return found
