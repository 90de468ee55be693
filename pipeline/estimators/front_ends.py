"""Transformers from clips of speech to one row of features each."""

# scikit-learn's interface names the inputs X.
# ruff: noqa: N803

from numbers import Integral
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline.base.arrays import Floats
from pipeline.features.config import DEFAULT_FRONT_END, MAX_BANDS
from pipeline.features.context import overall_mean, speech_sums
from pipeline.features.front_end import FrontEnd
from pipeline.features.logmel import log_mel
from pipeline.model.inference import Audio, sample_blocks


class _ClipTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`X` has one clip per label: a list of files or waveforms of any lengths, or an array (clips, samples)."""

    points: int
    bands: int
    sample_rate: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _begin_fit(self, X: Any) -> list[Audio]:
        check_scalar(self.points, "points", Integral, min_val=1)
        check_scalar(self.bands, "bands", Integral, min_val=1, max_val=MAX_BANDS)
        self.config_ = DEFAULT_FRONT_END.changed(bands=self.bands)
        return self._clips(X, reset=True)

    def _clips(self, X: Any, *, reset: bool) -> list[Audio]:
        is_sequence = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
        if is_sequence and any(isinstance(clip, str | PathLike | np.ndarray) for clip in X):
            return list(X)
        return list(validate_data(self, X, reset=reset, dtype=np.float32))

    def _frames(self, clip: Audio) -> Floats:
        samples = np.concatenate([np.empty(0, np.float32), *sample_blocks(clip, self.config_, self.sample_rate)])
        at_least_a_frame = np.pad(samples, (0, max(self.config_.step - len(samples), 0)))
        return log_mel([at_least_a_frame], self.config_)


class LogMel(_ClipTransformer):
    """The mean log-Mel spectrum of each of `points` equal stretches of a clip: `points * bands` features."""

    def __init__(
        self, *, points: int = 5, bands: int = DEFAULT_FRONT_END.bands, sample_rate: int = DEFAULT_FRONT_END.sample_rate
    ) -> None:
        self.points = points
        self.bands = bands
        self.sample_rate = sample_rate

    def fit(self, X: Any, y: Any = None) -> Self:
        self._begin_fit(X)
        self._n_features_out = self.points * self.bands
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.stack([self._spectra(self._frames(clip)) for clip in self._clips(X, reset=False)])

    def _spectra(self, frames: Floats) -> Floats:
        # Repeating each frame lets stretches begin and end within a frame.
        slices = np.repeat(frames, self.points, axis=0).reshape(self.points, len(frames), -1)
        spectra: Floats = slices.mean(axis=1).ravel()
        return spectra


class ContextDct(_ClipTransformer):
    """The phone classifier's inputs at `points` evenly spaced frames of a clip: `points * bases * bands` features.

    `fit` learns the mean speech spectrum, which steadies the mean that is taken off a short clip.
    """

    def __init__(
        self,
        *,
        points: int = 1,
        bases: int = DEFAULT_FRONT_END.bases,
        bands: int = DEFAULT_FRONT_END.bands,
        sample_rate: int = DEFAULT_FRONT_END.sample_rate,
    ) -> None:
        self.points = points
        self.bases = bases
        self.bands = bands
        self.sample_rate = sample_rate

    def fit(self, X: Any, y: Any = None) -> Self:
        check_scalar(self.bases, "bases", Integral, min_val=1, max_val=DEFAULT_FRONT_END.context)
        sums = [speech_sums(self._frames(clip)) for clip in self._begin_fit(X)]
        self.front_end_ = FrontEnd(self.config_.changed(bases=self.bases), overall_mean(np.concatenate(sums)))
        self._n_features_out = self.points * self.front_end_.size
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.stack([self._features(self._frames(clip)) for clip in self._clips(X, reset=False)])

    def _features(self, frames: Floats) -> Floats:
        middles = (2 * np.arange(self.points) + 1) * len(frames) // (2 * self.points)
        return self.front_end_.features(self.front_end_.windows(frames)[middles]).ravel()
