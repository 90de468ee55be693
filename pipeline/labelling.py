"""Labelling one utterance's frames with a model: free recognition, or alignment to a transcript."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.classifier import Classifier
from pipeline.features.steadiness import is_steady
from pipeline.hmm.alignment import Alignment, Transcript
from pipeline.hmm.recognition import Recognizer
from pipeline.labels import PhoneSpans
from pipeline.phones import IGNORED, STATES_PER_PHONE


class Recognized(NamedTuple):
    """Each confidence estimates the probability that its phone is right."""

    phones: PhoneSpans
    confidences: Floats


class Aligned(NamedTuple):
    """Each confidence is the mean posterior of its phone, or 0 for an IGNORED one."""

    alignment: Alignment
    confidences: Floats


def sum_states(log_posteriors: Floats) -> Floats:
    """Posteriors per phone, (frames, phones), from log posteriors per state."""
    first, *others = (np.exp(log_posteriors[:, state::STATES_PER_PHONE]) for state in range(STATES_PER_PHONE))
    posteriors: Floats = sum(others, first)
    return posteriors


def mean_posteriors(phone_posteriors: Floats, spans: PhoneSpans) -> Floats:
    """Each phone's mean posterior over its frames. The spans must cover all frames."""
    lengths = spans.end - spans.start
    own = phone_posteriors[np.arange(len(phone_posteriors)), np.repeat(spans.phone, lengths)]
    means = np.add.reduceat(own, spans.start, dtype=np.float64) / lengths
    return np.where(spans.phone == IGNORED, 0, np.minimum(means, 1))


def recognize(classifier: Classifier, recognizer: Recognizer, frames: Floats) -> Recognized:
    if is_steady(frames):
        return Recognized(PhoneSpans(*np.array([[0], [len(frames)], [recognizer.silence]])), np.ones(1))
    kept = _room_for_phone_posteriors(classifier, frames)
    phones = recognizer.recognize(_keeping(classifier.log_posteriors(frames), kept)).with_runs_merged(
        recognizer.silence
    )
    return Recognized(phones, recognizer.calibration.confidences(phones, mean_posteriors(kept, phones)))


def align(classifier: Classifier, transcript: Transcript, frames: Floats) -> Aligned | None:
    """None if the transcript has more phones than fit into the frames."""
    kept = _room_for_phone_posteriors(classifier, frames)

    def scores() -> Iterator[Floats]:
        for block in _keeping(classifier.log_posteriors(frames), kept):
            yield classifier.alignment_scores(block, transcript.silence)

    alignment = transcript.align(scores, len(frames))
    return alignment and Aligned(alignment, mean_posteriors(kept, alignment.labels.phones))


def _room_for_phone_posteriors(classifier: Classifier, frames: Floats) -> Floats:
    return np.empty((len(frames), len(classifier.state_frames) // STATES_PER_PHONE), np.float32)


def _keeping(log_posteriors: Iterable[Floats], phone_posteriors: Floats) -> Iterator[Floats]:
    """Pass blocks on to a search, and fill in `phone_posteriors` on the way."""
    for block in log_posteriors:
        phone_posteriors[: len(block)] = sum_states(block)
        phone_posteriors = phone_posteriors[len(block) :]
        yield block
