"""Moving phone boundaries to where the spectrum changes fastest, which is where a phonetician puts them.

A network sees 31 frames and learns its labels' habits, so the search's boundaries can be a few frames off.
"""

import numpy as np

from pipeline.arrays import Floats
from pipeline.features.logmel import band_cosines
from pipeline.labels import PhoneSpans

_CEPSTRA = 13
_SHIFTS = np.arange(-7, 8)
_SHIFT_WEIGHTS = np.exp(-0.5 * (_SHIFTS / 3) ** 2)


def sharpened_starts(spans: PhoneSpans, frames: Floats) -> Floats:
    """Each span's start in fractional frames, still in order. The spans must cover the log-Mel `frames`.

    A boundary moves to the mean of the places near it, weighted by the squared change of the spectrum
    there, and never past the middle of a phone.
    """
    cepstra = np.pad(frames @ band_cosines(frames.shape[1], _CEPSTRA), ((2, 2), (0, 0)), mode="edge")
    after_minus_before = (cepstra[2:-1] + cepstra[3:] - cepstra[1:-2] - cepstra[:-3]) / 2
    change = 1 + np.linalg.norm(after_minus_before, axis=1)
    middles = (spans.start + spans.end)[:, None] // 2
    places = spans.start[1:, None] + _SHIFTS
    weights = _SHIFT_WEIGHTS * change.take(places, mode="clip") ** 2
    weights *= (places > middles[:-1]) & (places <= middles[1:])
    return np.append(0.0, (weights * places).sum(axis=1) / weights.sum(axis=1))
