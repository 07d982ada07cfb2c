"""`threadlang compile`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from ..codegen import module_name
from ..codegen.build import Build, BuildError, State
from ..codegen.layout import Target, mirror
from ..source import Source
from ..terminal import count, note, printable, write_result
from .commands import FAILED, Option, UsageError, as_bad_usage
from .sources import FromIR, Sources, Strict, find_sources, load_programs, search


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
    watch: Annotated[bool, Option(help="Compile again whenever a source changes.")] = False,
) -> int:
    """Generate a typed Python module from each workflow: x.thread gives x_flow.py."""
    once = partial(_compile, sources, output, from_ir, check, strict)
    if not watch:
        return once()
    if check:
        raise UsageError("give either --watch or --check")
    if missing := [source for source in sources if not os.path.exists(source)]:
        raise UsageError(f"cannot watch {missing[0]}: there is no such file or folder")
    from .watch import repeat_on_change

    return repeat_on_change(sources, from_ir, once)


def _compile(
    sources: Sequence[str], output: str | None, from_ir: bool, check: bool, strict: bool
) -> int:
    files = find_sources(sources, from_ir, may_be_empty=check)
    one_file = Path(output) if output and _names_a_file(output) else None
    if one_file and len(files) > 1:
        raise UsageError(f"-o {output} is one file, and there are {len(files)} workflows")
    targets = []
    for file, program in zip(files, load_programs(files, from_ir, strict), strict=True):
        named = replace(program, source=Source("", str(file.path))) if from_ir else program
        folder = Path(output, mirror(file.folder)) if output else file.path.parent
        destination = one_file or folder / f"{module_name(named)}.py"
        targets.append(Target(named, destination))
    with as_bad_usage(BuildError):
        build = Build(targets, one_file.parent if one_file else Path(output) if output else None)
        written = [] if check else build.write()
    for path in written:
        note(f"wrote {path}")
    leftovers = build.leftovers(_python_files(sources, output))
    for path, source in leftovers.items():
        note(f"{path} is left over: no {source} here compiles to it; delete it")
    if check:
        if not leftovers:
            find_sources(sources, from_ir)  # With nothing left over, an empty folder is a slip.
        if _report_outdated(build) or leftovers:
            return FAILED
        note(f"{count(len(build.modules), 'module')} current")
    elif unchanged := len(build.modules) - len(build.outdated):
        note(f"{count(unchanged, 'module')} already current")
    return 0


def _python_files(sources: Sequence[str], output: str | None) -> list[Path]:
    """Where modules may be left over. Only a folder of sources says which there should be."""
    folders = [each for each in sources if os.path.isdir(each)]
    if folders and output:
        folders = [output] if os.path.isdir(output) else []
    return [found.path for folder in folders for found in search(Path(folder), "_flow.py")]


def _names_a_file(output: str) -> bool:
    if os.path.isdir(output) or output.endswith(("/", os.sep)):
        return False
    if not output.endswith(".py") and os.path.exists(output):
        raise UsageError(f"-o {output} is neither a folder nor a .py file")
    return output.endswith(".py")


def _report_outdated(build: Build) -> bool:
    for module in build.outdated:
        note(f"{module.path} {module.state.value}")
        if module.state is State.STALE:
            write_result(printable(module.difference()))
    for path in build.missing_inits:
        note(f"{path} {State.MISSING.value}")
    if outdated := len(build.outdated) + len(build.missing_inits):
        note(f"{count(outdated, 'module')} not current: run this again without --check")
    return bool(outdated)
