"""Calibrating a classifier's posteriors on dev speech, by temperature scaling (Guo and others, 2017)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.classifier import Classifier
from pipeline.corpus.store import Store, StoredUtterance
from pipeline.network.mlp import Network
from pipeline.parallel import parallel_map
from pipeline.phones import IGNORED

_DEV_FRAMES = 40_000
_JUDGED_FRAMES = 10_000
"""Neighbouring frames say nearly the same, so an evenly spaced part of them is enough."""
_TEMPERATURES = (0.5, 20.0)


class Calibrated(NamedTuple):
    """The losses are cross-entropies on dev: the classifier's, and that of always answering with its priors."""

    classifier: Classifier
    temperature: float
    loss: float
    prior_loss: float


def calibrated(classifier: Classifier, dev: Store) -> Calibrated:
    """Divide the output layer by the temperature that gives the lowest cross-entropy on `dev`, which has labels."""
    from scipy.optimize import minimize_scalar  # It is slow to import.

    network = classifier.network
    *inner, last = network.parameters

    def labelled_logits(utterance: StoredUtterance) -> tuple[Floats, Ints]:
        assert utterance.labels
        states = utterance.labels.states[:_DEV_FRAMES]
        hidden = np.concatenate(list(classifier.hidden_features(utterance.frames[:_DEV_FRAMES])))
        logits = (hidden @ last[:-1] + last[-1]).reshape(-1, network.architecture.outputs)[: len(states)]
        return logits[states != IGNORED], states[states != IGNORED]

    parts = parallel_map(labelled_logits, dev.sample(_DEV_FRAMES).utterances)
    logits, states = map(np.concatenate, zip(*parts, strict=True))
    if not len(states):
        return Calibrated(classifier, 1.0, np.nan, np.nan)
    step = -(-len(states) // _JUDGED_FRAMES)
    logits, states = logits[::step], states[::step]

    def loss(log_temperature: float) -> float:
        log_posteriors = network.normalized(logits * np.float32(np.exp(-log_temperature)))
        return -float(log_posteriors[np.arange(len(states)), states].mean(dtype=np.float64))

    lowest, highest = np.log(_TEMPERATURES).tolist()
    best = minimize_scalar(loss, bounds=(lowest, highest), method="bounded", options={"xatol": 0.01})
    temperature = float(np.exp(best.x))
    counts = classifier.state_frames + 1
    prior_loss = -float(np.log(counts[states] / counts.sum()).mean())
    scaled = Network(network.architecture, [*inner, last / np.float32(temperature)])
    return Calibrated(replace(classifier, network=scaled), temperature, float(best.fun), prior_loss)
