"""Finding the one word in a clip, and bringing words of any length to one frame count."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.base.arrays import Floats

RANGE_DB = 35.0
"""Frames further below the loudest are never speech."""

TimeAlignment = Literal["linear", "trace", "loudness"]

ALWAYS_SPEECH_DB = 10.0
DIGITAL_SILENCE_DB = 90.0
NOISE_S = 0.15
STEADY_DB = 2.5
ABOVE_NOISE_DB = 5.0
LONGEST_CLOSURE_S = 0.2

DB_PER_TENFOLD_STEP = 40


def levels_db(energies: Floats) -> Floats:
    """Each frame's energy relative to the loudest along the last axis."""
    floored = energies + np.finfo(np.float32).tiny
    levels: Floats = 10 * np.log10(floored / floored.max(axis=-1, keepdims=True))
    return levels


def find_word(levels: Floats, step_s: float) -> slice:
    """The frames of the strongest stretch of sound, from `levels_db`. A click beyond a pause stays out."""
    threshold = np.clip(_noise_level(levels, step_s) + ABOVE_NOISE_DB, -RANGE_DB, -ALWAYS_SPEECH_DB)
    loud = np.flatnonzero(levels >= threshold)
    starts = np.flatnonzero(np.diff(loud, prepend=-np.inf) > LONGEST_CLOSURE_S / step_s)
    strongest = np.add.reduceat(levels[loud] - threshold, starts).argmax()
    ends = np.append(starts[1:], len(loud))
    return slice(int(loud[starts[strongest]]), int(loud[ends[strongest] - 1]) + 1)


def step_lengths(frames: Floats, levels: Floats, alignment: TimeAlignment) -> Floats:
    """How much of the template's time each step from one frame to the next gets: (..., frames - 1).

    `frames` is (..., frames, coefficients), and `levels` (..., frames) in dB.

    `trace` gives time to change. `loudness` gives it to loud frames, so that a misplaced end point hardly matters.
    """
    match alignment:
        case "linear":
            return np.ones_like(levels[..., 1:])
        case "trace":
            return np.asarray(np.linalg.norm(np.diff(frames, axis=-2), axis=-1))
        case "loudness":
            return np.asarray(10 ** ((levels[..., 1:] + levels[..., :-1]) / 2 / DB_PER_TENFOLD_STEP))


def interpolate(frames: Floats, steps: Floats, places: Floats) -> Floats:
    """Sample a word's frames at `places` along its path, which run from 0 at the start to 1 at the end.

    Args:
        frames: Shape (..., frames, coefficients).
        steps: The length of each step between them, shape (..., frames - 1).
        places: Shape (..., places).

    Returns:
        Shape (..., places, coefficients).

    >>> interpolate(np.array([[0.0], [4.0], [6.0]]), np.ones(2), np.array([0, 0.25, 1])).ravel()
    array([0., 2., 6.])
    """
    distances = places * steps.sum(axis=-1, keepdims=True)
    starts = np.cumsum(steps, axis=-1) - steps
    covered = np.clip(distances[..., None] - starts[..., None, :], 0, steps[..., None, :])
    shares = (covered / np.where(steps > 0, steps, 1)[..., None, :]).astype(frames.dtype)
    result: Floats = frames[..., :1, :] + shares @ np.diff(frames, axis=-2)
    return result


def jittered_places(count: int, copies: int, jitter: float, random: np.random.Generator) -> Floats:
    """The places (1 + copies, count) at which to sample a word and its copies.

    The first row is even. The others lose up to `jitter` at each end, and change pace.
    """
    even = np.linspace(0, 1, count)
    cut_start, cut_end, slow_bend, quick_bend = random.uniform(-jitter, jitter, (4, copies, 1))
    bent = even + slow_bend * np.sin(np.pi * even) + quick_bend / 2 * np.sin(2 * np.pi * even)
    first, last = np.maximum(cut_start, 0), 1 - np.maximum(cut_end, 0)
    return np.vstack([even, first + bent * (last - first)])


def _noise_level(levels: Floats, step_s: float) -> float:
    """The level of the background noise, or minus infinity if none shows.

    The quietest stretch is noise only if it is long and steady. In a tightly trimmed clip it is speech.
    """
    count, audible = round(NOISE_S / step_s), levels[levels > -DIGITAL_SILENCE_DB]
    if len(audible) < count:
        return -np.inf
    stretches = sliding_window_view(audible, count)
    quietest = stretches[stretches.max(axis=1).argmin()]
    return float(np.median(quietest)) if quietest.std() < STEADY_DB else -np.inf
