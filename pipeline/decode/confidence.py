"""From posteriors to the probability that a recognized phone, or an aligned word or phone, is right."""

from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Floats
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.decode.alignment import NO_WORD, Alignment

_FEATURES = 4

# Logistic regressions, which `scripts/benchmarks/transcripts.py fit` fits to planted mistakes.
_WORD_WEIGHTS = np.array([0.44, 1.35, 1.46, 0.95, -2.76, 5.13])
_PHONE_WEIGHTS = np.array([0.28, 0.76, 1.65])
_LEAST_POSTERIOR = 1e-4
_LOWEST_USUAL_FIT = -2.5
"""A poor recording excuses a word's poor fit only so far, or a wholly wrong text would excuse itself."""


class Calibration(NamedTuple):
    """A logistic regression, with one weight per feature of `confidence_features` and then one offset per phone."""

    weights: Floats

    @classmethod
    def neutral(cls, phone_count: int) -> Calibration:
        """Return the calibration that gives each phone its mean posterior."""
        return cls(np.eye(1, _FEATURES + phone_count, dtype=np.float32)[0])

    @classmethod
    def fit(cls, features: Floats, phones: Floats, is_right: Bools) -> Calibration:
        """Fit `features` (spans, 4) and one-hot `phones` (spans, phones). It needs both right and wrong phones."""
        if len(np.unique(is_right)) < 2:
            return cls.neutral(phones.shape[1])
        fitted = fit_logistic(np.column_stack([features, phones, np.ones(len(phones))]), is_right)
        fitted[_FEATURES:-1] += fitted[-1]
        return cls(fitted[:-1].astype(np.float32))

    def confidences(self, spans: PhoneSpans, mean_posteriors: Floats) -> Floats:
        """Return the probability that each span's phone is right, (spans,)."""
        logits = (
            confidence_features(spans, mean_posteriors) @ self.weights[:_FEATURES]
            + self.weights[_FEATURES:][spans.phone]
        )
        return _probabilities(logits)


def fit_logistic(features: Floats, is_right: Bools) -> Floats:
    """Return the weights of a logistic regression on `features` (cases, columns), whose last column is 1.

    All other weights have a standard normal prior. Importing scikit-learn would take many times as long as this fit.
    """
    from scipy.optimize import minimize  # Slow to import.

    prior = np.append(np.ones(features.shape[1] - 1), 0)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = features @ weights
        value = np.logaddexp(0, np.where(is_right, -odds, odds)).sum() + prior @ weights**2 / 2
        return value, (_probabilities(odds) - is_right) @ features + prior * weights

    def curvature(weights: Floats) -> Floats:
        chances = _probabilities(features @ weights)
        matrix: Floats = (features.T * (chances * (1 - chances))) @ features + np.diag(prior)
        return matrix

    weights: Floats = minimize(loss, np.zeros(len(prior)), jac=True, hess=curvature, method="trust-exact").x
    return weights


def confidence_features(spans: PhoneSpans, mean_posteriors: Floats) -> Floats:
    """Return (spans, 4): the mean posterior's log odds, the log length, their product and the neighbours' odds."""
    clipped = np.clip(mean_posteriors, 1e-3, 1 - 1e-3)
    odds = np.log(clipped / (1 - clipped))
    length = np.log(np.minimum(spans.end - spans.start, 30) / 8)
    around = np.pad(odds, 1)
    return np.column_stack([odds, length, odds * length, (around[:-2] + around[2:]) / 2])


class Confidences(NamedTuple):
    """The probability that each aligned phone, (spans,), and each word with times, (words,), is what was said."""

    phones: Floats
    words: Floats


def aligned_features(aligned: Alignment, own_posteriors: Floats) -> tuple[Floats, Floats]:
    """Describe how well the phones and words of an alignment fit.

    Args:
        aligned: The alignment.
        own_posteriors: The posterior of each frame's aligned phone, (frames,).

    Returns:
        Each phone's fit, which is its mean log posterior, (spans,), and for the words with times (words, 6): their
        phones' mean fit, the utterance's, the log of their number, the difference of the fits times that log,
        whether speech without text is next to them, and 1.
    """
    start, end, phone = aligned.labels.phones
    logs = np.log(np.clip(own_posteriors, _LEAST_POSTERIOR, 1))
    fits = np.add.reduceat(logs, start, dtype=np.float64) / (end - start)
    in_word = aligned.word_of_phone != NO_WORD
    _, first, counts = np.unique(aligned.word_of_phone[in_word], return_index=True, return_counts=True)
    fit, size = np.add.reduceat(fits[in_word], first) / counts, np.log(counts)
    judged = fits[in_word & (phone != IGNORED)]
    usual = np.full_like(fit, max(judged.mean(), _LOWEST_USUAL_FIT) if len(judged) else 0)
    # Two spans to either side, so that a pause may lie between.
    is_near = np.convolve(~in_word & (phone == IGNORED), np.ones(5))[2:-2] > 0
    has_leftover = np.add.reduceat(is_near[in_word], first, dtype=int) > 0
    return fits, np.column_stack([fit, usual, size, (fit - usual) * size, has_leftover, np.ones_like(fit)])


def aligned_confidences(aligned: Alignment, own_posteriors: Floats) -> Confidences:
    """Turn `aligned_features` into probabilities. A pause keeps its mean posterior, and unknown speech has 0."""
    fits, features = aligned_features(aligned, own_posteriors)
    in_word, is_known = aligned.word_of_phone != NO_WORD, aligned.labels.phones.phone != IGNORED
    _, first, word = np.unique(aligned.word_of_phone[in_word], return_index=True, return_inverse=True)
    odds, phones = features @ _WORD_WEIGHTS, aligned.confidences.copy()
    phones[in_word] = _probabilities(np.column_stack([fits[in_word], odds[word], np.ones(len(word))]) @ _PHONE_WEIGHTS)
    return Confidences(phones * is_known, _probabilities(odds) * is_known[in_word][first])


def _probabilities(log_odds: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(-log_odds))
    return probabilities
