"""Labelling one utterance's frames with a model: free recognition, or alignment to a transcript."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.classifier import Classifier
from pipeline.hmm.alignment import Alignment, Transcript
from pipeline.hmm.recognition import Recognizer
from pipeline.labels import PhoneSpans
from pipeline.phones import IGNORED, STATES_PER_PHONE


class Recognized(NamedTuple):
    phones: PhoneSpans
    confidences: Floats


class Aligned(NamedTuple):
    """`confidences` has an entry per phone of the alignment, which is 0 for an IGNORED one."""

    alignment: Alignment
    confidences: Floats


def sum_states(log_posteriors: Floats) -> Floats:
    """Posteriors per phone, (frames, phones), from log posteriors per state."""
    posteriors = np.exp(log_posteriors)
    return np.sum([posteriors[:, state::STATES_PER_PHONE] for state in range(STATES_PER_PHONE)], axis=0)  # type: ignore[no-any-return]


class _Evidence:
    """Passes an utterance's log posteriors on to a search, and keeps what confidences are made from."""

    def __init__(self, classifier: Classifier, frames: Floats) -> None:
        self._classifier, self._frames = classifier, frames
        phone_count = len(classifier.state_frames) // STATES_PER_PHONE
        self._posteriors = np.empty((len(frames), phone_count), np.float16)

    def log_posteriors(self) -> Iterator[Floats]:
        first = 0
        for block in self._classifier.log_posteriors(self._frames):
            self._posteriors[first : first + len(block)] = sum_states(block)
            first += len(block)
            yield block

    def confidences(self, spans: PhoneSpans) -> Floats:
        """Each phone's mean posterior over its frames. The spans must cover the utterance."""
        lengths = spans.end - spans.start
        own = self._posteriors[np.arange(len(self._frames)), np.repeat(spans.phone, lengths)]
        means = np.add.reduceat(own, spans.start, dtype=np.float64) / lengths
        return np.where(spans.phone == IGNORED, 0, np.minimum(means, 1))


def recognize(classifier: Classifier, recognizer: Recognizer, frames: Floats) -> Recognized:
    evidence = _Evidence(classifier, frames)
    phones = recognizer.recognize(evidence.log_posteriors())
    return Recognized(phones, evidence.confidences(phones))


def align(classifier: Classifier, transcript: Transcript, frames: Floats) -> Aligned | None:
    """None if the transcript has more phones than fit into the frames."""
    evidence = _Evidence(classifier, frames)
    alignment = transcript.align(lambda: map(classifier.alignment_scores, evidence.log_posteriors()), len(frames))
    return alignment and Aligned(alignment, evidence.confidences(alignment.labels.phones))
