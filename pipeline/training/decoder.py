"""Building the phone recognizer, and fitting its weights and confidences on dev speakers."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Bools, Floats, Ints
from pipeline.classifier import Classifier
from pipeline.confidence import Calibration, cues_of
from pipeline.corpus.store import Store, StoredUtterance
from pipeline.hmm import language_model
from pipeline.hmm.recognition import DecoderWeights, Recognizer
from pipeline.labelling import mean_posteriors, sum_states
from pipeline.labels import PhoneSpans
from pipeline.parallel import Threads, threads
from pipeline.progress import Progress
from pipeline.scoring import protocols
from pipeline.scoring.edits import right_phones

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
    """`earlier` is a language model of the same phones to mix in; its order then holds."""
    order = ngram if len(train.inventory.phones) <= language_model.MAX_TRIGRAM_PHONES else 2
    sequences = [utterance.labels.phones.phone for utterance in train.utterances if utterance.labels]
    table = language_model.estimate(sequences, train.inventory, order if earlier is None else earlier.ndim)
    if earlier is None:
        return table
    share = 1 / (1 + _EARLIER_MODEL_PHONES / sum(map(len, sequences)))
    return np.asarray(np.logaddexp(table + np.log(share), earlier + np.log1p(-share)), np.float32)


def keeps_decoder(dev: Store) -> bool:
    """Whether `dev` is too small to better an earlier recognizer's weights and confidences."""
    return dev.frame_count < _RETUNING_FRAMES


def build_recognizer(
    classifier: Classifier, table: Floats, dev: Store, progress: Progress, earlier: Recognizer | None = None
) -> Recognizer:
    """`table` is the language model. Every utterance of `dev` must have labels.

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
    cues, phones, is_right = map(np.concatenate, zip(*judged, strict=True))
    return replace(recognizer, calibration=Calibration.fit(cues, np.eye(phone_count)[phones], is_right))


def _tuned_weights(
    recognizer: Recognizer, pieces: list[_Piece], protocol: protocols.Protocol, pool: Threads, progress: Progress
) -> DecoderWeights:
    """Coordinate descent on the phone errors."""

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
    """The cues, the phone and the verdict of each recognized phone that can be judged."""
    recognized = recognizer.recognize([piece.log_posteriors])
    cues = cues_of(recognized, mean_posteriors(sum_states(piece.log_posteriors), recognized))
    is_judged, is_right = right_phones(protocol, piece.reference, recognized)
    return cues[is_judged], recognized.phone[is_judged], is_right[is_judged]


def _pieces(classifier: Classifier, utterance: StoredUtterance) -> list[_Piece]:
    """A long utterance is cut between phones, because edit distance takes quadratic time."""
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
