"""The paired difference between two sets of scores for the same cases."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import msgspec

from ...strict_json import InvalidJSON, read_json
from .cases import EvalError
from .intervals import ROUNDING, Interval, difference_interval, is_real_loss, mean
from .scorers import same


@dataclass
class CaseScores:
    id: str
    line: int
    scores: dict[str, float]
    """By column, scorer or judge, the mean over the repeats."""
    expected: dict[str, Any]
    run_ids: Annotated[list[str | None], msgspec.Meta(min_length=1)]
    answers: dict[str, Any] = field(default_factory=dict)
    """What the case says that a person answers."""


@dataclass
class Baseline:
    """What a comparison needs of an earlier report."""

    source: str
    dry: bool
    cost_per_run_usd: float | None
    results: list[CaseScores]

    @classmethod
    def of(cls, report: object, name: str) -> Self:
        try:
            return msgspec.convert(report, cls, from_attributes=True)
        except msgspec.ValidationError as error:
            raise EvalError(
                f"{name} is not a report of `threadlang eval --json`: {error}"
            ) from None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        name = os.fspath(path)
        try:
            with open(path, "rb") as file:
                baseline = cls.of(read_json(file.read()), name)
        except OSError as error:
            raise EvalError(f"cannot read the report {name}: {error.strerror}") from None
        except InvalidJSON as error:
            raise EvalError(f"the report {name} {error}") from None
        baseline.source = name
        return baseline


@dataclass
class Change:
    line: int
    before: float
    after: float
    run_id: str | None
    run_id_before: str | None


@dataclass
class Comparison:
    """`score` and `cost_per_run_usd` are those of the other version."""

    source: str
    cases: int
    score: float
    difference: float
    interval: Interval
    cost_per_run_usd: float | None
    better: list[Change]
    worse: list[Change]
    left_out: list[str]
    """The columns and scorers that only one side has, or whose expected values have changed."""
    unpaired: list[int]
    """The lines of the cases that are scored here, and have no match on the other side."""
    regression: bool
    improvement: bool


def shared_checks(
    checks: Iterable[str],
    expected: Mapping[str, Any],
    answers: Mapping[str, Any],
    old: CaseScores | None,
) -> list[str]:
    """Those that scored the earlier case too, by the same expected value.

    There are none if a person answers a question differently, since that is another case.
    """
    if not old or not all(same(answers[q], old.answers[q]) for q in answers.keys() & old.answers):
        return []
    return [
        name
        for name in checks
        if name in old.scores and same(expected.get(name), old.expected.get(name))
    ]


def compare(results: Sequence[CaseScores], baseline: Baseline) -> Comparison:
    earlier = {each.id: each for each in baseline.results}
    changes, unpaired = [], []
    left_out: set[str] = set()
    for new in results:
        old = earlier.get(new.id)
        if old and (names := shared_checks(new.scores, new.expected, new.answers, old)):
            left_out |= {*new.scores, *old.scores} - {*names}
            before, after = (mean([each.scores[name] for name in names]) for each in (old, new))
            changes.append(Change(new.line, before, after, new.run_ids[0], old.run_ids[0]))
        elif new.scores:
            unpaired.append(new.line)
    require_enough(len(changes), unpaired, baseline.source)
    changes.sort(key=lambda each: -abs(each.after - each.before))
    differences = [each.after - each.before for each in changes]
    return Comparison(
        baseline.source,
        len(changes),
        mean([each.before for each in changes]),
        mean(differences),
        difference_interval(differences),
        baseline.cost_per_run_usd,
        [each for each in changes if each.after > each.before + ROUNDING],
        [each for each in changes if each.after < each.before - ROUNDING],
        sorted(left_out),
        unpaired,
        regression=is_real_loss(differences),
        improvement=is_real_loss([-each for each in differences]),
    )


def require_enough(paired: int, unpaired: Sequence[int], source: str) -> None:
    """A comparison that left out most cases would pass whatever had become of them."""
    if not paired:
        raise EvalError(f"{source} has no case with the same inputs and the same thing to score")
    if paired < len(unpaired):
        raise EvalError(
            f"{source} has the same inputs and the same thing to score for only {paired} of "
            f"{paired + len(unpaired)} cases, and a comparison needs half of them (the first with "
            f"no match is on line {unpaired[0]}). Compare with the earlier source, or save a "
            "report of it on these cases"
        )
