"""`threadlang compile`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from runtime_support.cli import UsageError, note, printable, write_result
from runtime_support.cli.commands import FAILED

from .. import build
from ..codegen import module_name
from ..source import Source
from ..syntax.nodes import Program
from .sources import Found, FromIR, Sources, Strict, count, find_sources, load_programs


def compile_(
    sources: Sources,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE.py|DIR", help="[default: beside the source]"),
    ] = None,
    from_ir: FromIR = False,
    check: Annotated[
        bool, Option("--check", help="Write nothing; fail if a module is not current.")
    ] = False,
    strict: Strict = False,
) -> int:
    """Generate a typed Python module from each workflow: x.thread gives x_flow.py."""
    files = find_sources(sources, from_ir)
    if output and _names_a_file(output) and len(files) > 1:
        raise UsageError(f"-o {output} is one file, and there are {len(files)} workflows")
    targets = []
    for file, program in zip(files, load_programs(files, from_ir, strict), strict=True):
        named = replace(program, source=Source("", str(file.path))) if from_ir else program
        targets.append((named, _destination(file, named, output)))
    try:
        modules = build.plan(targets)
        if check:
            return _check(modules)
        written = build.write(modules)
    except build.BuildError as error:
        raise UsageError(str(error)) from None
    for module in written:
        note(f"wrote {module.path}")
    if unchanged := len(modules) - len(written):
        note(f"{count(unchanged, 'module')} already current")
    return 0


def _names_a_file(output: str) -> bool:
    if os.path.isdir(output) or output.endswith(("/", os.sep)):
        return False
    if not output.endswith(".py") and os.path.exists(output):
        raise UsageError(f"-o {output} is neither a folder nor a .py file")
    return output.endswith(".py")


def _destination(file: Found, program: Program, output: str | None) -> Path:
    if output and _names_a_file(output):
        return Path(output)
    folder = Path(output, file.folder) if output else file.path.parent
    return folder / f"{module_name(program)}.py"


def _check(modules: Sequence[build.Module]) -> int:
    outdated = [module for module in modules if module.state is not build.State.CURRENT]
    for module in outdated:
        note(f"{module.path} {module.state.value}")
        if module.state is build.State.STALE:
            write_result(printable(module.difference()))
    if outdated:
        note(f"{count(len(outdated), 'module')} not current: run this again without --check")
        return FAILED
    note(f"{count(len(modules), 'module')} current")
    return 0
