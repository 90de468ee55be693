"""What is fitted on dev speakers after the network: its temperature, the decoder's weights and the confidences."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.messages import Progress
from pipeline.base.parallel import Threads, parallel_map, threads
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.decode import recognition
from pipeline.decode.confidence import Calibration, confidence_features
from pipeline.decode.recognition import DecoderWeights, Recognizer
from pipeline.model.classifier import Classifier, sum_states
from pipeline.model.inference import mean_posteriors
from pipeline.network.mlp import Network
from pipeline.scoring import protocols
from pipeline.scoring.edits import right_phones
from pipeline.store.store import Store, StoredUtterance

_DEV_FRAMES = 40_000
_JUDGED_FRAMES = 10_000
"""Neighbouring frames say nearly the same, so an evenly spaced part of them is enough."""
_TEMPERATURES = (0.5, 20.0)


class Calibrated(NamedTuple):
    """A calibrated classifier, with its cross-entropy on dev and that of always answering with its priors."""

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


_TUNING_FRAMES = 120_000
_RETUNING_FRAMES = 30_000
_PIECE_FRAMES = 3_000
_MOVES = np.array([[0.5, 0, 1.0], [0, 0.2, 0], [0, 0, 1.0]])
"""A heavier language model deletes phones, so the bonus moves with it."""
_LOWEST, _HIGHEST = np.array([0.5, 0, -6]), np.array([6, 1, 12])
_SWEEPS = 2
_EARLIER_MODEL_PHONES = 50_000
"""An earlier language model counts as much as this many phones of new text."""


class _Piece(NamedTuple):
    log_posteriors: Floats
    reference: PhoneSpans


def estimate_language_model(train: Store, ngram: int, earlier: Floats | None = None) -> Floats:
    """Estimate the phone n-gram table. `earlier` is one of the same phones to mix in; its order then holds."""
    order = ngram if len(train.inventory.phones) <= recognition.MAX_TRIGRAM_PHONES else 2
    sequences = [utterance.labels.phones.phone for utterance in train.utterances if utterance.labels]
    table = recognition.estimate(sequences, train.inventory, order if earlier is None else earlier.ndim)
    if earlier is None:
        return table
    share = 1 / (1 + _EARLIER_MODEL_PHONES / sum(map(len, sequences)))
    return np.asarray(np.logaddexp(table + np.log(share), earlier + np.log1p(-share)), np.float32)


def keeps_decoder(dev: Store) -> bool:
    """Tell whether `dev` is too small to better an earlier recognizer's weights and confidences."""
    return dev.frame_count < _RETUNING_FRAMES


def build_recognizer(
    classifier: Classifier, table: Floats, dev: Store, progress: Progress, earlier: Recognizer | None = None
) -> Recognizer:
    """Tune a recognizer with the language model `table` on `dev`, all of whose utterances must have labels.

    The weights and confidences of an `earlier` recognizer stay, unless `dev` is large enough to better them.
    """
    phone_count = len(dev.inventory.phones)
    has_frames = classifier.state_frames.reshape(phone_count, -1).any(axis=1)
    recognizer = Recognizer(
        np.where(has_frames, table, np.float32(-np.inf)),
        classifier.log_priors,
        earlier.weights if earlier else DecoderWeights(),
        dev.inventory.silence,
        earlier.calibration if earlier else Calibration.neutral(phone_count),
    )
    if earlier and keeps_decoder(dev):
        return recognizer
    protocol = protocols.choose("default", dev.inventory)
    with threads() as pool:
        per_utterance = pool.map(
            lambda utterance: _pieces(classifier, utterance), dev.sample(_TUNING_FRAMES).utterances
        )
        pieces = [piece for utterance in per_utterance for piece in utterance]
        recognizer = replace(recognizer, weights=_tuned_weights(recognizer, pieces, protocol, pool, progress))
        judged = pool.map(lambda piece: _judged(recognizer, piece, protocol), pieces)
    if not judged:
        return recognizer
    features, phones, is_right = map(np.concatenate, zip(*judged, strict=True))
    return replace(recognizer, calibration=Calibration.fit(features, np.eye(phone_count)[phones], is_right))


def _tuned_weights(
    recognizer: Recognizer, pieces: list[_Piece], protocol: protocols.Protocol, pool: Threads, progress: Progress
) -> DecoderWeights:
    """Find the decoder's weights by coordinate descent on the phone errors."""

    @cache
    def errors(weights: DecoderWeights) -> int:
        candidate = replace(recognizer, weights=weights)

        def count(piece: _Piece) -> int:
            recognized = candidate.recognize([piece.log_posteriors])
            return protocol.errors(piece.reference.phone, recognized.outside_ignored(piece.reference))

        return sum(pool.map(count, pieces))

    best = recognizer.weights
    moves = [sign * move for _ in range(_SWEEPS) for move in _MOVES for sign in (1, -1)]
    for done, move in enumerate(moves, 1):
        while errors(moved := _moved(best, move)) < errors(best):
            best = moved
        progress.advance("Tuning the decoder", done, len(moves))
    return best


def _moved(weights: DecoderWeights, move: Floats) -> DecoderWeights:
    return DecoderWeights(*np.clip(weights + move, _LOWEST, _HIGHEST).round(3).tolist())


def _judged(recognizer: Recognizer, piece: _Piece, protocol: protocols.Protocol) -> tuple[Floats, Ints, Bools]:
    """Return the confidence features, the phone and the verdict of each recognized phone that can be judged."""
    recognized = recognizer.recognize([piece.log_posteriors])
    features = confidence_features(recognized, mean_posteriors(sum_states(piece.log_posteriors), recognized))
    is_judged, is_right = right_phones(protocol, piece.reference, recognized)
    return features[is_judged], recognized.phone[is_judged], is_right[is_judged]


def _pieces(classifier: Classifier, utterance: StoredUtterance) -> list[_Piece]:
    """Cut an utterance's posteriors into pieces between phones, because edit distance takes quadratic time."""
    assert utterance.labels
    log_posteriors = np.concatenate(list(classifier.log_posteriors(utterance.frames[:_TUNING_FRAMES])))
    start, end, phone = utterance.labels.phones
    groups = np.where(end <= len(log_posteriors), start // _PIECE_FRAMES, -1)
    pieces = []
    for group in np.unique(groups[groups >= 0]):
        chosen = groups == group
        first, last = start[chosen][0], end[chosen][-1]
        reference = PhoneSpans(start[chosen] - first, end[chosen] - first, phone[chosen])
        pieces.append(_Piece(log_posteriors[first:last], reference))
    return pieces
