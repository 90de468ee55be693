"""Telling a recording of nothing but hiss or hum, which the front end would raise to the level of speech."""

import numpy as np

from pipeline.arrays import Floats

_FEWEST_FRAMES = 30
_SMOOTHED_FRAMES = 5
_MOST_RISE_DB = 2.5


def is_steady(log_mel: Floats) -> bool:
    """Whether the level hardly ever rises. Even a tightly trimmed word rises by about 9 dB."""
    if len(log_mel) < _FEWEST_FRAMES:
        return False
    levels = np.convolve(log_mel.mean(axis=1), np.full(_SMOOTHED_FRAMES, 1 / _SMOOTHED_FRAMES), "valid")
    return bool(10 * np.log10(np.e) * (levels.max() - np.percentile(levels, 5)) < _MOST_RISE_DB)
