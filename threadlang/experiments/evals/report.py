"""What an eval found, as data."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec

import runtime_support as rt

from ...terminal import shortened
from .cases import EvalError
from .columns import Column
from .comparison import CaseScores, Comparison
from .intervals import Interval, mean, score_interval
from .replies import Paid, Replies
from .scorers import ABSENT
from .text import eval_text
from .trials import Candidate, Trial

_WORST = 10
_MOST_LABELS, _LONGEST_LABEL = 12, 40
_INPUT_CHARS = 300
OTHER = "(other)"


@dataclass
class CheckScore:
    """The score of one column, scorer or judge, on the cases that it applies to."""

    score: float
    interval: Interval
    cases: int
    confusion: dict[str, dict[str, int]] | None
    """For labels: by the expected one, how many runs gave each."""


@dataclass
class StepUse:
    calls: int
    reused: int
    retries: int
    """Replies that were rejected."""
    cost_usd: float | None
    median_ms: float
    p95_ms: float


@dataclass
class Miss:
    """A run that scored less than 1."""

    line: int
    run_id: str | None
    score: float
    inputs: str
    error: str | None
    wrong: dict[str, str]


@dataclass(repr=False)
class Report:
    """Costs and times are those of a real run: a reused call counts as it did when it was made."""

    workflow: str
    source: str
    dry: bool
    cases: int
    repeat: int
    score: float
    interval: Interval
    cost_usd: float | None
    cost_per_run_usd: float | None
    judge_cost_usd: float | None
    calls: int
    """Those that this eval made, for judges and for the other version too."""
    reused: int
    spent_usd: float | None
    checks: dict[str, CheckScore]
    steps: dict[str, StepUse]
    failed: list[Miss]
    worst: list[Miss]
    unscored: list[int]
    """The lines of the cases to which no column, scorer or judge applied."""
    notes: list[str]
    tools_left_out: list[str]
    against: Comparison | None
    results: list[CaseScores]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints, and `against` reads."""
        report: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return report

    def __repr__(self) -> str:
        return eval_text(self)


def report_of(
    source: str, candidate: Candidate, trials: Sequence[Trial], replies: Replies
) -> Report:
    scores = scores_of(trials)
    samples = [sample for trial in trials for sample in trial.samples]
    results = case_scores(trials)
    ranked = sorted(trials, key=lambda each: each.score or 0)
    failed = (each for each in ranked if any(s.error or s.judge_error for s in each.samples))
    cost, dry = cost_of(trials), candidate.config.client.dry_run
    return Report(
        workflow=candidate.workflow.name,
        source=source,
        dry=dry,
        cases=len(scores),
        repeat=len(trials[0].samples),
        score=mean(scores),
        interval=score_interval(scores),
        cost_usd=cost,
        cost_per_run_usd=None if cost is None else cost / len(samples),
        judge_cost_usd=_total(call for sample in samples for call in sample.judging),
        calls=replies.made,
        reused=replies.reused,
        spent_usd=replies.spent_usd,
        checks=_checks(candidate, trials, results),
        steps=step_uses(trials),
        failed=[miss for trial in failed for miss in _misses(trial) if miss.error],
        worst=[*islice((each[0] for each in map(_misses, ranked) if each), _WORST)],
        unscored=[trial.case.line for trial in trials if trial.score is None],
        notes=[*{name: None for trial in trials for name in trial.case.notes}],
        tools_left_out=[n for n, tool in candidate.config.tools.items() if not tool.effect_free],
        against=None,
        results=results,
    )


def scores_of(trials: Sequence[Trial]) -> list[float]:
    scores = [score for trial in trials if (score := trial.score) is not None]
    if not scores:
        raise EvalError("no case has a score, since every scorer gave None")
    return scores


def case_scores(trials: Sequence[Trial]) -> list[CaseScores]:
    results = []
    for trial in trials:
        found = defaultdict(list)
        for sample in trial.samples:
            for name, score in sample.scores.items():
                found[name].append(score)
        case, run_ids = trial.case, [sample.run_id for sample in trial.samples]
        scores = {name: mean(each) for name, each in found.items()}
        results.append(CaseScores(case.id, case.line, scores, case.wanted, run_ids, case.answers))
    return results


