"""Writing the outcome of each row, as JSON lines or as CSV for a spreadsheet."""

import csv
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, TextIO

from runtime_support import Shape, compact

from ..terminal import printable
from .many import Outcome

Writer = Callable[[int, Outcome], None]

_FORMULA = re.compile(r"(?![+-][\d.,]*\Z)\s*[=+\-@＝＋－＠]")
"""Text that a spreadsheet would run, even from between quotes. A signed number is not run."""


def result_writer(file: TextIO, name: str, output: Shape, dry: bool) -> Writer:
    """What writes a line's outcome to `file`, in the format that its name asks for."""
    if not name.lower().endswith((".csv", ".tsv")):

        def write_json(line: int, outcome: Outcome) -> None:
            text = json.dumps(_result(line, outcome, dry), ensure_ascii=False)
            file.write(f"{printable(text) if file.isatty() else text}\n")

        return write_json

    fields = [*output.schema.get("properties", ())]
    outputs = [f"output.{field}" for field in fields] or ["output"]
    columns = ["line", "run_id", "status", *(["dry"] if dry else []), *outputs, "error", "waiting"]
    separator = "\t" if name.lower().endswith(".tsv") else ","
    file.write("\ufeff")  # Without it, Excel does not read UTF-8.
    csv.writer(file, delimiter=separator).writerow(columns)
    table = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)

    def write_csv(line: int, outcome: Outcome) -> None:
        result = _result(line, outcome, dry)
        if fields and isinstance(outcome.output, Mapping):
            result |= {f"output.{field}": value for field, value in outcome.output.items()}
        table.writerow(_cell(result.get(column)) for column in columns)

    return write_csv


def _result(line: int, outcome: Outcome, dry: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"line": line, "run_id": outcome.run_id, "status": outcome.status}
    if dry:
        result["dry"] = True
    if outcome.metrics and outcome.metrics.cost_usd_by_step:
        result["cost_usd"] = outcome.metrics.cost_usd
    detail = {"completed": "output", "waiting": "waiting"}.get(outcome.status, "error")
    return result | {detail: getattr(outcome, detail)}


def _cell(value: object) -> object:
    if isinstance(value, bool | list | Mapping) or (isinstance(value, int) and abs(value) >= 1e15):
        return compact(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
