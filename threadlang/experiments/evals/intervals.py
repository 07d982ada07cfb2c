"""95% intervals for a mean score, and for the mean of paired differences.

Each takes one value for a case, so repeats must be averaged first: they are not new cases. Both
add a few made-up values at the ends of the range before they take the usual interval of a mean.
Without those, ten right answers out of ten would give an interval of no width.
"""

import math
from collections.abc import Sequence

Interval = tuple[float, float]

_Z = 1.959964


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def score_interval(scores: Sequence[float]) -> Interval:
    """For scores from 0 to 1. If each is 0 or 1, this is the Agresti-Coull interval."""
    return _padded(scores, lowest=0, weight=_Z**2 / 2, quantile=_Z)


def difference_interval(differences: Sequence[float]) -> Interval:
    """For values from -1 to 1: the Bonett-Price interval, with Student's t for few cases."""
    return _padded(differences, lowest=-1, weight=1, quantile=_student(len(differences) - 1))


def _padded(values: Sequence[float], lowest: int, weight: float, quantile: float) -> Interval:
    size = len(values) + 2 * weight
    centre = (math.fsum(values) + weight * (lowest + 1)) / size
    squares = math.fsum((value - centre) ** 2 for value in values)
    squares += weight * ((lowest - centre) ** 2 + (1 - centre) ** 2)
    margin = quantile * math.sqrt(squares) / size
    return max(float(lowest), centre - margin), min(1.0, centre + margin)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by the first terms of its Cornish-Fisher expansion."""
    if freedom < 1:
        return math.inf
    first, second = (_Z**3 + _Z) / 4, (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96
    return _Z + first / freedom + second / freedom**2
