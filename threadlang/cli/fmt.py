"""`threadlang fmt`."""

import sys
from pathlib import Path
from typing import Annotated

from ..files import difference, write_files
from ..source import DiagnosticError, FileReader
from ..syntax.formatter import format_source
from ..terminal import count, note, printable, write_result
from .commands import BAD_USAGE, FAILED, Option, UsageError
from .sources import Sources, find_sources, show

_STDIN = Path("<stdin>")


class _StdinReader(FileReader):
    def read(self, path: str, limit: int) -> bytes:
        return sys.stdin.buffer.read(2 * limit)  # Enough to tell that it passes the limit.


def fmt(
    sources: Sources,
    check: Annotated[
        bool, Option("--check", help="Write nothing; fail if a file would change.")
    ] = False,
) -> int:
    """Format source files in place. Comments and the fingerprint stay as they are.

    With - as the SOURCE, it reads stdin and prints the result.
    """
    piped = "-" in sources
    if piped and len(sources) > 1:
        raise UsageError("- stands for stdin, and takes no other source beside it")
    reader = _StdinReader() if piped else FileReader()
    files = [_STDIN] if piped else [file.path for file in find_sources(sources)]
    changed = invalid = 0
    for path in files:
        try:
            text = reader.source(str(path)).text
            formatted = format_source(text, path=str(path))
        except DiagnosticError as error:
            show(error.diagnostics)
            invalid += 1
            continue
        if piped and not check:
            # As bytes, so that no platform changes the line endings.
            shown = printable(formatted) if sys.stdout.isatty() else formatted
            sys.stdout.buffer.write(shown.encode())
            return 0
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
