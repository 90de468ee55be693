"""From a recognized phone's posteriors to the probability that it is right."""

from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Floats
from pipeline.base.phones import PhoneSpans

_FEATURES = 4


class Calibration(NamedTuple):
    """A logistic regression, with one weight per feature of `confidence_features` and then one offset per phone."""

    weights: Floats

    @classmethod
    def neutral(cls, phone_count: int) -> "Calibration":
        """Return the calibration that gives each phone its mean posterior."""
        return cls(np.eye(1, _FEATURES + phone_count, dtype=np.float32)[0])

    @classmethod
    def fit(cls, features: Floats, phones: Floats, is_right: Bools) -> "Calibration":
        """Fit `features` (spans, 4) and one-hot `phones` (spans, phones). It needs both right and wrong phones."""
        from sklearn.linear_model import LogisticRegression  # Using a model must not import scikit-learn.

        if len(np.unique(is_right)) < 2:
            return cls.neutral(phones.shape[1])
        fitted = LogisticRegression(solver="newton-cholesky").fit(np.hstack([features, phones]), is_right)
        weights = fitted.coef_[0].astype(np.float32)
        weights[_FEATURES:] += fitted.intercept_
        return cls(weights)

    def confidences(self, spans: PhoneSpans, mean_posteriors: Floats) -> Floats:
        """Return the probability that each span's phone is right, (spans,)."""
        logits = (
            confidence_features(spans, mean_posteriors) @ self.weights[:_FEATURES]
            + self.weights[_FEATURES:][spans.phone]
        )
        probabilities: Floats = 1 / (1 + np.exp(-logits))
        return probabilities


def confidence_features(spans: PhoneSpans, mean_posteriors: Floats) -> Floats:
    """Return (spans, 4): the mean posterior's log odds, the log length, their product and the neighbours' odds."""
    clipped = np.clip(mean_posteriors, 1e-3, 1 - 1e-3)
    odds = np.log(clipped / (1 - clipped))
    length = np.log(np.minimum(spans.end - spans.start, 30) / 8)
    around = np.pad(odds, 1)
    return np.column_stack([odds, length, odds * length, (around[:-2] + around[2:]) / 2])
