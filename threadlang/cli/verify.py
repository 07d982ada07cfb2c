"""`threadlang verify`."""

import os
import runpy
import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

from runtime_support import Workflow, describe_error

from .. import verify as checking
from ..terminal import count, note, printable, write_result
from .commands import FAILED, Argument, UsageError
from .sources import FromIR, SourceFile, load_program

_MOST_LISTED = 20


def verify(
    source: SourceFile,
    module: Annotated[str, Argument(metavar="MODULE", help="The generated .py file.")],
    from_ir: FromIR = False,
) -> int:
    """Run a module and the interpreter side by side, offline, and fail where they differ."""
    program = load_program(source, from_ir)
    if not (module.endswith(".py") and os.path.isfile(module)):
        raise UsageError(f"{module} is not a .py file; `threadlang compile {source}` makes one")
    with redirect_stdout(sys.stderr):
        try:
            names = _load(module)
        except (Exception, SystemExit) as error:
            note(f"error: {module} cannot be imported: {describe_error(error)}")
            return FAILED
        if not isinstance(names.get("WORKFLOW"), Workflow):
            raise UsageError(f"{module} is not a module that `threadlang compile` generated")
        report = checking.verify(program, names)

    if not (report.runs or report.difference):
        note(f"error: nothing was verified, because every run of {source} loops for too long")
        return FAILED
    if found := report.difference:
        lines = [
            f"{module} differs from {source} at {found.subject}",
            *([f"  {report.circumstances}"] if report.circumstances else []),
            f"  interpreter: {found.interpreter}",
            f"  module:      {found.module}",
        ]
    else:
        lines = [
            f"{module} agrees with {source} in {count(report.runs, 'run')}",
            *_coverage(report),
        ]
    write_result(printable("\n".join(lines)))
    if found:
        note("The module is stale or was edited: run `threadlang compile` again.")
    return FAILED if found else 0


def _load(path: str) -> dict[str, Any]:
    """The module's globals. It loads as a script would, since its package may import real tools."""
    search_path, no_bytecode = sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [*sys.path, os.path.dirname(os.path.abspath(path))], True
    try:
        return runpy.run_path(path, run_name="threadlang_verified")
    finally:
        sys.path, sys.dont_write_bytecode = search_path, no_bytecode


def _coverage(report: checking.Report) -> list[str]:
    lines = []
    for kind, (total, missed) in report.coverage.items():
        if total:
            lines.append(f"  {kind:15}{total - len(missed):,} of {total:,}")
        lines += [f"    not reached: {printable(m, one_line=True)}" for m in missed[:_MOST_LISTED]]
        if len(missed) > _MOST_LISTED:
            lines.append(f"    and {len(missed) - _MOST_LISTED:,} more")
    return [*lines, *(f"  note: {each}" for each in report.notes)]
