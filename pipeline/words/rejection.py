"""Telling the words of a vocabulary from other words, and from sounds that are no speech."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.features.front_end import Normalization
from pipeline.network.mlp import Arrays, Network, network_arrays, read_network
from pipeline.training.batches import RowExamples, keyed_random
from pipeline.training.loop import train_on_rows
from pipeline.training.workers import ONE_THREAD
from pipeline.words.dtw import cheapest_paths
from pipeline.words.front_ends import WordFrontEnd
from pipeline.words.recipe import Features, load_word_recipe
from pipeline.words.sounds import random_sound
from pipeline.words.templates import Labelled

SHARPNESS = 4.0
"""A frame costs `exp(-SHARPNESS cosine)`, so that one foreign sound outweighs several that fit."""
SHORTEST = 1e-9

_SHRINKAGE = 0.2
_KNOWN_REJECTED = {"lpc": 0.035, "posteriors": 0.018}
"""These shares of the training speakers' words kept that of new English speakers under 5%."""
_UNKNOWN_REJECTED = 0.98
_CHANCE = 0.1
"""An unknown word can match this well, even where a few very different words match each other far worse."""
_FOLDS = 5
_MOST_ROWS = 3000
_PAIRS_AT_ONCE = 5000
_MOST_PAIRS = 200_000
_FEWEST_TRIALS = 200
_WIDTHS = (0.01, 0.1)

_SOUNDS_AND_COPIES = {"lpc": (700, 3), "posteriors": (250, 0)}
"""A phone model is slower, and already sets other sounds apart."""
_DETECTOR = {"epochs": 40, "dropout": 0.2}


