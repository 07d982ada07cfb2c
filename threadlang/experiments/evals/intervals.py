"""95% intervals for a mean score, and for the mean of paired differences.

Each takes one value for a case, so repeats must be averaged first: they are not new cases. Both
add a few made-up values at the ends of the range before they take the usual interval of a mean.
Without those, ten right answers out of ten would give an interval of no width.
"""

import math
from collections.abc import Sequence

Interval = tuple[float, float]

ROUNDING = 1e-9
"""Scores that are closer than this are the same."""
_Z = 1.959964


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def score_interval(scores: Sequence[float]) -> Interval:
    """For scores from 0 to 1. If each is 0 or 1, this is the Agresti-Coull interval."""
    low, high = _padded(scores, ends=(0, 1), weight=_Z**2 / 2, quantile=_Z)
    return max(0.0, low), min(1.0, high)


def difference_interval(differences: Sequence[float]) -> Interval:
    """If each is -1, 0 or 1, this is the Bonett-Price interval, with Student's t for few cases.

    The made-up loss and gain are whole even if every change seen is small, since a few cases in a
    hundred may fail outright and be missed by the sample.
    """
    quantile = _student(len(differences) - 1)
    low, high = _padded(differences, ends=(-1, 1), weight=1, quantile=quantile)
    return max(-1.0, low), min(1.0, high)


def is_real_loss(differences: Sequence[float]) -> bool:
    """Whether the interval is below zero, or else too many more cases lose than gain for chance.

    The second, a sign test, sees a small loss in many of few cases, as when one field breaks.
    """
    losses = sum(each < -ROUNDING for each in differences)
    gains = sum(each > ROUNDING for each in differences)
    is_one_sided = losses - gains - 1 > _Z * math.sqrt(losses + gains)
    return difference_interval(differences)[1] < 0 or (is_one_sided and mean(differences) < 0)


def _padded(values: Sequence[float], ends: Interval, weight: float, quantile: float) -> Interval:
    size = len(values) + 2 * weight
    centre = (math.fsum(values) + weight * sum(ends)) / size
    squares = math.fsum((value - centre) ** 2 for value in values)
    squares += weight * sum((end - centre) ** 2 for end in ends)
    margin = quantile * math.sqrt(squares) / size
    return centre - margin, centre + margin


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by the first terms of its Cornish-Fisher expansion."""
    if freedom < 1:
        return math.inf
    first, second = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    return _Z + first / freedom + second / freedom**2
