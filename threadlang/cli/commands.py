"""Running a function as a command: its flags, its errors and its exit code.

Each parameter is annotated with an `Option` or an `Argument`. One whose type is a dataclass stands
for that class's fields, so that commands can share a group of flags:

    def serve(store: Annotated[str, Option(metavar="PATH")], backend: BackendFlags) -> None: ...

The docstring is the help. The function returns its exit code, or None for 0.
"""

import dataclasses
import gc
import inspect
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import pairwise
from types import UnionType
from typing import Any, NoReturn, Union, get_args, get_origin

import click

from runtime_support import LLMError, Suspended, WorkflowError

from .. import __version__
from ..terminal import note, printable, use_utf8

FAILED = 1
BAD_USAGE = 2
WAITING = 3

_with_version = click.version_option(
    __version__, message="threadlang %(version)s", help="Show the version."
)


class UsageError(Exception):
    """A flag, or a file that a flag names, is wrong."""


@contextmanager
def as_bad_usage(*kinds: type[Exception], subject: str = "") -> Iterator[None]:
    """Errors of these kinds are mistakes in the command. `subject` goes before their message."""
    try:
        yield
    except kinds as error:
        raise UsageError(f"{subject} {explain(error)}".lstrip()) from None


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a command as Ctrl-C does."""


class Option:
    """A flag. Without `names`, the parameter `max_tokens` is `--max-tokens`.

    `once` leaves it out of the command that is printed for going on after a stop.
    """

    def __init__(
        self,
        *names: str,
        metavar: str | None = None,
        help: str | None = None,
        min: int | None = None,
        max: int | None = None,
        choices: Sequence[str] = (),
        once: bool = False,
        may_be_empty: bool = True,
    ) -> None:
        self.names, self.once = names, once
        self.settings: dict[str, Any] = {"metavar": metavar, "help": help}
        if min is not None:
            self.settings["type"] = click.IntRange(min, max)
        if choices:
            self.settings["type"] = click.Choice(choices)
        if not may_be_empty:
            self.settings["callback"] = _refuse_empty


def _refuse_empty(_context: click.Context, _parameter: click.Parameter, value: object) -> object:
    if value == "":
        raise click.BadParameter("it is empty")
    return value


class Argument(Option):
    """A parameter that is given by its position."""


class OnceOption(click.Option):
    """What click is given for an `Option` with `once`."""


class _DescribedArgument(click.Argument):
    def __init__(self, names: Sequence[str], help: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.description = help


class _Command(click.Command):
    """A command whose help describes its arguments as well as its options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take a word such as `-5` for the last argument, where click would see an unknown flag."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        with_value = {name for each in options if not each.is_flag for name in each.opts}
        for at, (before, word) in enumerate(pairwise(["", *args])):
            if re.match("-[^-A-Za-z]", word) and before not in with_value and "--" not in args:
                return super().parse_args(ctx, [*args[:at], *args[at + 1 :], "--", word])
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if arguments := [each for each in self.params if isinstance(each, _DescribedArgument)]:
            with formatter.section("Arguments"):
                formatter.write_dl([(a.human_readable_name, a.description) for a in arguments])
        super().format_options(ctx, formatter)


def as_command(function: Callable[..., int | None]) -> click.Command:
    def call(**values: Any) -> NoReturn:
        try:
            code = _call_with(function, values)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # The reader has what it wanted, and click exits quietly.
        except (UsageError, WorkflowError, OSError, KeyboardInterrupt) as error:
            code = report(error)
        sys.exit(code or 0)

    parameters = [*map(_for_click, _parameters_of(function))]
    command = _Command(None, callback=call, params=parameters, help=function.__doc__)
    return _with_version(command)


class Commands(click.Group):
    """A program's commands, of which only the one that is asked for is imported.

    `table` gives each name its `module:function` in `package` and its line in the help. Arguments
    that start with a file or a flag go to the command `default`.
    """

    def __init__(
        self,
        package: str,
        about: str,
        table: Mapping[str, tuple[str, str]],
        default: str | None = None,
    ) -> None:
        listed = {name: click.Command(name, short_help=line) for name, (_, line) in table.items()}
        super().__init__(help=about, commands=listed)
        _with_version(self)
        self._package, self._table, self._default = package, table, default

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self._table]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = not args or args[0] in (*self._table, "-h", "--help", "--version")
        if self._default and not named and (os.path.isfile(args[0]) or not args[0].isalpha()):
            args = [self._default, *args]
        if args and args[0] in self._table:
            module, _, function = self._table[args[0]][0].partition(":")
            # What is imported lasts as long as the process, so it need not be searched for garbage.
            gc.disable()
            try:
                loaded = import_module(f"{self._package}.{module}")
                self.commands[args[0]] = as_command(getattr(loaded, function))
            except KeyboardInterrupt as error:  # click would exit with 1.
                sys.exit(report(error))
            gc.freeze()
            gc.enable()
        return super().parse_args(ctx, args)


def run_program(program: click.Command, name: str) -> NoReturn:
    """Parse this process's arguments, call the command and exit."""
    use_utf8()
    signal.signal(signal.SIGTERM, _terminate)
    warn_once = cache(lambda text: note(f"warning: {text}"))
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
        program.main(sys.argv[1:], name, help_option_names=["-h", "--help"])


def report(error: BaseException) -> int:
    """Say why a command ended early, and give its exit code."""
    if isinstance(error, KeyboardInterrupt):
        note("interrupted")
        return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)
    if isinstance(error, Suspended):
        note(str(error))
        return WAITING
    note(f"error: {explain(error)}")
    if isinstance(error, LLMError):
        quote_provider(error)
    return BAD_USAGE if isinstance(error, UsageError) else FAILED


def quote_provider(error: LLMError) -> None:
    """Show what the error's own text leaves out, because that is stored."""
    if error.provider_message:
        note(f"the provider said: {printable(error.provider_message, one_line=True)}")
    if error.request_id:
        note(f"request id: {error.request_id}")


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        return place + error.strerror
    return str(error)


def _terminate(_signal: int, _frame: object) -> NoReturn:
    raise Terminated


def _for_click(parameter: inspect.Parameter) -> click.Parameter:
    kind, option = get_args(parameter.annotation)
    if get_origin(kind) in (Union, UnionType):  # `T | None`
        kind = get_args(kind)[0]
    if repeats := get_origin(kind) is list:
        kind = get_args(kind)[0]
    settings = {"type": kind, **option.settings}
    if parameter.default is parameter.empty:
        settings["required"] = True
    elif parameter.default is not None:
        settings |= {"default": parameter.default, "show_default": kind is not bool}
    if isinstance(option, Argument):
        return _DescribedArgument([parameter.name], nargs=-1 if repeats else 1, **settings)
    names = option.names or [f"--{parameter.name.replace('_', '-')}"]
    is_flag = kind is bool or None
    make = OnceOption if option.once else click.Option
    return make([*names, parameter.name], is_flag=is_flag, multiple=repeats, **settings)


def _members(target: Callable[..., object]) -> list[inspect.Parameter]:
    return [*inspect.signature(target, eval_str=True).parameters.values()]


def _is_group(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)


def _parameters_of(target: Callable[..., object]) -> Iterator[inspect.Parameter]:
    for parameter in _members(target):
        yield from _parameters_of(parameter.annotation) if _is_group(parameter) else [parameter]


def _call_with(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    def value(parameter: inspect.Parameter) -> Any:
        if _is_group(parameter):
            return _call_with(parameter.annotation, values)
        given = values[parameter.name]
        return [*given] or None if isinstance(given, tuple) else given

    return target(**{each.name: value(each) for each in _members(target)})
