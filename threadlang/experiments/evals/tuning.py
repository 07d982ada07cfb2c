"""Finding the cheapest models that keep a workflow's score.

The search takes the steps one at a time, dearest first. For each, it tries the cheaper models in
order of price, with the choices made so far in place. So it tries about steps x models versions,
and each pays only for the calls that it changes. The result is then checked on other cases.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import runtime_support as rt

from ...engine import workflow_of
from ...frontend import parse_program
from ...source import ParseError, quote
from ...syntax.nodes import Program
from .cases import Case, CaseFile, Cases, EvalError
from .choices import Choice, Editor
from .intervals import ROUNDING, Interval, difference_interval, is_real_loss, mean, score_interval
from .report import cost_of, scores_of, step_uses
from .trials import Bench, Candidate, Trial

_LEAST_TO_SEARCH, _MOST_TO_SEARCH = 30, 400
_FIRST_LOOK = 24
"""How many cases a version runs before it can be dropped. Each further look doubles that."""
_TYPICAL_CALL = {"input_tokens": 1000, "output_tokens": 250}


@dataclass
class Standing:
    """The score and the cost of a version, on all the cases."""

    score: float
    interval: Interval
    cost_usd: float


@dataclass
class Tried:
    """One step of the search. Its score and cost are on the cases that it ran."""

    step: str
    models: Choice
    cases: int
    score: float
    difference: float
    cost_per_run_usd: float
    kept: bool = False


@dataclass
class HeldOut:
    """The search's pick against the source as written, on the cases that the search never saw."""

    cases: int
    difference: float
    interval: Interval


@dataclass
class Tuned(Standing):
    baseline: Standing
    models: dict[str, str]
    fallbacks: dict[str, str]
    """The steps that now ask a cheap model first, each with the model that comes after it."""
    written: dict[str, str]
    confirmed: bool
    held_out: HeldOut | None
    searched_all: bool
    """Whether the held-out cases refuted the first pick, so that the search took them in."""
    cases: int
    cases_to_confirm: int | None
    """How many must be held out to confirm even a version that changes no score."""
    tolerance: float
    dry: bool
    tried: list[Tried]
    calls: int
    reused: int
    spent_usd: float | None
    unscored: list[str]
    """The parts of the output that nothing scores, so that a worse model there goes unseen."""
    left_alone: dict[str, str]
    """The steps that call a model and were not searched, each with the reason."""
    text: str = field(repr=False)


