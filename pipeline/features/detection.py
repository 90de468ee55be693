"""Telling from log-Mel frames that a recording is narrow-band, or holds nothing but hiss or hum."""

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.features.config import FrontEndConfig

_PASSED_HZ, _STOPPED_HZ = (2000, 3400), 4700
_DROP_DB = 14.0
_RANGE_DB = 25.0
_MOST_FRAMES = 20_000


def is_narrowband(log_mel: Floats, config: FrontEndConfig) -> bool:
    """Return whether the bands above 4.7 kHz are far weaker than those around 3 kHz, on average and at their peak.

    The peak tells a dull microphone, which still passes an `s`, from a channel that passes nothing.
    """
    centres_hz = config.centres_hz
    is_passed, is_stopped = (centres_hz > _PASSED_HZ[0]) & (centres_hz < _PASSED_HZ[1]), centres_hz > _STOPPED_HZ
    if not (len(log_mel) and is_passed.any() and is_stopped.any()):
        return False
    decibels = 10 * np.log10(np.exp(1)) * log_mel[:: len(log_mel) // _MOST_FRAMES + 1]
    passed, stopped = decibels[:, is_passed].mean(axis=1), decibels[:, is_stopped].mean(axis=1)
    mean_drop = (passed - stopped)[passed > passed.max() - _RANGE_DB].mean()
    return bool(min(mean_drop, passed.max() - stopped.max()) > _DROP_DB)


_FEWEST_FRAMES = 30
_SMOOTHED_FRAMES = 5
_MOST_RISE_DB = 2.5


def is_steady(log_mel: Floats) -> bool:
    """Return whether the level hardly ever rises. Even a tightly trimmed word rises by about 9 dB."""
    if len(log_mel) < _FEWEST_FRAMES:
        return False
    levels = np.convolve(log_mel.mean(axis=1), np.full(_SMOOTHED_FRAMES, 1 / _SMOOTHED_FRAMES), "valid")
    return bool(10 * np.log10(np.exp(1)) * (levels.max() - np.percentile(levels, 5)) < _MOST_RISE_DB)
