"""One word as other microphones and rooms might have recorded it."""

import numpy as np

from pipeline.arrays import Floats

_RIPPLES = np.arange(1, 5)
_NOISE_COLOUR_DB = 8.0
_BELOW_PEAK_DB = (15, 45)


def spectral_copies(
    power: Floats, count: int, random: np.random.Generator, *, colour_db: float, noise: float
) -> Floats:
    """(1 + count, frames, bins), of which the first is `power` itself.

    Each copy gets a smooth random frequency response of about `colour_db`. The share `noise` of them also get
    steady noise of a random colour, 15 to 45 dB below the loudest frame.
    """
    copies = power * _responses(count, power.shape[1], colour_db, random)
    floors = _responses(count, power.shape[1], _NOISE_COLOUR_DB, random)
    ratios = 10 ** (-random.uniform(*_BELOW_PEAK_DB, count) / 10) * (random.random(count) < noise)
    copies += floors * (ratios * copies.sum(axis=2).max(axis=1) / floors.sum(axis=(1, 2)))[:, None, None]
    return np.concatenate([power[None], copies])


def _responses(count: int, bins: int, spread_db: float, random: np.random.Generator) -> Floats:
    """Gains (count, 1, bins), whose decibels are a few cosines over frequency."""
    cosines = np.cos(np.outer(_RIPPLES, np.linspace(0, np.pi, bins))) / np.sqrt(_RIPPLES)[:, None]
    gains: Floats = 10 ** (random.normal(0, spread_db, (count, 1, len(_RIPPLES))) @ cosines / 10)
    return gains
