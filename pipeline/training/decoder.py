"""Building the phone recognizer and tuning its weights on dev speakers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pipeline.arrays import Floats
from pipeline.classifier import Classifier
from pipeline.corpus.store import Store, StoredUtterance
from pipeline.hmm import language_model
from pipeline.hmm.recognition import DecoderWeights, Recognizer
from pipeline.labels import PhoneSpans
from pipeline.parallel import threads
from pipeline.progress import Progress
from pipeline.scoring import protocols

_TUNING_FRAMES = 120_000
_PIECE_FRAMES = 3_000
_MOVES = np.array([[0.5, 0, 1.0], [0, 0.2, 0], [0, 0, 1.0]])
"""A heavier language model deletes phones, so the bonus moves with it."""
_LOWEST, _HIGHEST = np.array([0.5, 0, -6]), np.array([6, 1, 12])
_SWEEPS = 2


def build_recognizer(classifier: Classifier, train: Store, dev: Store, ngram: int, progress: Progress) -> Recognizer:
    """Every utterance of both stores must have labels."""
    inventory = train.inventory
    order = ngram if len(inventory.phones) <= language_model.MAX_TRIGRAM_PHONES else 2
    sequences = [utterance.labels.phones.phone for utterance in train.utterances if utterance.labels]
    table = language_model.estimate(sequences, inventory, order)
    has_frames = classifier.state_frames.reshape(len(inventory.phones), -1).any(axis=1)
    table[..., ~has_frames] = -np.inf
    recognizer = Recognizer(table, classifier.log_priors, DecoderWeights(), inventory.silence)
    return replace(recognizer, weights=_tuned_weights(recognizer, classifier, dev, progress))


def _tuned_weights(recognizer: Recognizer, classifier: Classifier, dev: Store, progress: Progress) -> DecoderWeights:
    """Coordinate descent on the phone errors."""
    protocol = protocols.choose("default", dev.inventory)
    with threads() as pool:
        per_utterance = pool.map(lambda u: _pieces(classifier, u), dev.sample(_TUNING_FRAMES).utterances)
        pieces = [piece for utterance in per_utterance for piece in utterance]

        @cache
        def errors(weights: DecoderWeights) -> int:
            candidate = replace(recognizer, weights=weights)

            def count(piece: tuple[Floats, PhoneSpans]) -> int:
                log_posteriors, reference = piece
                recognized = candidate.recognize([log_posteriors]).outside_ignored(reference)
                return protocol.errors(reference.phone, recognized)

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


def _pieces(classifier: Classifier, utterance: StoredUtterance) -> Sequence[tuple[Floats, PhoneSpans]]:
    """Log posteriors and reference, cut between phones, because edit distance takes quadratic time."""
    assert utterance.labels
    log_posteriors = np.concatenate(list(classifier.log_posteriors(utterance.frames[:_TUNING_FRAMES])))
    start, end, phone = utterance.labels.phones
    groups = np.where(end <= len(log_posteriors), start // _PIECE_FRAMES, -1)
    pieces = []
    for group in np.unique(groups[groups >= 0]):
        chosen = groups == group
        first, last = start[chosen][0], end[chosen][-1]
        pieces.append(
            (
                log_posteriors[first:last],
                PhoneSpans(start[chosen] - first, end[chosen] - first, phone[chosen]),
            )
        )
    return pieces
