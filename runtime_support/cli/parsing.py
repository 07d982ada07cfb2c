"""From the words of a command line to the values of a command's parameters.

typer defines the syntax, and gives all help and every usage error. But importing it takes longer
than the rest of a short run, so a line that is plainly valid is read without it.
"""

import re
from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

from ..shapes import non_null

_PLAIN_SETTINGS = {"help", "metavar", "min"}


class Option:
    """Stands for `typer.Option` with the same arguments, without importing it."""

    def __init__(self, *names: str, **settings: Any) -> None:
        self.names = names
        self.settings = settings


class Argument(Option):
    """The same for `typer.Argument`."""


def parse(
    parameters: Sequence[Parameter], words: Sequence[str], name: str, summary: str | None
) -> dict[str, Any]:
    """The value of each parameter. After help or a usage error, this exits."""
    values = read_plainly(parameters, words)
    return read_with_typer(parameters, words, name, summary) if values is None else values


def read_with_typer(
    parameters: Sequence[Parameter], words: Sequence[str], name: str, summary: str | None
) -> dict[str, Any]:
    import typer

    def translated(parameter: Parameter) -> Parameter:
        kind, mark = _parts(parameter)
        if mark is None:
            return parameter
        make = typer.Argument if isinstance(mark, Argument) else typer.Option
        return parameter.replace(annotation=Annotated[kind, make(*mark.names, **mark.settings)])

    parsed: list[dict[str, Any]] = []

    def keep(**values: Any) -> None:
        parsed.append(values)

    parameters = [*map(translated, parameters)]
    vars(keep)["__signature__"] = Signature(parameters)
    keep.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(help=summary, context_settings={"help_option_names": ["-h", "--help"]})(keep)
    try:
        typer.main.get_command(app).main(words, name)
    except SystemExit:
        if not parsed:
            raise
    return parsed[0]


def read_plainly(parameters: Sequence[Parameter], words: Sequence[str]) -> dict[str, Any] | None:
    """What typer would give, or None wherever there could be any doubt."""
    options: dict[str, Parameter] = {}
    arguments: list[Parameter] = []
    for each in parameters:
        kind, mark = _parts(each)
        if mark is None or mark.settings.keys() - _PLAIN_SETTINGS:
            return None
        if isinstance(mark, Argument):
            arguments.append(each)
        else:
            options |= dict.fromkeys(mark.names or [f"--{each.name.replace('_', '-')}"], each)

    values = {each.name: each.default for each in parameters}
    rest = iter(words)
    for word in rest:
        flag, equals, text = word.partition("=") if word.startswith("--") else (word, "", "")
        if flag in options:
            parameter = options[flag]
        elif arguments and not word.startswith("-"):
            parameter, equals, text = arguments[0], "=", word
        else:
            return None
        kind, mark = _parts(parameter)
        if kind is bool:
            value = None if equals else True
        else:
            text = text if equals else next(rest, "")
            value = _value(kind, text, mark.settings.get("min", 0) if mark else 0)
        if value is None:
            return None
        if kind == list[str] or non_null(kind) == list[str]:
            earlier = values[parameter.name]
            values[parameter.name] = [*earlier, value] if isinstance(earlier, list) else [value]
        else:
            values[parameter.name] = value
            arguments = [each for each in arguments if each is not parameter]
    return None if Parameter.empty in values.values() else values


def _parts(parameter: Parameter) -> tuple[Any, Option | None]:
    """A parameter's type, and its mark if that is one of ours."""
    annotated = get_origin(parameter.annotation) is Annotated
    kind, mark, *_ = get_args(parameter.annotation) if annotated else (parameter.annotation, None)
    return kind, mark if isinstance(mark, Option) else None


def _value(kind: Any, text: str, least: float) -> Any:
    kind = non_null(kind) or kind
    if kind in (str, list[str]):
        return text or None
    if get_origin(kind) is Literal:
        return text if text in get_args(kind) else None
    if kind in (int, float) and re.fullmatch("[1-9][0-9]{0,8}", text) and int(text) >= least:
        return kind(text)
    return None
