"""Finding the one word in a clip."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.arrays import Floats

RANGE_DB = 35.0
"""Frames further below the loudest are never speech."""

_ALWAYS_SPEECH_DB = 10.0
_DIGITAL_SILENCE_DB = 90.0
_NOISE_S = 0.15
_STEADY_DB = 2.5
_ABOVE_NOISE_DB = 5.0
_LONGEST_CLOSURE_S = 0.2


def levels_db(energies: Floats) -> Floats:
    """Each frame's energy relative to the loudest along the last axis."""
    floored = energies + np.finfo(np.float32).tiny
    levels: Floats = 10 * np.log10(floored / floored.max(axis=-1, keepdims=True))
    return levels


def find_word(levels: Floats, step_s: float) -> slice:
    """The frames of the strongest stretch of sound, from `levels_db`. A click beyond a pause stays out."""
    threshold = np.clip(_noise_level(levels, step_s) + _ABOVE_NOISE_DB, -RANGE_DB, -_ALWAYS_SPEECH_DB)
    loud = np.flatnonzero(levels >= threshold)
    starts = np.flatnonzero(np.diff(loud, prepend=-np.inf) > _LONGEST_CLOSURE_S / step_s)
    strongest = np.add.reduceat(levels[loud] - threshold, starts).argmax()
    ends = np.append(starts[1:], len(loud))
    return slice(int(loud[starts[strongest]]), int(loud[ends[strongest] - 1]) + 1)


def _noise_level(levels: Floats, step_s: float) -> float:
    """The quietest stretch is noise only if it is long and steady. In a tightly trimmed clip it is speech."""
    count, audible = round(_NOISE_S / step_s), levels[levels > -_DIGITAL_SILENCE_DB]
    if len(audible) < count:
        return -np.inf
    stretches = sliding_window_view(audible, count)
    quietest = stretches[stretches.max(axis=1).argmin()]
    return float(np.median(quietest)) if quietest.std() < _STEADY_DB else -np.inf
