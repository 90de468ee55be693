"""A phone bigram or trigram."""

from collections.abc import Iterable

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.phones import IGNORED, Inventory

_DISCOUNT = 0.8
MAX_TRIGRAM_PHONES = 100
"""The table and the search graph grow with the cube of the inventory."""


def estimate(sequences: Iterable[Ints], inventory: Inventory, order: int) -> Floats:
    """Log probabilities with `order` axes, the next phone on the last; interpolated Kneser-Ney.

    Sequences start after silence, whether or not they open with one. A phone that never occurs gets
    probability 0, so it is never decoded.
    """
    size = len(inventory.phones)
    opening = [IGNORED, *[inventory.silence] * (order - 1)]
    spoken = (sequence[np.argmax(sequence != inventory.silence) :] for sequence in sequences if len(sequence))
    stream = np.concatenate([opening, *(part for sequence in spoken for part in (sequence, opening))]).astype(np.intp)
    grams = np.lib.stride_tricks.sliding_window_view(stream, order)
    grams = grams[(grams != IGNORED).all(axis=1)]
    shape = (size,) * order
    counts = np.bincount(np.ravel_multi_index(tuple(grams.T), shape), minlength=size**order).reshape(shape)
    occurs = np.bincount(stream[stream != IGNORED], minlength=size) > 0
    with np.errstate(divide="ignore"):
        return np.log(_smoothed(counts, occurs / occurs.sum()), dtype=np.float32)


def _smoothed(counts: Ints, uniform: Floats) -> Floats:
    lower = _smoothed((counts > 0).sum(axis=0), uniform) if counts.ndim > 1 else uniform
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    seen = np.maximum(counts - _DISCOUNT, 0) / totals
    probabilities: Floats = seen + (1 - seen.sum(axis=-1, keepdims=True)) * lower
    return probabilities
