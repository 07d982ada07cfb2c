"""Reading a file of rows: CSV as spreadsheets save it, or a JSON object on each line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any, TextIO

from runtime_support import File, InputError, InputSpec, bare, labels_of
from runtime_support.limits import MAX_TEXT_CHARS

from ..given_files import Load, is_list_of_files, with_files
from ..given_inputs import inputs_from_json, is_text
from ..source import quote
from ..strict_json import InvalidJSON, read_json

_SEPARATORS = ",;\t|"
_TOO_LONG = f"the row is over the limit of {MAX_TEXT_CHARS:,} characters"
_UNDECODED = re.compile("[\udc80-\udcff]")
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_WANTED: dict[object, str] = {
    bool: "is not true or false",
    int: "is not a plain whole number, such as 1234",
    float: "is not a plain number, such as 1234.5",
}


class UnreadableRows(ValueError):
    """The file as a whole is wrong. The message follows the file's name."""


@dataclass(frozen=True, slots=True)
class Row:
    """The inputs that start on a line, or why there are none."""

    line: int
    inputs: dict[str, Any] | None = None
    problem: str = ""
    json: str | None = None
    """The line itself, if it is JSON."""
    separator: str = ","


def read_rows(file: TextIO, name: str, spec: InputSpec, *, others: bool = False) -> Iterator[Row]:
    """The rows of a file that is open as `utf-8-sig` with `surrogateescape`.

    With `others`, a CSV file may have columns that are not inputs. Their cells are given as text.
    """
    lines = enumerate(_lines(file), 1)
    start, first = next((each for each in lines if each[1].strip()), (0, ""))
    if "\0" in first:
        raise UnreadableRows("is not UTF-8 text; save it as `CSV UTF-8`, not UTF-16 or a workbook")
    if first.lstrip().startswith("["):
        raise UnreadableRows("holds a JSON array; write one JSON object on each line")
    lines_on = chain([(start, first)], lines)
    if first.lstrip().startswith("{") or name.lower().endswith((".jsonl", ".ndjson", ".json")):
        return (_json_row(number, line, spec) for number, line in lines_on if line.strip())
    return _csv_rows(lines_on, spec, others)


def with_row_files(rows: Iterator[Row], spec: InputSpec, load: Load) -> Iterator[Row]:
    """The rows with the files that they name, each read as its row is reached."""
    for row in rows:
        try:
            yield replace(row, inputs=with_files(row.inputs, spec, load))
        except InputError as error:
            yield Row(row.line, problem=str(error))


def _lines(file: TextIO) -> Iterator[str]:
    """Each line. One that is over the limit is cut just past it."""
    while line := file.readline(MAX_TEXT_CHARS + 1):
        rest = line
        while rest and not rest.endswith("\n"):
            rest = file.readline(MAX_TEXT_CHARS)
        yield line


def _json_row(number: int, line: str, spec: InputSpec) -> Row:
    text = line.strip().removeprefix("\ufeff")
    if len(line) > MAX_TEXT_CHARS:
        problem = _TOO_LONG
    elif found := _UNDECODED.search(line):
        problem = f"the row is not UTF-8 text: see column {found.start() + 1}"
    elif not text.startswith("{"):
        problem = 'a row must be a JSON object on one line, such as {"name": "value"}'
    else:
        try:
            return Row(number, inputs_from_json(text, spec), json=text)
        except InvalidJSON as error:
            problem = f"the row {error}".replace("line 1, column", "column")
    return Row(number, problem=problem)


def _csv_rows(lines: Iterator[tuple[int, str]], spec: InputSpec, others: bool) -> Iterator[Row]:
    filled = (each for each in lines if each[1].strip(f'{_SEPARATORS}" \n'))
    start, header = next(filled, (0, ""))
    if stated := re.fullmatch(r'"?sep=(.)"?\1*\s*', header, re.IGNORECASE):
        separator = stated[1]
        start, header = next(filled, (0, ""))
    else:
        separator = max(_SEPARATORS, key=lambda each: _fit(header, each, spec))
    names: list[str] = []
    for number, cells in _records(chain([(start, header)], lines), start, separator):
        if not names:
            names = _columns(cells, number, spec, others)
        elif len(names) > 1 and [_input_named(cell, spec) for cell in cells] == names:
            yield Row(number, problem="the row repeats the header")
        else:
            try:
                yield Row(number, _inputs(names, cells, separator, spec), separator=separator)
            except ValueError as error:
                yield Row(number, problem=str(error))


