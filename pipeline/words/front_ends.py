"""From a clip's samples to the frames of its word and a template of fixed length, by LPC or a phone model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.base.errors import SettingError
from pipeline.features.augmentation import frequency_warps
from pipeline.features.logmel import band_cosines, mel_power, relative_log
from pipeline.features.reading import with_encoder_rows
from pipeline.model.classifier import Classifier, sum_states
from pipeline.words import lpc
from pipeline.words.recipe import Features, WordRecipe
from pipeline.words.time_axis import RANGE_DB, find_word, interpolate, jittered_places, levels_db, step_lengths

_RIPPLES = np.arange(1, 5)
_NOISE_COLOUR_DB = 8.0
_BELOW_PEAK_DB = (15, 45)

_LPC_WARPS = 15
DB_PER_UNIT = 20
"""Gives the energy about the spread of a low cepstrum."""

MARGIN_FRAMES = 15
CEPSTRA = 13
QUIET_SHARE = 0.05
POWER_FLOOR = 0.003
"""Masks the faintest sounds, in which microphones differ most."""


class WordFrames(NamedTuple):
    """The frames of a word as it was spoken, and then of its distorted copies.

    `vectors` is (1 + copies, frames, coefficients), and `levels` (1 + copies, frames) in dB.
    """

    vectors: Floats
    levels: Floats


@dataclass(frozen=True)
class WordFrontEnd(ABC):
    """Turns the samples of a clip into frames, and those into templates of one length."""

    settings: Features

    @property
    @abstractmethod
    def sample_rate(self) -> int: ...

    @property
    def device(self) -> Device:
        return HOST

    def on(self, device: Device) -> WordFrontEnd:
        """Return the same front end, with its phone model computing on `device`."""
        if device != HOST:
            raise SettingError("--device is for --front-end posteriors, whose phone model it runs.")
        return self

    @abstractmethod
    def frames(self, samples: Floats, copies: int, random: np.random.Generator) -> WordFrames:
        """Find the word in `samples` (samples,), and analyse it and `copies` distorted copies of it."""

    def templates(self, frames: WordFrames, random: np.random.Generator) -> Floats:
        """Bring each version to the template's length: (1 + copies, template frames, coefficients)."""
        settings = self.settings
        places = jittered_places(settings.frames, len(frames.vectors) - 1, settings.jitter, random)
        steps = step_lengths(frames.vectors, frames.levels, settings.alignment)
        return interpolate(frames.vectors, steps, places).astype(np.float32)