def cost_of(trials: Sequence[Trial]) -> float | None:
    return _total(call for trial in trials for sample in trial.samples for call in sample.calls)


def _total(calls: Iterable[Paid]) -> float | None:
    costs = [call.cost_usd for call in calls]
    return None if None in costs else round(math.fsum(filter(None, costs)), 9)


def step_uses(trials: Sequence[Trial]) -> dict[str, StepUse]:
    calls, times = defaultdict(list), defaultdict(list)
    retries: Counter[str] = Counter()
    for sample in (sample for trial in trials for sample in trial.samples):
        retries.update(sample.retries)
        for call in sample.calls:
            calls[call.step].append(call)
        for site, seconds in sample.seconds.items():
            times[site.without_passes].append(seconds * 1000)
    uses = {}
    for step, each in times.items():
        each.sort()
        median, p95 = (round(each[math.ceil(len(each) * share) - 1], 1) for share in (0.5, 0.95))
        reused = sum(call.reused for call in calls[step])
        uses[step] = StepUse(
            len(calls[step]), reused, retries[step], _total(calls[step]), median, p95
        )
    return uses


def _checks(
    candidate: Candidate, trials: Sequence[Trial], results: Sequence[CaseScores]
) -> dict[str, CheckScore]:
    found = defaultdict(list)
    for result in results:
        for name, score in result.scores.items():
            found[name].append(score)
    checks = {}
    for name, scores in found.items():
        column = candidate.compared.get(name)
        confusion = _confusion(column, trials) if column else None
        checks[name] = CheckScore(mean(scores), score_interval(scores), len(scores), confusion)
    return checks


def _confusion(column: Column, trials: Sequence[Trial]) -> dict[str, dict[str, int]] | None:
    """Text counts as labels if the cases expect the same few short values again and again."""
    name, kind = column.name, rt.bare(column.annotation)
    if not (column.is_text or kind is bool):
        return None
    trials = [trial for trial in trials if name in trial.case.wanted]
    labels = sorted({_label(trial.case.wanted[name]) for trial in trials})
    few = len(labels) <= min(_MOST_LABELS, len(trials) - 1)
    if kind is str and not (few and max(map(len, labels)) <= _LONGEST_LABEL):
        return None
    known = {*labels, *rt.labels_of(column.annotation), ABSENT}
    rows: dict[str, Counter[str]] = {label: Counter() for label in labels}
    for trial in trials:
        for sample in trial.samples:
            got = _label(sample.got.get(name, ABSENT))
            is_label = got in known or kind is bool
            rows[_label(trial.case.wanted[name])][got if is_label else OTHER] += 1
    given = [*labels, *sorted({got for row in rows.values() for got in row} - {*labels})]
    return {label: {got: row[got] for got in given} for label, row in rows.items()}


def _label(value: object) -> str:
    return value.strip() if isinstance(value, str) else rt.compact(value)


def _misses(trial: Trial) -> list[Miss]:
    """The worst run first."""
    case, misses = trial.case, []
    for sample in trial.samples:
        error = sample.error or sample.judge_error
        wrong = {}
        for name, score in sample.scores.items():
            if score < 1 and name in case.wanted:
                got = _shown(sample.got[name]) if name in sample.got else ABSENT
                wrong[name] = f"wanted {_shown(case.wanted[name])}, got {got}"
            elif score < 1:
                wrong[name] = f"scored {score:.2f}"
        if wrong or error:
            wrong = {} if sample.error else wrong
            inputs = _shown(rt.plain(case.inputs, math.inf))
            misses.append(Miss(case.line, sample.run_id, sample.score or 0, inputs, error, wrong))
    return sorted(misses, key=lambda miss: miss.score)


def _shown(value: object) -> str:
    return shortened(rt.compact(value), _INPUT_CHARS)
