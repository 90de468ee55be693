"""Bringing words of any length to one frame count.

The frames lie along a path, and the new ones are interpolated at evenly spaced places on it. The ways of aligning
differ only in how long they make each step of the path.
"""

from typing import Literal

import numpy as np

from pipeline.arrays import Floats

Alignment = Literal["linear", "trace", "loudness"]

_DB_PER_TENFOLD_STEP = 40


def step_lengths(frames: Floats, levels: Floats, alignment: Alignment) -> Floats:
    """(..., T - 1), from `frames` (..., T, P) and their `levels` (..., T) in dB.

    `trace` gives time to change. `loudness` gives it to loud frames, so that a misplaced end point hardly matters.
    """
    match alignment:
        case "linear":
            return np.ones_like(levels[..., 1:])
        case "trace":
            return np.asarray(np.linalg.norm(np.diff(frames, axis=-2), axis=-1))
        case "loudness":
            return np.asarray(10 ** ((levels[..., 1:] + levels[..., :-1]) / 2 / _DB_PER_TENFOLD_STEP))


def interpolate(frames: Floats, steps: Floats, places: Floats) -> Floats:
    """(..., N, P): the frames at `places` (..., N), which run from 0 at the path's start to 1 at its end."""
    distances = places * steps.sum(axis=-1, keepdims=True)
    starts = np.cumsum(steps, axis=-1) - steps
    covered = np.clip(distances[..., None] - starts[..., None, :], 0, steps[..., None, :])
    shares = (covered / np.where(steps > 0, steps, 1)[..., None, :]).astype(frames.dtype)
    result: Floats = frames[..., :1, :] + shares @ np.diff(frames, axis=-2)
    return result


def jittered_places(count: int, copies: int, jitter: float, random: np.random.Generator) -> Floats:
    """(1 + copies, count). The first row is even. The others lose up to `jitter` at each end, and change pace."""
    even = np.linspace(0, 1, count)
    cut_start, cut_end, slow_bend, quick_bend = random.uniform(-jitter, jitter, (4, copies, 1))
    bent = even + slow_bend * np.sin(np.pi * even) + quick_bend / 2 * np.sin(2 * np.pi * even)
    first, last = np.maximum(cut_start, 0), 1 - np.maximum(cut_end, 0)
    return np.vstack([even, first + bent * (last - first)])
