"""A phone model as the front end of a word recognizer."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Floats
from pipeline.audio import SAMPLE_RATE
from pipeline.classifier import Classifier
from pipeline.features.distortion import frequency_warps
from pipeline.features.endpoints import RANGE_DB, find_word, levels_db
from pipeline.features.logmel import FRAMES_PER_SECOND, WINDOW, band_cosines, mel_power, relative_log
from pipeline.features.spectral_copies import spectral_copies
from pipeline.labelling import sum_states
from pipeline.words.front_ends import WordFrames, WordFrontEnd

_MARGIN_FRAMES = 15
_CEPSTRA = 13
_FLOOR = 0.003
"""Masks the faintest sounds, in which microphones differ most."""


@dataclass(frozen=True)
class PhoneFrontEnd(WordFrontEnd):
    sample_rate = SAMPLE_RATE

    classifier: Classifier

    def frames(self, samples: Floats, copies: int, random: np.random.Generator) -> WordFrames:
        settings, stride = self.settings, self.classifier.network.architecture.stride
        # Gain must not matter, and the phone path takes what is very quiet for silence.
        samples = np.pad(samples / np.abs(samples).max(), (0, max(WINDOW - len(samples), 0)))
        power = mel_power([samples], self.classifier.front_end.filters)
        word = find_word(levels_db(power[:, 2:].sum(axis=1)), 1 / FRAMES_PER_SECOND)
        power = _with_quiet_margins(power)[word.start : word.stop + 2 * _MARGIN_FRAMES]
        powers = spectral_copies(power, copies, random, colour_db=settings.colour_db, noise=settings.noise)
        factors = np.exp(np.append(0, random.uniform(-2, 2, copies) * settings.warp))
        versions = np.stack([relative_log(each) for each in powers.astype(np.float32)])
        versions = versions @ frequency_warps(factors, power.shape[1])
        kept = slice(_MARGIN_FRAMES // stride, (len(power) - _MARGIN_FRAMES - 1) // stride + 1)
        vectors = np.stack([self._outputs(frames, stride)[kept] for frames in versions])
        if settings.spectrum_weight:
            cepstra = versions[:, ::stride][:, kept] @ band_cosines(power.shape[1], _CEPSTRA)
            vectors = np.concatenate([vectors, settings.spectrum_weight * cepstra], axis=2)
        levels = np.maximum(levels_db(np.exp(versions[:, ::stride]).sum(axis=2)), -RANGE_DB)
        return WordFrames(vectors, levels[:, kept])

    def _outputs(self, frames: Floats, stride: int) -> Floats:
        if self.settings.layer == "hidden":
            return np.concatenate(list(self.classifier.hidden_features(frames)))
        posteriors = sum_states(np.concatenate(list(self.classifier.log_posteriors(frames))))
        return np.sqrt(posteriors[::stride])


def _with_quiet_margins(power: Floats) -> Floats:
    """The phone model has only heard words begin and end in silence, which a tightly trimmed clip lacks."""
    margin = np.tile(np.quantile(power, 0.05, axis=0), (_MARGIN_FRAMES, 1))
    mean = power.mean(axis=0)
    padded: Floats = np.concatenate([margin, power, margin]) + _FLOOR * np.sqrt(mean * mean.max())
    return padded
