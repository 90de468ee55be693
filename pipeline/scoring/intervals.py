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
