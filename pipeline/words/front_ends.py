"""From a clip's samples to the frames of its word, and to a template of a fixed length."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.features import lpc
from pipeline.features.endpoints import RANGE_DB, find_word, levels_db
from pipeline.features.spectral_copies import spectral_copies
from pipeline.features.time_axis import interpolate, jittered_places, step_lengths
from pipeline.words.recipe import Features

if TYPE_CHECKING:
    from pipeline.classifier import Classifier

_WARPS = 15
_DB_PER_UNIT = 20
"""Gives the energy about the spread of a low cepstrum."""


class WordFrames(NamedTuple):
    """The word as it was spoken and then its distorted copies: `vectors` (1 + copies, T, P), `levels` in dB."""

    vectors: Floats
    levels: Floats


@dataclass(frozen=True)
class WordFrontEnd(ABC):
    sample_rate: ClassVar[int]

    settings: Features

    @abstractmethod
    def frames(self, samples: Floats, copies: int, random: np.random.Generator) -> WordFrames: ...

    def templates(self, frames: WordFrames, random: np.random.Generator) -> Floats:
        """(1 + copies, N, P)."""
        settings = self.settings
        places = jittered_places(settings.frames, len(frames.vectors) - 1, settings.jitter, random)
        steps = step_lengths(frames.vectors, frames.levels, settings.alignment)
        return interpolate(frames.vectors, steps, places).astype(np.float32)


class LpcFrontEnd(WordFrontEnd):
    sample_rate = lpc.LPC_RATE

    def frames(self, samples: Floats, copies: int, random: np.random.Generator) -> WordFrames:
        settings = self.settings
        power = lpc.power_spectra(samples)
        power = power[find_word(levels_db(power.sum(axis=1)), lpc.STEP / lpc.LPC_RATE)]
        powers = spectral_copies(power, copies, random, colour_db=settings.colour_db, noise=settings.noise)
        warps = np.append(_WARPS // 2, random.integers(_WARPS, size=copies))
        autocorrelation = powers @ _warped_cosines(settings.order, settings.mel_warp, settings.warp)[warps]
        vectors = lpc.lpc_vectors(autocorrelation, settings.coefficients)
        levels = np.maximum(levels_db(powers.sum(axis=2)), -RANGE_DB)
        if settings.mean_removal:
            vectors = vectors - settings.mean_removal * vectors.mean(axis=1, keepdims=True)
        if settings.energy:
            vectors = np.concatenate([vectors, levels[..., None] / _DB_PER_UNIT], axis=2)
        return WordFrames(vectors, levels)


@cache
def _warped_cosines(order: int, warp: float, spread: float) -> Floats:
    return np.stack([lpc.lag_cosines(order, warp + change) for change in np.linspace(-spread, spread, _WARPS)])


def word_front_end(settings: Features, classifier: "Classifier | None") -> WordFrontEnd:
    """`classifier` is the phone model's, where the settings need one."""
    if settings.front_end == "lpc":
        return LpcFrontEnd(settings)
    from pipeline.words.phone_front_end import PhoneFrontEnd  # Numba is slow to import.

    assert classifier is not None
    return PhoneFrontEnd(settings, classifier)
