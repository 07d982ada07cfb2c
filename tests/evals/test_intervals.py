"""The intervals hold the true value as often as they claim."""

import math
import random

import pytest

from threadlang.experiments.evals.intervals import (
    difference_interval,
    is_real_loss,
    mean,
    score_interval,
)


def holds(interval, value):
    return interval[0] <= value <= interval[1]


@pytest.mark.parametrize("cases", [1, 3, 5, 10, 30, 100])
def test_exact_coverage_of_right_or_wrong_scores(cases):
    intervals = [score_interval([1] * k + [0] * (cases - k)) for k in range(cases + 1)]
    coverages = [
        sum(
            math.comb(cases, k) * p**k * (1 - p) ** (cases - k)
            for k, interval in enumerate(intervals)
            if holds(interval, p)
        )
        for p in (percent / 100 for percent in range(1, 100))
    ]
    assert 0.945 < mean(coverages) < 0.985
    assert min(coverages) > 0.83 if cases < 5 else min(coverages) > 0.89


@pytest.mark.parametrize(("cases", "repeat"), [(5, 1), (5, 5), (20, 1), (20, 5), (80, 2)])
@pytest.mark.parametrize("loss", [0, 0.2])
def test_coverage_when_cases_differ_in_difficulty(cases, repeat, loss):
    chance, trials, scores_hold, differences_hold = random.Random(1), 300, 0, 0
    for _ in range(trials):
        ease = [chance.betavariate(0.8, 0.2) for _ in range(cases)]
        old, new = (
            [sum(chance.random() < p * kept for _ in range(repeat)) / repeat for p in ease]
            for kept in (1, 1 - loss)
        )
        scores_hold += holds(score_interval(old), 0.8)
        differences = [after - before for before, after in zip(old, new, strict=True)]
        differences_hold += holds(difference_interval(differences), -0.8 * loss)
    assert min(scores_hold, differences_hold) / trials > 0.92


def test_known_values():
    assert score_interval([1] * 81 + [0] * 19) == pytest.approx((0.7214, 0.8757), abs=1e-4)
    # As by the sign test, six losses and no win are the fewest that are not chance.
    for cases in (6, 20, 100):
        assert difference_interval([-1] * 6 + [0] * (cases - 6))[1] < 0
        assert difference_interval([-1] * 4 + [0] * (cases - 4))[1] > 0
    assert difference_interval([-1]) == (-1, 1)


def test_one_field_of_five_that_breaks_is_no_chance():
    assert is_real_loss([-0.2] * 6 + [0] * 14)
    assert not is_real_loss([-0.2] * 5 + [0] * 15)
    assert not is_real_loss([-0.1] * 15 + [1] * 2)
    assert difference_interval([-0.2] + [0] * 50)[0] < -0.05


@pytest.mark.parametrize("cases", [20, 50, 100])
@pytest.mark.parametrize(("rare", "usual"), [(-1, 0.1), (-1, -0.1), (1, -0.1)])
def test_coverage_when_a_few_cases_change_wholly_and_many_a_little(cases, rare, usual):
    chance, true = random.Random(1), 0.02 * rare + 0.49 * usual
    samples = (chance.choices([rare, usual, 0], [2, 49, 49], k=cases) for _ in range(300))
    assert mean([holds(difference_interval(each), true) for each in samples]) > 0.95
