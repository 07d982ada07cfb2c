"""The workflows that a command is given: finding them, and reporting what is wrong with them."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from ..files import files_under
from ..frontend import analyze_file
from ..source import Diagnostic
from ..syntax.nodes import NO_THREAD, Program
from ..terminal import count, note
from .commands import BAD_USAGE, FAILED, Argument, Option, UsageError

SourceFile = Annotated[str, Argument(metavar="SOURCE", help="A .thread file.")]
Sources = Annotated[list[str], Argument(metavar="SOURCE", help="Files, or folders to search.")]
FromIR = Annotated[bool, Option("--from-ir", help="Read Workflow IR JSON, not source.")]
Strict = Annotated[bool, Option("--strict", help="Fail on warnings too.")]


class Found(NamedTuple):
    path: Path
    folder: Path
    """Its folder, relative to the one that was searched."""


def load_program(source: str | os.PathLike[str], from_ir: bool = False) -> Program:
    """One checked workflow, or its errors and exit code 2. Warnings go only to a terminal."""
    analysis = analyze_file(source, from_ir=from_ir)
    if analysis.program is None or sys.stderr.isatty():
        show(analysis.diagnostics)
    if analysis.program is None:
        sys.exit(BAD_USAGE)
    if not analysis.program.has_thread:
        raise UsageError(f"{os.fspath(source)} {NO_THREAD}")
    return analysis.program


def load_programs(files: Sequence[Found], from_ir: bool, strict: bool) -> list[Program]:
    """Each file's checked workflow, after showing the errors and warnings of them all."""
    programs, diagnostics = analyze_files(files, from_ir)
    show(diagnostics)
    exit_if_refused(diagnostics, strict)
    return programs


def analyze_files(files: Sequence[Found], from_ir: bool) -> tuple[list[Program], list[Diagnostic]]:
    """The workflows that have no error, and the errors and warnings of all the files."""
    analyses = [analyze_file(file.path, from_ir=from_ir) for file in files]
    # A file that several import is analysed with each of them, and reported once.
    distinct = {_identity(found): found for each in analyses for found in each.diagnostics}
    return [each.program for each in analyses if each.program], [*distinct.values()]


def exit_if_refused(diagnostics: Sequence[Diagnostic], strict: bool) -> None:
    """Count the errors and warnings, and end the command if they call for that."""
    errors = sum(found.is_error for found in diagnostics)
    if diagnostics:
        note(f"{count(errors, 'error')}, {count(len(diagnostics) - errors, 'warning')}")
    if errors or (strict and diagnostics):
        sys.exit(BAD_USAGE if errors else FAILED)


def show(diagnostics: Iterable[Diagnostic]) -> None:
    for found in diagnostics:
        note(f"{found}\n")


def find_sources(
    sources: Sequence[str], from_ir: bool = False, *, may_be_empty: bool = False
) -> list[Found]:
    """The files named and those under the folders named, each once."""
    suffix = suffix_of(from_ir)
    files: dict[str, Found] = {}
    for source in map(Path, sources):
        found = [*search(source, suffix)] if os.path.isdir(source) else [Found(source, Path())]
        if not (found or may_be_empty):
            raise UsageError(f"there is no {suffix} file under {source}")
        for file in found:
            files.setdefault(os.path.abspath(file.path), file)
    return [*files.values()]


def suffix_of(from_ir: bool) -> str:
    return ".json" if from_ir else ".thread"


def search(root: Path, suffix: str) -> Iterator[Found]:
    """The files under a folder whose names end with `suffix`."""
    for path in files_under(root, suffix):
        yield Found(path, path.parent.relative_to(root))


def _identity(found: Diagnostic) -> tuple[object, ...]:
    path = found.source.path if found.source else None
    return path and os.path.abspath(path), found.span, found.message


def refuse_to_replace(flag: str, target: str, others: Mapping[str, str]) -> None:
    """An output's path must not name a folder, a source, a store or a file of the command's own."""
    if not target or os.path.isdir(target):
        raise UsageError(f"{flag} takes the path of a file, not {target!r}")
    lost = next((name for name, path in others.items() if _is_same_file(target, path)), None)
    if target.lower().endswith(".thread"):
        lost = "a source"
    elif not lost and os.path.isfile(target):
        with open(target, "rb") as file:
            lost = "a store" if file.read(16) == b"SQLite format 3\0" else None
    if lost:
        raise UsageError(f"{flag} {target} would replace {lost}; name another file")


def check_output(flag: str, output: str, others: Mapping[str, str]) -> None:
    """The same, for a command that runs for long and must not fail only at its end."""
    refuse_to_replace(flag, output, others)
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))):
        raise UsageError(f"{flag} {output}: its directory does not exist")


def _is_same_file(one: str, other: str) -> bool:
    """Two paths may differ and be one file, as on a disk that ignores case."""
    try:
        return os.path.samefile(one, other)
    except OSError:  # One does not exist yet.
        return os.path.realpath(one) == os.path.realpath(other)
