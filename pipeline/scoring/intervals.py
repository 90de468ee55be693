"""95% confidence intervals over speakers, and the verdicts that they allow."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

NO_CLEAR_DIFFERENCE = "no clear difference"
_TAIL = 0.025
_HIGHEST_BOUNDED_RATE = 0.9
"""Insertions can take an error rate past 100%, so above this one its interval is not held below that."""


class Interval(NamedTuple):
    """The bounds of a 95% confidence interval."""

    low: float
    high: float


def share_interval(parts: ArrayLike, wholes: ArrayLike) -> Interval:
    """Korn and Graubard's 95% interval of `sum(parts) / sum(wholes)`, in percent.

    It is the exact binomial interval for as many independent trials as the speakers' spread is worth.

    Args:
        parts: A count per speaker, such as errors, shape (speakers,).
        wholes: What each is a share of, shape (speakers,).

    >>> [round(bound) for bound in share_interval([10, 20, 30], [100, 100, 100])]
    [3, 56]
    """
    from scipy.special import betaincinv, ndtri

    share, variance, quantile = _over_speakers(parts, wholes)
    trials = min(float(np.asarray(wholes).sum()), share * (1 - share) / variance if variance else math.inf)
    trials *= (ndtri(1 - _TAIL) / quantile) ** 2
    hits, misses = share * trials, (1 - share) * trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return Interval(100 * float(low), 100 * float(high))


def ratio_interval(
    parts: ArrayLike, wholes: ArrayLike, *, are_counts: bool, lowest: float = 0, highest: float = math.inf
) -> Interval:
    """Student's 95% interval of `sum(parts) / sum(wholes)` over speakers, in percent if the parts are counts.

    Counts vary at least as Poisson's do, even where a few speakers happen to agree.
    """
    ratio, variance, quantile = _over_speakers(parts, wholes)
    if are_counts:
        least = float((np.abs(parts).sum() + 1) / float(np.asarray(wholes).sum()) ** 2)
        ratio, variance = 100 * ratio, 100**2 * max(variance, least)
    half = quantile * math.sqrt(variance)
    return Interval(max(ratio - half, lowest), min(ratio + half, highest))


def error_interval(errors: ArrayLike, phones: ArrayLike) -> Interval:
    """The 95% interval of a phone error rate, from each speaker's errors and reference phones, shape (speakers,)."""
    if np.asarray(errors).sum() > _HIGHEST_BOUNDED_RATE * np.asarray(phones).sum():
        return ratio_interval(errors, phones, are_counts=True)
    return share_interval(errors, phones)


def difference_interval(first: ArrayLike, second: ArrayLike, *, are_counts: bool) -> Interval:
    """Student's 95% interval of the second ratio less the first, in percent if their parts are counts.

    Each speaker is left out of both in turn, so those who are in both are paired and the others are independent.

    Args:
        first: The parts and the wholes of the first ratio, shape (2, speakers), with zeros for a speaker who has no
            share in it. Two or more speakers must have one.
        second: Those of the second, for the same speakers.

    >>> apart = difference_interval([[10, 12, 0, 0], [99, 99, 0, 0]], [[0, 0, 80, 82], [0, 0, 99, 99]], are_counts=True)
    >>> round((apart.low + apart.high) / 2)
    71
    """
    from scipy.special import stdtrit

    parts, wholes = np.array([first, second], float).transpose(1, 0, 2)
    above, below = parts.sum(axis=1), wholes.sum(axis=1)
    moves = (above[:, None] - parts) / (below[:, None] - wholes) - (above / below)[:, None]
    sizes = np.count_nonzero(wholes, axis=1)
    moves *= np.sqrt((sizes - 1) / sizes)[:, None]
    variance = max(np.sum((moves[1] - moves[0]) ** 2), np.sum((above + 1) / below**2) if are_counts else 0)
    half = stdtrit(min(map(_freedom, wholes)), 1 - _TAIL) * math.sqrt(variance)
    difference, scale = np.diff(above / below).item(), 100 if are_counts else 1
    return Interval(scale * float(difference - half), scale * float(difference + half))


def mean_interval(values: ArrayLike) -> Interval | None:
    """Student's 95% interval of a mean, or None for fewer than two values.

    >>> [round(bound, 2) for bound in mean_interval([1, 2, 3])]
    [-0.48, 4.48]
    """
    each = np.asarray(values, float)
    return ratio_interval(each, np.ones(len(each)), are_counts=False, lowest=-math.inf) if len(each) > 1 else None


def has_interval(speakers: Iterable[str | None]) -> bool:
    """Whether two or more of the speakers are known."""
    return len(set(speakers) - {None}) > 1


def verdict(first: str, second: str, interval: Interval | None, better: str = "is better") -> str:
    """Say which of two is better, from the `interval` of the second's figure less the first's. Lower is better."""
    if interval is None or interval.low <= 0 <= interval.high:
        return NO_CLEAR_DIFFERENCE
    return f"{first if interval.low > 0 else second} {better}"


def _over_speakers(parts: ArrayLike, wholes: ArrayLike) -> tuple[float, float, float]:
    """The ratio, its jackknife variance and Student's quantile."""
    from scipy.special import stdtrit

    above, below = np.asarray(parts, float), np.asarray(wholes, float)
    ratio = above.sum() / below.sum()
    without_each = (above.sum() - above) / (below.sum() - below)
    variance = (len(below) - 1) * np.mean((without_each - ratio) ** 2)
    return float(ratio), float(variance), float(stdtrit(_freedom(below), 1 - _TAIL))


def _freedom(sizes: ArrayLike) -> float:
    """The degrees of freedom of speakers of these sizes. Unequal ones count as fewer (Kish)."""
    return max(float(np.asarray(sizes).sum() ** 2 / np.sum(np.square(sizes))) - 1, 1)
