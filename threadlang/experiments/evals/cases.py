"""Reading cases, and checking all of them against a workflow before any call."""

import hashlib
import io
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import runtime_support as rt
from runtime_support.store import canonical

from ...source import quote
from ...strict_json import read_json
from ..rows import Row, Rows, UnreadableRows, typed_cell
from .columns import EXPECTED, STEPS, Column, Columns

_PROBLEMS_SHOWN = 10


class EvalError(rt.SetupError):
    """The cases, a scorer or what they are compared with is wrong, so there is no score."""


@dataclass(eq=False)
class Case(Mapping[str, Any]):
    """One case. As a mapping, it gives the value of any column by its name."""

    line: int
    inputs: dict[str, Any]
    id: str = ""
    """Made from its inputs, so it stays the same when the case is moved."""
    copy: int = 0
    """How many earlier cases have the same inputs."""
    wanted: dict[str, Any] = field(default_factory=dict)
    """What is compared, by column. A record is compared field by field."""
    answers: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    """Every column that has a value."""
    separator: str | None = None
    """That of its file, if it is a row of CSV. Its notes are then all text."""

    @property
    def expected(self) -> Any:
        """The column `expected`, or else the `expected.FIELD` columns by field, or else None."""
        if EXPECTED in self.given:
            return self.given[EXPECTED]
        parts = (name.partition(".") for name in self.wanted)
        return {c: self.wanted[a + b + c] for a, b, c in parts if a == EXPECTED} or None

    def note_as(self, name: str, shape: rt.Shape) -> Any:
        """A note as a value of some type, or a ValueError."""
        value = self.notes[name]
        if self.separator:
            value = _from_cell(Column(name, shape.annotation), value, self.separator)
        return shape.from_json(value, name)

    def __getitem__(self, column: str) -> Any:
        return self.given[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self.given)

    def __len__(self) -> int:
        return len(self.given)


@dataclass(frozen=True)
class CaseFile:
    name: str
    data: bytes

    @classmethod
    def of(cls, cases: str | os.PathLike[str] | Iterable[Mapping[str, object]]) -> Self:
        """A file by its path, or what would be its lines of JSON."""
        if not isinstance(cases, str | os.PathLike):
            lines = [json.dumps(_as_written(rt.plain(case, math.inf))) for case in cases]
            return cls("cases.jsonl", "\n".join(lines).encode())
        try:
            with open(cases, "rb") as file:
                return cls(os.fspath(cases), file.read())
        except OSError as error:
            raise EvalError(f"cannot read the cases {os.fspath(cases)}: {error.strerror}") from None

    def refusal(self, problems: Mapping[str, int]) -> EvalError:
        """An error that lists problems, each with the first line that has it."""
        lines = [f"{self.name}:{line}: {problem}" for problem, line in problems.items()]
        if len(lines) > _PROBLEMS_SHOWN:
            lines[_PROBLEMS_SHOWN:] = [f"and {len(lines) - _PROBLEMS_SHOWN} more"]
        return EvalError("\n".join(lines))