class Prototypes(NamedTuple):
    """The mean template of each word, as whitened frames of unit length.

    `mean` is (coefficients,), `whitening` (coefficients, coefficients), and `frames` (words, frames, coefficients).

    >>> templates = np.random.default_rng(0).normal(size=(2, 1, 6, 4))
    >>> prototypes = Prototypes.fit(templates, np.arange(2), np.arange(2))
    >>> prototypes.similarities(templates[:, 0]).diagonal().round(3)
    array([1., 1.])
    """

    mean: Floats
    whitening: Floats
    frames: Floats

    @classmethod
    def fit(cls, values: Floats, targets: Ints, rows: Ints) -> Prototypes:
        """Average those `rows` of `values` (clips, versions, frames, coefficients), for each word that they have."""
        sample = values[_some(rows, _MOST_ROWS // values.shape[1])].reshape(-1, values.shape[-1])
        mean = sample.mean(axis=0)
        sample -= mean
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + SHORTEST)
        by_word = (values[rows[targets[rows] == word]] for word in np.unique(targets[rows]))
        means = [_whitened(each, mean, whitening).mean(axis=(0, 1)) for each in by_word]
        return cls(mean, whitening, _unit(np.stack(means)))

    def similarities(self, templates: Floats) -> Floats:
        """Match `templates` (clips, frames, coefficients) with each word by DTW: (clips, words), from -1 to 1."""
        words, length, size = self.frames.shape
        step, results = max(_PAIRS_AT_ONCE // words, 1), []
        for first in range(0, len(templates), step):
            heard = _whitened(templates[first : first + step], self.mean, self.whitening)
            cosines = (heard.reshape(-1, size) @ self.frames.reshape(-1, size).T).reshape(-1, length, words, length)
            totals = cheapest_paths(np.exp(-SHARPNESS * cosines).swapaxes(0, 1), warping_band(length))
            results.append(-np.log(totals[..., -1] / (2 * length)) / SHARPNESS)
        return np.concatenate(results)


@dataclass(frozen=True)
class Verifier:
    """Judges whether a clip holds a word of the vocabulary: it must match one, and be speech.

    A match is a similarity above `threshold`, and its odds grow by a factor of e with each `width`. The `detector`
    tells speech from other sounds by the `summaries` of a template, after their `normalization`. The odds
    are multiplied by its posterior for speech.
    """

    prototypes: Prototypes
    threshold: float
    width: float
    normalization: Normalization
    detector: Network

    @classmethod
    def fit(cls, data: Labelled, rows: Ints, sounds: Floats, settings: Features, seed: int = 0) -> Verifier:
        """Fit it to the clips in `rows`, and to the templates of `sounds` that are no speech."""
        spoken = data.values[_some(rows, _MOST_ROWS // data.values.shape[1])].reshape(-1, *sounds.shape[1:])
        detector = _fit_detector(summaries(spoken), summaries(sounds), seed)
        threshold, width = _calibrate(data, rows, _KNOWN_REJECTED[settings.front_end])
        return cls(Prototypes.fit(data.values, data.targets, rows), settings.strictness * threshold, width, *detector)

    def known(self, templates: Floats) -> Floats:
        """How sure it is (clips,), from 0 to 1, that each of `templates` (clips, frames, coefficients) is a word."""
        log_odds = (self.prototypes.similarities(templates).max(axis=1) - self.threshold) / self.width
        features = self.normalization.apply_in_place(summaries(templates))
        speech = self.detector.log_posteriors(features[:, None])[:, 1]
        return np.asarray(np.exp(-np.logaddexp(0, -log_odds - speech)))

    def contents(self) -> tuple[Arrays, dict[str, Any]]:
        """Return the arrays and the description that a model file holds of it."""
        arrays = {"feature_mean": self.normalization.mean, "feature_std": self.normalization.std}
        arrays |= self.prototypes._asdict() | network_arrays(self.detector)
        return arrays, {"threshold": self.threshold, "width": self.width, "detector": vars(self.detector.architecture)}

    @classmethod
    def of_contents(cls, arrays: Arrays, description: dict[str, Any]) -> Verifier:
        """Put it together from `contents`."""
        return cls(
            Prototypes(*(arrays[name] for name in Prototypes._fields)),
            float(description["threshold"]),
            float(description["width"]),
            Normalization(arrays["feature_mean"], arrays["feature_std"]),
            read_network(arrays, description["detector"]),
        )


def sound_templates(front_end: WordFrontEnd, seed: int) -> Floats:
    """The templates (sounds, frames, coefficients) of random sounds that are no speech."""
    random, (count, copies) = keyed_random(seed, "sounds"), _SOUNDS_AND_COPIES[front_end.settings.front_end]
    sounds = (random_sound(front_end.sample_rate, random) for _ in range(count))
    return np.concatenate([front_end.templates(front_end.frames(each, copies, random), random) for each in sounds])


def summaries(templates: Floats) -> Floats:
    """Each coefficient's mean, peak and spread, and its mean, middle and largest step: (clips, 6 coefficients)."""
    steps = np.sort(np.abs(np.diff(templates, axis=1)), axis=1)
    changes = np.hstack([templates.std(axis=1), steps.mean(axis=1), steps[:, steps.shape[1] // 2], steps[:, -1]])
    return np.hstack([templates.mean(axis=1), np.abs(templates).max(axis=1), np.sqrt(changes)])


def warping_band(length: int) -> Bools:
    """Which frames (length, length) of two templates may be paired."""
    return np.asarray(np.abs(np.arange(length)[:, None] - np.arange(length)) <= length // 3)


def _calibrate(data: Labelled, rows: Ints, known_rejected: float) -> tuple[float, float]:
    """Find the threshold and the width, by matching clips with prototypes that their speaker had no part in.

    A clip's best match among the other words stands for an unknown word. The threshold rises no further than it takes
    to reject most of those, which leaves room for new voices where the training voices are all alike.
    """
    words = len(np.unique(data.targets[rows]))
    folds, trials = _folds(data, rows), max(_MOST_PAIRS // words, _FEWEST_TRIALS) // _FOLDS
    known, unknown = [], []
    for fold in np.unique(folds):
        others = rows[folds != fold]
        tried = _some(rows[folds == fold], trials)
        similarities = Prototypes.fit(data.values, data.targets, others).similarities(data.values[tried, 0])
        is_own = data.targets[tried, None] == np.unique(data.targets[others])
        known.append(similarities.max(axis=1)[is_own.any(axis=1)])
        unknown.append(np.where(is_own, -1, similarities).max(axis=1))
    right, wrong = np.concatenate(known), np.concatenate(unknown)
    threshold = max(float(np.quantile(wrong, _UNKNOWN_REJECTED)), _CHANCE)
    if not len(right):
        return threshold, _WIDTHS[1]
    # The log odds between two normal distributions of one variance have this slope.
    width = (right.var() + wrong.var()) / 2 / max(right.mean() - wrong.mean(), SHORTEST)
    return float(np.clip(np.quantile(right, known_rejected), 0, threshold)), float(np.clip(width, *_WIDTHS))


def _folds(data: Labelled, rows: Ints) -> Ints:
    """Deal the speakers into folds, or the clips if there is one speaker."""
    speakers = np.unique(data.speakers[rows], return_inverse=True)[1]
    return np.asarray((speakers if speakers.any() else np.arange(len(rows))) % _FOLDS)


def _fit_detector(speech: Floats, sounds: Floats, seed: int) -> tuple[Normalization, Network]:
    features = np.concatenate([sounds, speech])
    normalization = Normalization.fit(features)
    targets = np.repeat([0, 1], [len(sounds), len(speech)])
    examples = RowExamples(normalization.apply_in_place(features), targets, np.zeros_like(targets))
    recipe = load_word_recipe(None, _DETECTOR | {"seed": seed}).training
    return normalization, train_on_rows(examples, 2, recipe, workers=ONE_THREAD)[0]


def _whitened(templates: Floats, mean: Floats, whitening: Floats) -> Floats:
    return _unit(((templates - mean).reshape(-1, len(mean)) @ whitening).reshape(templates.shape))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + SHORTEST))


def _some(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
