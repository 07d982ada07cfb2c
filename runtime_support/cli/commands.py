"""Running a function as a command: its flags, its errors and its exit code.

A command is a function annotated as for typer. A parameter whose type is a dataclass stands for
that class's fields, so that commands can share a group of flags:

    def serve(store: Annotated[str, Option()], backend: BackendFlags) -> None: ...

It returns its exit code, or None for 0.
"""

import dataclasses
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NoReturn

import typer

from ..errors import Suspended, WorkflowError
from .terminal import note, use_utf8

Command = Callable[..., int | None]

FAILED = 1
BAD_USAGE = 2
WAITING = 3

_HELP = {"help_option_names": ["-h", "--help"]}


class UsageError(Exception):
    """A flag, or a file that a flag names, is wrong."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a command as Ctrl-C does."""


def run_command(command: Command, name: str, args: Sequence[str] | None = None) -> NoReturn:
    """Parse `args`, or else this process's arguments, call `command` and exit."""
    use_utf8()
    words = sys.argv[1:] if args is None else args
    try:
        signal.signal(signal.SIGTERM, _terminate)
        values = _parse(command, words, name)
        code = _call_with(command, values)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. What is still buffered must not fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = FAILED
    except (UsageError, WorkflowError, OSError, KeyboardInterrupt) as error:
        code = report(error)
    sys.exit(code or 0)


def offer_commands(name: str, about: str, summaries: Mapping[str, str]) -> NoReturn:
    """Answer arguments that start with no command: the help, the version or a usage error."""

    def program(context: typer.Context, version: VersionFlag = False) -> None:
        context.fail("the command must be the first argument")

    app = typer.Typer(add_completion=False, rich_markup_mode=None, no_args_is_help=True)
    app.callback(help=about, context_settings=_HELP)(program)
    for command, summary in summaries.items():
        app.command(command, short_help=summary)(lambda: None)
    run_command(lambda: typer.main.get_command(app).main(prog_name=name), name, [])


def _show_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"threadlang {metadata.version('threadlang')}")
        raise typer.Exit


VersionFlag = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
]


def report(error: BaseException) -> int:
    """Say why a command ended early, and give its exit code."""
    if isinstance(error, KeyboardInterrupt):
        note("interrupted")
        return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)
    if isinstance(error, Suspended):
        note(str(error))
        return WAITING
    note(f"error: {explain(error)}")
    return BAD_USAGE if isinstance(error, UsageError) else FAILED


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return place + error.strerror
    return str(error)


def _terminate(_signal: int, _frame: object) -> NoReturn:
    raise Terminated


def _parse(command: Command, words: Sequence[str], name: str) -> dict[str, Any]:
    """The value of each parameter. After help or a usage error, this exits."""
    parsed: list[dict[str, Any]] = []

    def keep(**values: Any) -> None:
        parsed.append(values)

    parameters = [*parameters_of(command)]
    vars(keep)["__signature__"] = inspect.Signature(parameters)
    keep.__annotations__ = {each.name: each.annotation for each in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(help=inspect.getdoc(command), context_settings=_HELP)(keep)
    try:
        typer.main.get_command(app).main(words, name)
    except SystemExit:
        if not parsed:
            raise
    return parsed[0]


def _members(target: Callable[..., object]) -> list[inspect.Parameter]:
    return [*inspect.signature(target, eval_str=True).parameters.values()]


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)


def parameters_of(target: Callable[..., object]) -> Iterator[inspect.Parameter]:
    for parameter in _members(target):
        if _is_group(parameter):
            yield from parameters_of(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call_with(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    arguments = {
        each.name: _call_with(each.annotation, values) if _is_group(each) else values[each.name]
        for each in _members(target)
    }
    return target(**arguments)