class LpcFrontEnd(WordFrontEnd):
    """Describes each frame by linear prediction at 8 kHz."""

    @property
    def sample_rate(self) -> int:
        return lpc.LPC_RATE

    def frames(self, samples: Floats, copies: int, random: np.random.Generator) -> WordFrames:
        settings = self.settings
        power = lpc.power_spectra(samples)
        power = power[find_word(levels_db(power.sum(axis=1)), lpc.STEP / lpc.LPC_RATE)]
        powers = spectral_copies(power, copies, random, colour_db=settings.colour_db, noise=settings.noise)
        warps = np.append(_LPC_WARPS // 2, random.integers(_LPC_WARPS, size=copies))
        autocorrelation = powers @ _warped_cosines(settings.order, settings.mel_warp, settings.warp)[warps]
        vectors = lpc.lpc_vectors(autocorrelation, settings.coefficients)
        levels = np.maximum(levels_db(powers.sum(axis=2)), -RANGE_DB)
        if settings.mean_removal:
            vectors = vectors - settings.mean_removal * vectors.mean(axis=1, keepdims=True)
        if settings.energy:
            vectors = np.concatenate([vectors, levels[..., None] / DB_PER_UNIT], axis=2)
        return WordFrames(vectors, levels)


@dataclass(frozen=True)
class PhoneFrontEnd(WordFrontEnd):
    """Describes each frame by a phone model's posteriors or hidden layer."""

    classifier: Classifier

    @property
    def sample_rate(self) -> int:
        return self.classifier.front_end.config.sample_rate

    @property
    def device(self) -> Device:
        return self.classifier.device

    def on(self, device: Device) -> PhoneFrontEnd:
        return replace(self, classifier=self.classifier.on(device))

    def frames(self, samples: Floats, copies: int, random: np.random.Generator) -> WordFrames:
        settings, stride = self.settings, self.classifier.network.architecture.stride
        config = self.classifier.front_end.config
        # Gain must not matter, and the phone path takes what is very quiet for silence.
        samples = np.pad(samples / np.abs(samples).max(), (0, max(config.window - len(samples), 0)))
        power = mel_power([samples], config)
        word = find_word(levels_db(power[:, 2:].sum(axis=1)), 1 / config.frames_per_second)
        power = _with_quiet_margins(power)[word.start : word.stop + 2 * MARGIN_FRAMES]
        powers = spectral_copies(power, copies, random, colour_db=settings.colour_db, noise=settings.noise)
        factors = np.exp(np.append(0, random.uniform(-2, 2, copies) * settings.warp))
        versions = np.stack([relative_log(each, config) for each in powers.astype(np.float32)])
        versions = versions @ frequency_warps(factors, config)
        kept = slice(MARGIN_FRAMES // stride, (len(power) - MARGIN_FRAMES - 1) // stride + 1)
        if config.source:
            # An encoder hears samples, so the copies differ only in their spectrum and their timing.
            margin, step = MARGIN_FRAMES * config.step, config.step
            clip = np.pad(samples, (margin, margin + step))[word.start * step :][: len(power) * step]
            vectors = np.stack(
                [self._outputs(with_encoder_rows(versions[0], [clip], config), stride)[kept]] * len(versions)
            )
        else:
            vectors = np.stack([self._outputs(frames, stride)[kept] for frames in versions])
        if settings.spectrum_weight:
            cepstra = versions[:, ::stride][:, kept] @ band_cosines(power.shape[1], CEPSTRA)
            vectors = np.concatenate([vectors, settings.spectrum_weight * cepstra], axis=2)
        levels = np.maximum(levels_db(np.exp(versions[:, ::stride]).sum(axis=2)), -RANGE_DB)
        return WordFrames(vectors, levels[:, kept])

    def _outputs(self, frames: Floats, stride: int) -> Floats:
        if self.settings.layer == "hidden":
            return np.concatenate(list(self.classifier.hidden_features(frames)))
        posteriors = sum_states(np.concatenate(list(self.classifier.log_posteriors(frames))))
        return np.sqrt(posteriors[::stride])


def word_front_end(settings: Features, classifier: Classifier | None) -> WordFrontEnd:
    """Make the front end that `settings` name. `classifier` is the phone model's, where they need one."""
    if settings.front_end == "lpc":
        return LpcFrontEnd(settings)
    assert classifier is not None
    return PhoneFrontEnd(settings, classifier)


def spectral_copies(
    power: Floats, count: int, random: np.random.Generator, *, colour_db: float, noise: float
) -> Floats:
    """Stack `power` (frames, bins) and `count` distorted copies of it: (1 + count, frames, bins).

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


@cache
def _warped_cosines(order: int, warp: float, spread: float) -> Floats:
    return np.stack([lpc.lag_cosines(order, warp + change) for change in np.linspace(-spread, spread, _LPC_WARPS)])


def _with_quiet_margins(power: Floats) -> Floats:
    """Pad Mel power (frames, bands) with quiet frames at both ends.

    The phone model has only heard words begin and end in silence, which a tightly trimmed clip lacks.
    """
    margin = np.tile(np.quantile(power, QUIET_SHARE, axis=0), (MARGIN_FRAMES, 1))
    mean = power.mean(axis=0)
    padded: Floats = np.concatenate([margin, power, margin]) + POWER_FLOOR * np.sqrt(mean * mean.max())
    return padded


def front_end_of(recipe: WordRecipe, phone_model: str | Path | None) -> WordFrontEnd:
    """Return a recipe's front end, with the phone model loaded if it needs one."""
    if recipe.features.front_end == "lpc":
        if phone_model:
            raise SettingError("--phone-model is for --front-end posteriors.")
        return word_front_end(recipe.features, None)
    from pipeline.model.model import Model  # Numba is slow to import.

    return word_front_end(recipe.features, Model.load(phone_model).classifier)
