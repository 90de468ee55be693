"""Confidence intervals."""

import numpy as np
from numpy.typing import ArrayLike

from pipeline.scoring.results import Interval

RESAMPLES = 2000


def speaker_interval(parts: ArrayLike, wholes: ArrayLike, scale: float) -> Interval:
    """The 95% interval of `scale * sum(parts) / sum(wholes)`, where both have an entry per speaker.

    Speakers are resampled, not frames or words, because one speaker's errors are far from independent.
    """
    parts, wholes = np.asarray(parts), np.asarray(wholes)
    draws = np.random.default_rng(0).integers(len(parts), size=(RESAMPLES, len(parts)))
    rates = scale * parts[draws].sum(axis=1) / wholes[draws].sum(axis=1)
    return Interval(*np.percentile(rates, [2.5, 97.5]).tolist())


def mean_interval(values: ArrayLike, weights: ArrayLike | None = None) -> Interval | None:
    """Student's 95% interval of a weighted mean. Unlike resampling, it stays wide enough for three values."""
    from scipy.special import stdtrit

    each = np.asarray(values, float)
    if (count := len(each)) < 2:
        return None
    shares = np.ones(count) if weights is None else np.asarray(weights, float)
    shares = shares / shares.sum()
    mean = float(shares @ each)
    half = float(stdtrit(count - 1, 0.975) * np.sqrt(count / (count - 1) * np.sum((shares * (each - mean)) ** 2)))
    return Interval(mean - half, mean + half)


NO_CLEAR_DIFFERENCE = "no clear difference"


def verdict(first: str, second: str, interval: Interval | None) -> str:
    """`interval` is that of the second's figure less the first's, where lower is better."""
    if interval is None or interval.low <= 0 <= interval.high:
        return NO_CLEAR_DIFFERENCE
    return f"{first if interval.low > 0 else second} is better"