class Tuning:
    """Making one checks all that can be checked before a call."""

    def __init__(
        self,
        bench: Bench,
        program: Program,
        file: CaseFile,
        models: Sequence[str],
        tolerance: float,
    ) -> None:
        self._bench, self._tolerance, self._editor = bench, tolerance, Editor(program)
        self._path = program.source.path if program.source else None
        workflow = workflow_of(program)
        if not self._editor.slots:
            raise EvalError(
                f"{program.name} has no step of its own that calls a model, "
                "and tune leaves imported workflows alone"
            )
        self._cases = Cases(file, workflow)
        self._written = bench.candidate(workflow, self._cases)
        self._dry = self._written.config.client.dry_run
        self._models = sorted(models, key=self._price)
        for step in workflow.model_steps:
            for asked in step.models(self._written.config):
                self._price(asked.id)
        for model in models:  # So a missing key or a refused setting shows before any call.
            self._version(dict.fromkeys(self._editor.slots, (model,)))
        self._trials: dict[str, dict[int, Trial]] = {}
        self._tried: list[Tried] = []
        self._reached: list[str] = []

    def _price(self, model: str) -> float:
        """That of a typical call. It orders the tries, and measured costs decide among them."""
        model = self._editor.id_of(model)
        price = self._bench.replies.cost({"model": model, **_TYPICAL_CALL})
        if price is None and not self._dry:
            raise EvalError(
                f"the price of {quote(model)} is not known: give it with --prices FILE, as "
                f'{{"{model}": {{"input": 1.0, "output": 5.0}}}} in dollars for a million tokens'
            )
        return price or 0.0

    def _version(self, choices: Mapping[str, Choice]) -> Candidate:
        try:
            program = parse_program(self._editor.rewritten(choices), self._path)
        except ParseError as error:
            raise EvalError(f"these models cannot be written into the source:\n{error}") from None
        # A cheap model may lead a case to a question that it has no answer for. That is a miss.
        candidate = self._bench.candidate(workflow_of(program), self._cases)
        return replace(candidate, needs_answers=not choices)

    async def _run(self, choices: Mapping[str, Choice], cases: Sequence[Case]) -> list[Trial]:
        done = self._trials.setdefault(self._editor.rewritten(choices), {})
        if new := [case for case in cases if case.line not in done]:
            trials = await self._bench.run(self._version(choices), new)
            done |= {trial.case.line: trial for trial in trials}
        return [done[case.line] for case in cases]

    async def run(self) -> Tuned:
        cases = sorted(self._cases.all, key=lambda case: case.id)  # A hash, so this shuffles them.
        needed = cases_to_confirm(self._tolerance)
        searched = _cases_to_search(len(cases), needed)
        while searched < len(cases) and cases[searched].copy:  # A copy of a seen case is seen.
            searched += 1
        choices, held_out, searched_all = await self._search(cases[:searched]), None, False
        rest = cases[searched:]
        if differences := _differences(await self._run({}, rest), await self._run(choices, rest)):
            interval = difference_interval(differences)
            held_out = HeldOut(len(differences), mean(differences), interval)
            if searched_all := not self._tolerates(held_out.difference):
                choices = await self._search(cases)
        confirmed = held_out is not None and self._tolerates(held_out.interval[0])
        baseline = self._standing(await self._run({}, cases))
        best = self._standing(await self._run(choices, cases))
        written = {step: slot.name for step, slot in self._editor.slots.items()}
        replies = self._bench.replies
        return Tuned(
            **vars(best),
            baseline=baseline,
            models=written | {step: choice[0] for step, choice in choices.items()},
            fallbacks={step: choice[1] for step, choice in choices.items() if choice[1:]},
            written=written,
            confirmed=confirmed and not (searched_all or self._dry),
            held_out=held_out,
            searched_all=searched_all,
            cases=len(cases),
            cases_to_confirm=needed,
            tolerance=self._tolerance,
            dry=self._dry,
            tried=self._tried,
            calls=replies.made,
            reused=replies.reused,
            spent_usd=replies.spent_usd,
            unscored=self._unscored(),
            left_alone=self._left_alone(await self._run({}, cases)),
            text=self._editor.rewritten(choices),
        )

    async def _search(self, cases: Sequence[Case]) -> dict[str, Choice]:
        self._tried = []
        choices: dict[str, Choice] = {}
        uses = step_uses(await self._run({}, cases))
        self._reached = [step for step in self._editor.slots if step in uses]
        for step in sorted(self._reached, key=lambda step: -(uses[step].cost_usd or 0)):
            if best := await self._cheapest(step, choices, cases):
                best.kept, choices[step] = True, best.models
        return choices

    async def _cheapest(
        self, step: str, choices: Mapping[str, Choice], cases: Sequence[Case]
    ) -> Tried | None:
        """None if nothing is both good enough and cheaper than the step as it is written."""
        written = self._editor.slots[step].name
        cheaper = [model for model in self._models if self._price(model) < self._price(written)]
        good = []
        for index, model in enumerate(cheaper):
            tried, passed, rejected = await self._try(step, (model,), choices, cases)
            if passed:
                good.append(tried)
                break
            # A fallback helps only where the step's contract has caught the model's mistakes.
            for stronger in [*cheaper[index + 1 :], written] if rejected else ():
                tried, passed, _ = await self._try(step, (model, stronger), choices, cases)
                if passed:
                    good.append(tried)
                    break
        now = self._cost_per_run(await self._run(choices, cases))
        best = min(good, key=lambda each: each.cost_per_run_usd, default=None)
        return best if best and best.cost_per_run_usd < now else None

    async def _try(
        self, step: str, choice: Choice, choices: Mapping[str, Choice], cases: Sequence[Case]
    ) -> tuple[Tried, bool, bool]:
        """How it did, whether that is good enough, and whether the step rejected any reply."""
        baseline, size = await self._run({}, cases), _FIRST_LOOK
        while True:
            trials = await self._run({**choices, step: choice}, cases[:size])
            differences = _differences(baseline[:size], trials) or [0.0]
            headroom = sum(1 - (trial.score or 0) for trial in baseline[size:])
            at_best = (sum(differences) + headroom) / (len(differences) + len(cases[size:]))
            is_worse = not self._tolerates(min(at_best, difference_interval(differences)[1]))
            # A small loss in many cases shows sooner in their count than in the interval.
            is_worse |= is_real_loss(differences) and not self._tolerates(mean(differences) / 2)
            if is_worse or size >= len(cases):
                break
            size *= 2
        score = mean([trial.score or 0 for trial in trials])
        tried = Tried(
            step, choice, len(trials), score, mean(differences), self._cost_per_run(trials)
        )
        self._tried.append(tried)
        rejected = any(sample.retries[step] for trial in trials for sample in trial.samples)
        return tried, not is_worse, rejected

    def _tolerates(self, difference: float) -> bool:
        return difference >= -self._tolerance - ROUNDING

    def _cost(self, trials: Sequence[Trial]) -> float:
        cost = cost_of(trials)
        if cost is None and not self._dry:
            raise EvalError("a reply has no token counts, so the models' costs cannot be compared")
        return cost or 0.0

    def _cost_per_run(self, trials: Sequence[Trial]) -> float:
        return self._cost(trials) / len(trials) / self._bench.repeat

    def _standing(self, trials: Sequence[Trial]) -> Standing:
        scores = scores_of(trials)
        return Standing(mean(scores), score_interval(scores), self._cost(trials))

    def _left_alone(self, trials: Sequence[Trial]) -> dict[str, str]:
        own = self._editor.slots
        called = [step for step, use in step_uses(trials).items() if use.calls and step not in own]
        missed = [step for step in own if step not in self._reached]
        reasons = dict.fromkeys(called, "which is in an imported workflow; tune that file itself")
        return reasons | dict.fromkeys(missed, "which no searched case reaches")

    def _unscored(self) -> list[str]:
        if self._bench.scorers or self._bench.judges:
            return []
        scored = {each.path[:1] for each in self._written.compared.values() if each.step is None}
        if not scored:
            return ["the output"]
        fields = rt.Shape(self._written.workflow.output.annotation).schema.get("properties", ())
        return [f"the field {name}" for name in fields if not scored & {(), (name,)}]


def _differences(before: Sequence[Trial], after: Sequence[Trial]) -> list[float]:
    pairs = ((old.score, new.score) for old, new in zip(before, after, strict=True))
    return [new - old for old, new in pairs if old is not None and new is not None]


def cases_to_confirm(tolerance: float) -> int | None:
    """The fewest held-out cases that can show a loss to be within `tolerance`, if any can."""
    if tolerance < 1e-4:
        return None
    sizes = range(2, int(3 / tolerance) + 8)
    enough = bisect_left(sizes, -tolerance, key=lambda size: difference_interval([0.0] * size)[0])
    return sizes[enough]


def _cases_to_search(total: int, needed: int | None) -> int:
    """Half of them, or fewer if that leaves enough to confirm the result."""
    half = min(math.ceil(total / 2), _MOST_TO_SEARCH)
    return min(half, total - needed) if needed and total - needed >= _LEAST_TO_SEARCH else half
