"""The front ends and the MLP as scikit-learn estimators."""

# scikit-learn's interface names the inputs X.
# ruff: noqa: N803, N806

from collections.abc import Sequence
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline.base.arrays import Floats
from pipeline.features.config import DEFAULT_FRONT_END, MAX_BANDS
from pipeline.features.context import overall_mean, speech_sums
from pipeline.features.front_end import FrontEnd
from pipeline.features.logmel import log_mel
from pipeline.model.inference import Audio, sample_blocks
from pipeline.network.mlp import ActivationName
from pipeline.optim import RULES
from pipeline.training.batches import RowExamples
from pipeline.training.loop import train_on_rows
from pipeline.training.recipe import load_recipe

__all__ = ["ContextDct", "LogMel", "MlpClassifier"]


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


_DEFAULTS = {"batch_size": 128, "epochs": 20}


class MlpClassifier(ClassifierMixin, BaseEstimator):
    """Standardizes its inputs and trains with the phone classifier's loop. The parameters are recipe settings.

    `batch_size` and `epochs` default to the optimizer's own, or else to 128 and 20.

    Attributes:
        network_: The trained network.
        history_: The rate, loss and accuracy along the training. No rows are held out.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (64,),
        *,
        activation: ActivationName = "silu",
        optimizer: str = "soap",
        rate: float | Literal["auto"] = "auto",
        rule: dict[str, Any] | None = None,
        dropout: float = 0.0,
        batch_size: int | None = None,
        epochs: float | None = None,
        min_steps: int = 100,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.rate = rate
        self.rule = rule
        self.dropout = dropout
        self.batch_size = batch_size
        self.epochs = epochs
        self.min_steps = min_steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; a classifier needs at least two.")

        settings = self.get_params()
        seed = int(check_random_state(settings.pop("random_state")).randint(np.iinfo(np.int32).max))
        settings |= {"seed": seed, "rule": self.rule or {}}
        of_method = RULES[self.optimizer].recipe_settings if self.optimizer in RULES else {}
        settings |= {key: of_method.get(key, value) for key, value in _DEFAULTS.items() if settings[key] is None}
        recipe = load_recipe(overrides=settings)
        self.scaler_ = StandardScaler().set_output(transform="default").fit(X)
        rows = RowExamples(self.scaler_.transform(X).astype(np.float32), targets)
        self.network_, self.history_ = train_on_rows(rows, len(self.classes_), recipe)
        return self

    def predict_log_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        inputs = self.scaler_.transform(validate_data(self, X, reset=False, dtype=np.float64))
        return self.network_.log_posteriors(inputs[:, None])

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_log_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[best]
        return labels