def _records(
    lines: Iterator[tuple[int, str]], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that is not empty, with the line on which it starts."""

    def checked(number: int, line: str) -> str:
        if _UNDECODED.search(line):
            raise UnreadableRows(f"is not UTF-8 text: see line {number}; save it as `CSV UTF-8`")
        if len(line) > MAX_TEXT_CHARS:
            raise csv.Error(_TOO_LONG)
        return line

    csv.field_size_limit(MAX_TEXT_CHARS)
    reader = csv.reader((checked(*each) for each in lines), delimiter=separator, strict=True)
    number = start
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        problem = str(error).replace("unexpected end of data", "a quote is never closed")
        raise UnreadableRows(f"is not valid CSV: the row on line {number}: {problem}") from None


def _fit(header: str, separator: str, spec: InputSpec) -> tuple[int, int]:
    """How many inputs the header names with this separator, and how many columns it has."""
    names = [_input_named(cell.strip().strip('"'), spec) for cell in header.split(separator)]
    return sum(name in spec.shapes for name in names), len(names)


def _input_named(heading: str, spec: InputSpec) -> str:
    """The input that a heading such as ` Order ID` means, or else the heading."""
    heading = heading.removeprefix("\ufeff").strip()
    loosely = "_".join(heading.lower().split())
    alike = [name for name in spec.shapes if name.lower() == loosely]
    return alike[0] if len(alike) == 1 else heading


def _columns(header: list[str], line: int, spec: InputSpec, others: bool) -> list[str]:
    names = [_input_named(cell, spec) for cell in header]
    counts = Counter(filter(None, names))
    problems = [f"has the column {quote(name)} twice" for name in counts if counts[name] > 1][:1]
    if missing := [name for name in spec.required if name not in counts]:
        problems.append(f"has no column for {', '.join(map(quote, missing))}")
    unknown = [quote(name) for name in counts if name not in spec.shapes]
    if unknown and (missing or (spec.defaults is not None and not others)):
        problems.append(f"has columns that are not inputs: {', '.join(unknown[:10])}")
    if problems:
        inputs = ", ".join(spec.shapes) or "none"
        raise UnreadableRows(
            f"{', and '.join(problems)}. Line {line} must be a header that names the inputs, "
            f"which are: {inputs}"
        )
    return names


def _inputs(names: list[str], cells: list[str], separator: str, spec: InputSpec) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for column, (name, cell) in enumerate(zip_longest(names, cells, fillvalue=""), 1):
        if not name:
            if cell.strip():
                raise ValueError(
                    f"column {column} holds {quote(cell)} and has no name in the header; "
                    f"a cell that contains {separator!r} needs double quotes around it"
                )
        elif is_list_of_files(spec, name) and cell.strip()[:1] not in ("", "["):
            inputs[name] = [cell.strip()]
        elif not is_text(spec, name):
            if cell.strip():
                inputs[name] = typed_cell(
                    name, cell.strip(), separator, spec.shapes[name].annotation
                )
        elif (text := _text(cell, name, spec)) or name in spec.required:
            inputs[name] = text
    return inputs


def _text(cell: str, name: str, spec: InputSpec) -> str:
    """Spaces around a string are part of it, and those around a label or a path are not."""
    annotation = spec.shapes[name].annotation if name in spec.shapes else str
    if bare(annotation) is File:
        return cell.strip()
    labels = labels_of(annotation)
    return cell.strip() if labels and cell not in labels else cell


def typed_cell(name: str, cell: str, separator: str, annotation: object) -> Any:
    """A cell as JSON, or as a spreadsheet writes a truth value or a number."""
    kind = bare(annotation)
    subject = f"the cell {quote(cell)} of {name}"
    if kind is bool:
        cell = cell.lower()
    elif kind in (int, float):
        # Spreadsheets separate cells with semicolons where 1,5 is one and a half.
        decimal_commas = separator == ";"
        if _THOUSANDS_OR_DECIMALS.fullmatch(cell) and (
            decimal_commas or kind is int or "," in cell
        ):
            raise ValueError(
                f"{subject} could have thousands or decimals; write {re.sub('[.,]', '', cell)} "
                f"for the one, or {cell.replace(',', '.')}0 for the other"
            )
        if decimal_commas and re.fullmatch(r"-?\d+,\d+", cell):
            cell = cell.replace(",", ".")
        if kind is int:
            cell = re.sub(r"\.0+$", "", cell)  # A column that is shown with decimals.
    if kind is int and "e" in cell.lower():  # Rounded, as in 1.23457E+11.
        raise ValueError(f"{subject} {_WANTED[int]}")
    try:
        return read_json(cell)
    except InvalidJSON as error:
        raise ValueError(f"{subject} {_WANTED.get(kind, error)}") from None
