"""From frames to seconds: the segments that users get."""

from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.boundaries import sharpened_starts
from pipeline.corpus.symbols import NOISE
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.hmm.alignment import NO_WORD
from pipeline.labelling import Aligned
from pipeline.labels import PhoneSpans
from pipeline.phones import IGNORED, Inventory
from pipeline.segments import Segment

_ALIGNMENT_OFFSET_S = -0.005
"""Added to every boundary inside an aligned utterance: docs/benchmarks.md tells how it was chosen."""


def phone_segments(
    spans: PhoneSpans, confidences: Floats, inventory: Inventory, start_s: float, end_s: float
) -> list[Segment]:
    """The spans must cover the utterance. The last ends with the audio, which need not end on a frame."""
    return _phones([*(start_s + spans.start / FRAMES_PER_SECOND).tolist(), end_s], spans.phone, confidences, inventory)


def aligned_segments(
    aligned: Aligned, frames: Floats, spellings: Sequence[str], inventory: Inventory, start_s: float, end_s: float
) -> tuple[list[Segment], list[Segment]]:
    """Words and phones, to the millisecond. A word's confidence is the mean of its phones'."""
    spans, word_of_phone = aligned.alignment.labels.phones, aligned.alignment.word_of_phone
    inner = start_s + _ALIGNMENT_OFFSET_S + sharpened_starts(spans, frames)[1:] / FRAMES_PER_SECOND
    edges = [start_s, *inner.round(3).tolist(), end_s]
    spoken = np.flatnonzero(word_of_phone != NO_WORD)
    phones_of_words = np.split(spoken, np.flatnonzero(np.diff(word_of_phone[spoken])) + 1)
    words = [
        Segment(edges[phones[0]], edges[phones[-1] + 1], spelling, float(aligned.confidences[phones].mean()))
        for phones, spelling in zip(phones_of_words, spellings, strict=True)
    ]
    return words, _phones(edges, spans.phone, aligned.confidences, inventory)


def _phones(edges_s: list[float], phones: Ints, confidences: Floats, inventory: Inventory) -> list[Segment]:
    """Speech whose phones are unknown is labelled as noise, since an empty interval would be read as silence."""
    labels = (NOISE if phone == IGNORED else inventory.phones[phone] for phone in phones)
    return [
        Segment(edges_s[number], edges_s[number + 1], label, float(confidences[number]))
        for number, label in enumerate(labels)
    ]
