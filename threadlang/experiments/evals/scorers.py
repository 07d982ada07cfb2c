"""What gives a run its scores: expected values, Python scorers and judges."""

import inspect
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import runtime_support as rt

from ...source import quote
from .cases import Case, Cases, EvalError
from .columns import EXPECTED, Column

Scorer = Callable[[Case, rt.Result[Any, Any]], Any]

ABSENT = "(none)"
"""Shown where a run gave no value."""
_OUTPUT = "output"
_VERDICTS = {"yes": 1, "pass": 1, "true": 1, "no": 0, "fail": 0, "false": 0}


def value_at(column: Column, output: Any, steps: Mapping[str, Any]) -> Any:
    """What a run gave for a column. A LookupError if its step did not run or a field is absent."""
    value = output if column.step is None else steps[column.step]
    for name in column.path:
        if not isinstance(value, dict):
            raise KeyError(name)
        value = value[name]
    return value


def same(expected: Any, got: Any) -> bool:
    """Numbers may differ by rounding, and texts by the space around them."""
    if isinstance(expected, str) and isinstance(got, str):
        return expected == got or _normal(expected) == _normal(got)
    if isinstance(expected, list) and isinstance(got, list):
        return len(expected) == len(got) and all(map(same, expected, got))
    if isinstance(expected, dict) and isinstance(got, dict):
        return expected.keys() == got.keys() and all(same(expected[k], got[k]) for k in got)
    kinds = {type(expected), type(got)}
    if kinds in ({float}, {float, int}):
        return math.isclose(expected, got, rel_tol=1e-12, abs_tol=1e-12)
    return len(kinds) == 1 and bool(expected == got)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n"))


def scorers_in(given: Iterable[Scorer | ModuleType]) -> dict[str, Scorer]:
    """Each by its name. A module gives its own public functions that take two arguments."""
    found: dict[str, Scorer] = {}
    for each in given:
        functions = _of_module(each) if isinstance(each, ModuleType) else [each]
        for function in functions:
            name = getattr(function, "__name__", type(function).__name__)
            if not _takes_two(function):
                raise EvalError(f"the scorer {name} must be a function of (case, result)")
            found[unused_name(name, found)] = function
    return found


def unused_name(name: str, taken: Iterable[str]) -> str:
    names = {EXPECTED, *taken}
    numbered = (f"{name} {number}" for number in range(2, len(names) + 2))
    return next(each for each in (name, *numbered) if each not in names)


def _of_module(module: ModuleType) -> list[Scorer]:
    listed = getattr(module, "__all__", None)
    found: list[Scorer] = [
        value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and _takes_two(value)
        if (name in listed if listed else name[0] != "_" and value.__module__ == module.__name__)
    ]
    if not found:
        raise EvalError(f"{module.__name__} has no scorer: write a function of (case, result)")
    return found


def _takes_two(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    return True


async def apply(name: str, scorer: Scorer, case: Case, result: rt.Result[Any, Any]) -> float | None:
    """None if the scorer does not apply to this case."""
    where = f"the scorer {name}, on the case of line {case.line},"
    try:
        score = scorer(case, result)
        score = await score if inspect.isawaitable(score) else score
    except Exception as error:
        raise EvalError(f"{where} raised {rt.describe_error(error)}") from error
    if score is not None and not (hasattr(score, "__float__") and 0 <= score <= 1):
        raise EvalError(f"{where} gave {score!r}, not True, False, None or a number from 0 to 1")
    return None if score is None else float(score)


class Judge:
    """A workflow that scores an output. Its inputs are `output`, `expected` and any column."""

    def __init__(self, workflow: rt.AnyWorkflow) -> None:
        self.workflow, self._shapes = workflow, workflow.inputs.shapes
        verdict = Column("", workflow.output.annotation)
        self._verdict = verdict.fields.get("score", verdict)
        kind = self._verdict.annotation
        labels = {label.lower() for label in rt.labels_of(kind)}
        if not (rt.bare(kind) in (bool, int, float, str) or (labels and labels <= {*_VERDICTS})):
            raise EvalError(
                f"the judge {workflow.name} must emit a bool, a number from 0 to 1, pass or fail, "
                "or a record with one of those as its `score`"
            )

    def replaces(self, column: Column) -> bool:
        """Free text that a judge is given to compare is not compared word for word as well."""
        is_prose = rt.bare(column.annotation) is str
        return is_prose and column.name == EXPECTED and EXPECTED in self._shapes

    def check(self, cases: Cases) -> None:
        problems: dict[str, int] = {}
        spec = self.workflow.inputs
        for case in cases.all:
            try:
                offered = self._offered(case, None)
            except ValueError as error:
                problems.setdefault(f"for the judge {self.workflow.name}, {error}", case.line)
                continue
            for name in spec.shapes if spec.defaults is None else spec.required:
                if name not in offered:
                    problem = (
                        f"the judge {self.workflow.name} has the input {quote(name)}, which is "
                        f"not `{_OUTPUT}`, and this case has no value for it"
                    )
                    problems.setdefault(problem, case.line)
        if problems:
            raise cases.file.refusal(problems)

    def _offered(self, case: Case, output: Any) -> dict[str, Any]:
        expected = {} if case.expected is None else {EXPECTED: case.expected}
        notes = {
            name: case.note_as(name, shape)
            for name, shape in self._shapes.items()
            if name in case.notes and name != _OUTPUT and rt.bare(shape.annotation) is not str
        }
        return {**case, **notes, **expected, _OUTPUT: output}

    def inputs(self, case: Case, output: Any) -> Any:
        """An input that is text gets any other value as JSON."""
        offered = self._offered(case, output)
        inputs = {name: offered[name] for name in self._shapes if name in offered}
        for name, value in inputs.items():
            if rt.bare(self._shapes[name].annotation) is str and not isinstance(value, str):
                inputs[name] = rt.compact(rt.plain(value, math.inf))
        try:
            return self.workflow.inputs.check(inputs)
        except rt.InputError as error:
            problem = f"the judge {self.workflow.name} cannot take the case of line {case.line}"
            raise EvalError(f"{problem}: {error}") from None

    def score(self, output: Any) -> float:
        """A ValueError if the output is no verdict."""
        verdict = value_at(self._verdict, output, {})
        try:
            if isinstance(verdict, str):
                word = verdict.strip().rstrip(".").lower()
                score = float(_VERDICTS.get(word, word))
            else:
                score = float(verdict)
        except (ValueError, TypeError):
            score = math.nan
        if not 0 <= score <= 1:
            raise ValueError(f"it gave {quote(str(verdict))}, which is no score from 0 to 1")
        return score
