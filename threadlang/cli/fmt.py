"""`threadlang fmt`."""

from typing import Annotated

from ..files import difference, write_files
from ..source import DiagnosticError, FileReader
from ..syntax.formatter import format_source
from ..terminal import count, note, printable, write_result
from .commands import BAD_USAGE, FAILED, Option
from .sources import Sources, find_sources, show


def fmt(
    sources: Sources,
    check: Annotated[
        bool, Option("--check", help="Write nothing; fail if a file would change.")
    ] = False,
) -> int:
    """Format source files in place. Comments and the fingerprint stay as they are."""
    files = find_sources(sources)
    changed = invalid = 0
    for path, _ in files:
        try:
            text = FileReader().source(str(path)).text
            formatted = format_source(text, path=str(path))
        except DiagnosticError as error:
            show(error.diagnostics)
            invalid += 1
            continue
        if formatted == text:
            continue
        changed += 1
        if check:
            note(f"{path} is not formatted")
            write_result(printable(difference(text, formatted, path)))
        else:
            write_files({path: formatted.encode()})
            note(f"formatted {path}")
    if unchanged := len(files) - changed - invalid:
        note(f"{count(unchanged, 'file')} already formatted")
    if invalid:
        return BAD_USAGE
    return FAILED if check and changed else 0
