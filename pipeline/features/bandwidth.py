"""Telling narrow-band speech, such as a telephone's or that of an 8 kHz file, from its log-Mel frames."""

import numpy as np

from pipeline.arrays import Floats
from pipeline.features.logmel import band_corners_hz

_PASSED_HZ, _STOPPED_HZ = (2000, 3400), 4700
_DROP_DB = 14.0
_RANGE_DB = 25.0
_MOST_FRAMES = 20_000


def is_narrowband(log_mel: Floats) -> bool:
    """Return whether the bands above 4.7 kHz are far weaker than those around 3 kHz, on average and at their peak.

    The peak tells a dull microphone, which still passes an `s`, from a channel that passes nothing.
    """
    centres_hz = band_corners_hz(log_mel.shape[1])[1:-1]
    is_passed, is_stopped = (centres_hz > _PASSED_HZ[0]) & (centres_hz < _PASSED_HZ[1]), centres_hz > _STOPPED_HZ
    if not (len(log_mel) and is_passed.any() and is_stopped.any()):
        return False
    decibels = 10 * np.log10(np.e) * log_mel[:: len(log_mel) // _MOST_FRAMES + 1]
    passed, stopped = decibels[:, is_passed].mean(axis=1), decibels[:, is_stopped].mean(axis=1)
    mean_drop = (passed - stopped)[passed > passed.max() - _RANGE_DB].mean()
    return bool(min(mean_drop, passed.max() - stopped.max()) > _DROP_DB)
