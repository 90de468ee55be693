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
from pipeline.features.reading import Audio, sample_blocks
from pipeline.network.mlp import ActivationName
from pipeline.optim import RULES
from pipeline.training.batches import RowExamples
from pipeline.training.loop import train_on_rows
from pipeline.training.recipe import load_recipe

__all__ = ["ContextDct", "LogMel", "MlpClassifier"]

_DEFAULTS = {"batch_size": 128, "epochs": 20}


class _ClipTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Base of the transformers that turn each clip of speech into one row of features."""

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
    """Turns each clip into the mean log-Mel spectra of `points` equal stretches.

    Args:
        points: The stretches per clip.
        bands: The Mel bands.
        sample_rate: The rate of clips that are given as waveforms, in Hz.

    >>> LogMel(points=3, bands=20).fit_transform(["hello.wav", "recordings/anna_1.wav"]).shape
    (2, 60)
    """

    def __init__(
        self, *, points: int = 5, bands: int = DEFAULT_FRONT_END.bands, sample_rate: int = DEFAULT_FRONT_END.sample_rate
    ) -> None:
        self.points = points
        self.bands = bands
        self.sample_rate = sample_rate

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and return self. Nothing is learnt from the clips `X`, and `y` is ignored."""
        self._begin_fit(X)
        self._n_features_out = self.points * self.bands
        return self

    def transform(self, X: Any) -> Floats:
        """Compute the features of each clip.

        Args:
            X: A list of files or of waveforms of any lengths, or an array (clips, samples).

        Returns:
            Shape (clips, points * bands).
        """
        check_is_fitted(self)
        return np.stack([self._spectra(self._frames(clip)) for clip in self._clips(X, reset=False)])

    def _spectra(self, frames: Floats) -> Floats:
        # Repeating each frame lets stretches begin and end within a frame.
        slices = np.repeat(frames, self.points, axis=0).reshape(self.points, len(frames), -1)
        spectra: Floats = slices.mean(axis=1).ravel()
        return spectra


class ContextDct(_ClipTransformer):
    """Turns each clip into the phone classifier's inputs at `points` evenly spaced frames.

    Args:
        points: The frames per clip, each at the middle of an equal stretch.
        bases: The DCT bases over each frame's context.
        bands: The Mel bands.
        sample_rate: The rate of clips that are given as waveforms, in Hz.

    >>> ContextDct().fit_transform(["hello.wav", "recordings/anna_1.wav"]).shape
    (2, 640)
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
        """Learn the mean speech spectrum of the clips `X`, which steadies the mean taken off a short clip."""
        check_scalar(self.bases, "bases", Integral, min_val=1, max_val=DEFAULT_FRONT_END.context)
        sums = [speech_sums(self._frames(clip)) for clip in self._begin_fit(X)]
        self.front_end_ = FrontEnd(self.config_.changed(bases=self.bases), overall_mean(np.concatenate(sums)))
        self._n_features_out = self.points * self.front_end_.size
        return self

    def transform(self, X: Any) -> Floats:
        """Compute the features of each clip.

        Args:
            X: A list of files or of waveforms of any lengths, or an array (clips, samples).

        Returns:
            Shape (clips, points * bases * bands).
        """
        check_is_fitted(self)
        return np.stack([self._features(self._frames(clip)) for clip in self._clips(X, reset=False)])

    def _features(self, frames: Floats) -> Floats:
        middles = (2 * np.arange(self.points) + 1) * len(frames) // (2 * self.points)
        return self.front_end_.features(self.front_end_.windows(frames)[middles]).ravel()


class MlpClassifier(ClassifierMixin, BaseEstimator):
    """Classifies rows of features with an MLP, trained on standardized inputs by the phone classifier's loop.

    Args:
        hidden: The width of each hidden layer.
        activation: That of the hidden layers.
        optimizer: The name of an update rule.
        rate: The learning rate, or `auto` for the optimizer's own.
        rule: The optimizer's settings.
        dropout: The share of hidden units that each step drops.
        batch_size: Rows per step. None is the optimizer's own, or else 128.
        epochs: Passes over the rows. None is the optimizer's own, or else 20.
        min_steps: The fewest steps, however few the rows.
        random_state: Seeds the weights and the order of the rows.

    Attributes:
        classes_: The labels, sorted.
        network_: The trained network.
        history_: The rate, loss and accuracy along the training. No rows are held out.

    >>> X, y = [[0, 0], [0, 1], [5, 5], [5, 6]], ["low", "low", "high", "high"]
    >>> MlpClassifier(hidden=(8,)).fit(X, y).predict([[0, 0.5], [5, 5.5]]).tolist()
    ['low', 'high']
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
        """Train on `X` (rows, features) with the labels `y` (rows,), and return self."""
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
        """The log posteriors (rows, classes) of `X` (rows, features), in the order of `classes_`."""
        check_is_fitted(self)
        inputs = self.scaler_.transform(validate_data(self, X, reset=False, dtype=np.float64))
        return self.network_.log_posteriors(inputs[:, None])

    def predict_proba(self, X: Any) -> Floats:
        """The posteriors (rows, classes) of `X` (rows, features), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable label (rows,) for each row of `X` (rows, features)."""
        best = self.predict_log_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[best]
        return labels
