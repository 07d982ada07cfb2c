"""Writing text that a model or a user chose. Results go to stdout, and all else to stderr."""

import io
import json
import re
import sys
from collections.abc import Sequence

# Controls other than tab and line feed, and the marks that reorder the text around them.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str, *, one_line: bool = False) -> str:
    """`text` with an escape such as `\\x1b` for each character that a terminal would obey."""
    if one_line:
        text = " ".join(text.split())
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def table(rows: Sequence[Sequence[object]], *, figures: bool = False) -> list[str]:
    """A line for each row. With `figures`, the columns after the first are set to the right."""
    cells = [[printable(str(cell), one_line=True) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    align = str.rjust if figures else str.ljust
    return [
        "  ".join([first.ljust(widths[0]), *map(align, rest, widths[1:])]).rstrip()
        for first, *rest in cells
    ]


def note(message: str, *, end: str = "\n") -> None:
    """Tell the user something that is not the result."""
    sys.stderr.write(printable(message) + end)
    sys.stderr.flush()


def write_result(text: str) -> None:
    """Print a result: exactly to a file or a pipe, and as `printable` text to a terminal."""
    print(printable(text) if sys.stdout.isatty() else text, flush=True)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def moment(iso: str) -> str:
    """A stored time, to the second."""
    return f"{iso[:10]} {iso[11:19]} UTC"


def use_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