class Cases:
    """The cases of a file, for one workflow.

    For an `earlier` version of the workflow, a column that it lacks is a note, and an expected
    value that it cannot give is only a miss.
    """

    def __init__(self, file: CaseFile, workflow: rt.AnyWorkflow, *, earlier: bool = False) -> None:
        self.file, self._spec, self._earlier = file, workflow.inputs, earlier
        self._known = Columns(workflow)
        self._copies: Counter[str] = Counter()
        self.columns: dict[str, Column] = {}
        """Those that some case compares."""
        self.all: list[Case] = []
        problems: dict[str, int] = {}
        for row in self._rows():
            try:
                self.all.append(self._case(row))
            except (ValueError, rt.InputError) as error:
                problems.setdefault(str(error), row.line)
        if problems:
            raise file.refusal(problems)
        if not self.all:
            raise EvalError(f"{file.name} holds no cases")
        self._require_columns()

    def _rows(self) -> Iterator[Row]:
        spec = copy(self._spec)
        if spec.defaults is None:  # An input that only some paths read has no default either.
            spec.required = [*spec.shapes]
        try:
            yield from Rows(io.BytesIO(self.file.data), self.file.name, spec, others=True)
        except UnreadableRows as error:
            raise EvalError(f"{self.file.name} {error}") from None

    def _case(self, row: Row) -> Case:
        if row.inputs is None:
            raise ValueError(row.problem)
        spec = self._spec
        inputs = {name: value for name, value in row.inputs.items() if name in spec.shapes}
        case = Case(row.line, spec.check(inputs), separator=None if row.json else row.separator)
        case.given |= case.inputs
        digest = hashlib.sha256(canonical(spec.plain(inputs)).encode()).hexdigest()[:16]
        case.copy = self._copies[digest]
        case.id = f"{digest}-{case.copy}"
        self._copies[digest] += 1
        # Without an `inputs` block, the row has the numbers of its JSON as text.
        cells = read_json(row.json) if row.json and spec.defaults is None else row.inputs
        for heading, value in cells.items():
            if heading not in spec.shapes:
                self._add(case, heading, value, row)
        for column in self._known.questions:
            if column.always_asked and column.name not in case.answers:
                raise ValueError(no_answer(column.name))
        return case

    def _add(self, case: Case, heading: str, value: Any, row: Row) -> None:
        if heading == STEPS and isinstance(value, dict):
            for step, inner in value.items():
                self._add(case, f"{STEPS}.{step}", inner, row)
            return
        try:
            column = self._known.find(heading)
        except ValueError:
            if not self._earlier:
                raise
            column = None
        if column is None:
            case.given[heading] = case.notes[heading] = value
        elif row.json or value.strip():
            with self._forgiving(column):
                value = value if row.json else _from_cell(column, value, row.separator)
                self._expect(case, column, value)
            case.given[column.name] = value

    def _forgiving(self, column: Column) -> AbstractContextManager[None]:
        return suppress(ValueError) if self._earlier and not column.is_answer else nullcontext()

    def _expect(self, case: Case, column: Column, value: Any) -> None:
        if column.is_record and column.fields and value and isinstance(value, dict):
            for name, inner in value.items():
                with self._forgiving(column):
                    found = self._known.find(f"{column.name}.{name}")
                    assert found
                    self._expect(case, found, inner)
            return
        values = case.answers if column.is_answer else case.wanted
        if column.name in values:
            raise ValueError(f"{column.name} is given twice")
        values[column.name] = value
        if not column.is_answer:
            self.columns[column.name] = column
        try:
            values[column.name] = column.shape.plain(column.shape.from_json(value, column.name))
        except ValueError as error:
            if labels := rt.labels_of(column.annotation):
                why = f"is not one of its labels, which are: {', '.join(labels)}"
            else:
                why = f"is of the wrong type: {error}".removesuffix(f" - at `{column.name}`")
            if column.step and rt.compact(value).startswith(("[", '"[')):
                why += f". In a loop, {STEPS}.{column.step}[0] is the step's first pass"
            shown = quote(value if isinstance(value, str) else rt.compact(value))
            raise ValueError(f"the value {shown} of {column.name} {why}") from None

    def _require_columns(self) -> None:
        given = {name for case in self.all for name in case}
        if missing := [name for name in self._spec.shapes if name not in given]:
            raise EvalError(f"{self.file.name} has no column for {', '.join(map(quote, missing))}")
        answered = {rt.Site(name).without_passes for name in given}
        for column in self._known.questions:
            if column.name not in answered:
                raise EvalError(f"{self.file.name}: {no_answer(column.name)}")


def no_answer(column: str) -> str:
    return f"the workflow asks a person, and the column {quote(column)} must give the answer"


def _as_written(value: object) -> object:
    """A value from Python, as a file of JSON lines would have it."""
    if isinstance(value, rt.Reference):
        file = value.file
        return {"name": file.name, "media_type": file.media_type, "data": file.base64}
    if isinstance(value, dict):
        return {key: _as_written(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_as_written, value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str | int | float | None):
        raise EvalError(f"a case holds a {type(value).__name__}, which is not JSON or a file")
    return value


def _from_cell(column: Column, cell: str, separator: str) -> Any:
    cell = cell.strip()
    if column.is_text:
        with suppress(ValueError):
            if cell == "null" and cell not in rt.labels_of(column.annotation):
                return column.shape.from_json(None)
        return cell
    return typed_cell(column.name, cell, separator, rt.bare(column.annotation))
