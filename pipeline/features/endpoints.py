"""Finding the one word in a clip."""

import numpy as np

from pipeline.arrays import Floats

RANGE_DB = 35.0
"""Frames further below the loudest are never speech."""

_ALWAYS_SPEECH_DB = 10.0
_DIGITAL_SILENCE_DB = 90.0
_NOISE_S = 0.15
_STEADY_DB = 4.0
_ABOVE_NOISE_DB = 4.0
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
    """The quietest frames are noise only if they are steady. In a tightly trimmed clip they are speech."""
    count = round(_NOISE_S / step_s)
    quietest = np.sort(levels[levels > -_DIGITAL_SILENCE_DB])
    # The very quietest may be the edge of a fade or of padding.
    quietest = quietest[len(quietest) // 20 :][:count]
    is_steady = len(quietest) == count and quietest[-1] - quietest[0] < _STEADY_DB
    return float(quietest[-1]) if is_steady else -np.inf
