"""Commands for the user to paste into a shell."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click

import runtime_support as rt

from ..terminal import note, printable
from .commands import OnceOption


def shell_line(words: Iterable[object]) -> str:
    """One command, quoted for this platform's shell."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)


def this_command(*more: object, after: BaseException | None = None) -> str:
    """The command that is running, without its `once` flags or any secret, and with `more`.

    `after` is what stopped it. A limit that is spent would stop it again, so is left to be chosen.
    """
    context = click.get_current_context()
    values = context.params
    if isinstance(after, rt.BudgetError) and after.is_spent:
        values = values | {"max_cost": "HIGHER-LIMIT"}
    arguments = [context.info_name] if context.parent else []
    flags: list[object] = []
    for parameter in context.command.params:
        given: Any = values.get(parameter.name)
        if given in (None, (), parameter.default) or isinstance(parameter, OnceOption):
            continue
        if isinstance(parameter, click.Argument):  # A path, which must not be taken for a flag.
            arguments.append(os.path.join(os.curdir, given) if given.startswith("-") else given)
        else:
            for value in given if parameter.multiple else [given]:
                flags += _as_typed(parameter.opts[0], value)
    return shell_line([*_this_program(), *arguments, *more, *flags])


def print_question(site: str, question: str, details: Mapping[str, Any], *words: object) -> None:
    """`words` name the run and where it is."""
    program = ["threadlang"] if shutil.which("threadlang") else [sys.executable, "-m", "threadlang"]
    lines = [f"| {line}" for line in printable(question).split("\n")]
    if rt.is_approval(details):
        approve = shell_line([*program, "approve", *words, "--site", site])
        lines.append(f"approve (or add --reject) with: {approve}")
    else:
        facts = {key: rt.compact(value) for key, value in details.items() if value is not None}
        lines += [f"{key}: {printable(text, one_line=True)}" for key, text in facts.items()]
        value = "TEXT" if takes_text(details["schema"]) else "JSON"
        lines.append(
            f"answer with: {shell_line([*program, 'answer', *words, '--site', site, value])}"
        )
    note("\n  ".join([f"{site} asks:", *lines]))


def takes_text(schema: Mapping[str, Any]) -> bool:
    """Whether an answer is typed as it is. For any other type it is JSON, as an input would be."""
    return any(each.get("type") == "string" for each in schema.get("anyOf", [schema]))


def _this_program() -> list[str]:
    """The words that started this process, without its arguments."""
    script, name = sys.argv[0], os.path.basename(sys.argv[0])
    if shutil.which(name) == script:
        return [name]
    return sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]


def _as_typed(flag: str, value: object) -> list[object]:
    if flag in ("--base-url", "--provider") and ("?" in str(value) or "@" in str(value)):
        name = str(value).partition("=")[0] + "=" if flag == "--provider" else ""
        return [flag, f"{name}THE-SAME-URL"]  # Gateways take keys there, and logs keep commands.
    if flag == "--mcp" and rt.McpAddress(str(value)).has_secret:
        return [flag, "THE-SAME-SERVER"]
    return [flag] if value is True else [flag, value]
