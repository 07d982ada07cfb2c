"""Reading a file of rows: CSV as spreadsheets save it, or a JSON object on each line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, zip_longest
from typing import Any, BinaryIO, TextIO

from runtime_support import InputError, InputSpec
from runtime_support.limits import MAX_TEXT_CHARS

from ..given_inputs import TextForm, inputs_from_json, loader, with_files
from ..source import quote
from ..strict_json import InvalidJSON, read_json

_SEPARATORS = ",;\t|"
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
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


@dataclass(slots=True)
class Row:
    """The inputs that start on a line, or why there are none."""

    line: int
    inputs: dict[str, Any] | None = None
    problem: str = ""
    json: str | None = None
    """The line itself, if it is JSON."""
    separator: str = ","


class Rows:
    """The rows of a file. They can be gone through again, and only one is in memory at a time.

    With `others`, a CSV file may have columns that are not inputs. Their cells are given as text.
    """

    def __init__(self, file: BinaryIO, name: str, spec: InputSpec, *, others: bool = False) -> None:
        self._text = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
        self._name, self._spec, self._others = name, spec, others
        self._load = lru_cache(4)(loader(name))  # Rows may share a file.

    def __iter__(self) -> Iterator[Row]:
        """Each row with the files that it names."""
        for row in self._as_written():
            try:
                row.inputs = row.inputs and with_files(row.inputs, self._spec, self._load)
            except InputError as error:
                row.inputs, row.problem = None, str(error)
            yield row

    def _as_written(self) -> Iterator[Row]:
        self._text.seek(0)
        lines = enumerate(_lines(self._text), 1)
        start, first = next((each for each in lines if each[1].strip()), (0, ""))
        if "\0" in first:
            raise UnreadableRows(
                "is not UTF-8 text; save it as `CSV UTF-8`, not UTF-16 or a workbook"
            )
        if first.lstrip().startswith("["):
            raise UnreadableRows("holds a JSON array; write one JSON object on each line")
        lines_on, spec = chain([(start, first)], lines), self._spec
        if first.lstrip().startswith("{") or self._name.lower().endswith(_JSON_SUFFIXES):
            return (_json_row(number, line, spec) for number, line in lines_on if line.strip())
        return _csv_rows(lines_on, spec, self._others)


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
    forms: dict[str, TextForm] = {}
    for number, cells in _records(chain([(start, header)], lines), start, separator):
        if not names:
            names = _columns(cells, number, spec, others)
            forms = {name: TextForm.of_input(spec, name) for name in names}
        elif _is_header(cells, names, spec):
            yield Row(number, problem="the row repeats the header")
        else:
            try:
                yield Row(
                    number, _inputs(names, forms, cells, separator, spec), separator=separator
                )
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


def _is_header(cells: list[str], names: list[str], spec: InputSpec) -> bool:
    same = (_input_named(cell, spec) == name for cell, name in zip(cells, names, strict=True))
    return len(cells) == len(names) > 1 and all(same)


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


def _inputs(
    names: list[str], forms: dict[str, TextForm], cells: list[str], separator: str, spec: InputSpec
) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for column, (name, cell) in enumerate(zip_longest(names, cells, fillvalue=""), 1):
        form, stripped = forms[name] if name else None, cell.strip()
        if form is None:
            if stripped:
                raise ValueError(
                    f"column {column} holds {quote(cell)} and has no name in the header; "
                    f"a cell that contains {separator!r} needs double quotes around it"
                )
        elif form.is_text:
            # Spaces around a string are part of it, and those around a label or a path are not.
            text = cell if form.kind is str or cell in form.labels else stripped
            if text or name in spec.required:
                inputs[name] = text
        elif form.is_files and stripped[:1] not in ("", "["):
            inputs[name] = [stripped]
        elif stripped:
            inputs[name] = typed_cell(name, stripped, separator, form.kind)
    return inputs


def typed_cell(name: str, cell: str, separator: str, kind: object) -> Any:
    """A cell as JSON, or as a spreadsheet writes a truth value or a number."""
    written = cell

    def refusal(why: object) -> ValueError:
        return ValueError(f"the cell {quote(written)} of {name} {why}")

    if kind is bool:
        cell = cell.lower()
    elif kind in (int, float):
        # Spreadsheets separate cells with semicolons where 1,5 is one and a half.
        decimal_commas = separator == ";"
        if _THOUSANDS_OR_DECIMALS.fullmatch(cell) and (
            decimal_commas or kind is int or "," in cell
        ):
            raise refusal(
                f"could have thousands or decimals; write {re.sub('[.,]', '', cell)} "
                f"for the one, or {cell.replace(',', '.')}0 for the other"
            )
        if decimal_commas and re.fullmatch(r"-?\d+,\d+", cell):
            cell = cell.replace(",", ".")
        if kind is int:
            cell = re.sub(r"\.0+$", "", cell)  # A column that is shown with decimals.
    if kind is int and "e" in cell.lower():  # Rounded, as in 1.23457E+11.
        raise refusal(_WANTED[int])
    try:
        return read_json(cell)
    except InvalidJSON as error:
        raise refusal(_WANTED.get(kind, error)) from None
