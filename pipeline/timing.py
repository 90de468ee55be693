"""From frames to seconds: the segments that users get."""

import numpy as np

from pipeline.arrays import Floats
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.hmm.alignment import NO_WORD
from pipeline.labelling import Aligned
from pipeline.labels import PhoneSpans
from pipeline.phones import IGNORED, Inventory
from pipeline.segments import Segment


def _edges_s(spans: PhoneSpans, start_s: float, end_s: float) -> list[float]:
    """The spans must cover the utterance. The last ends with the audio, which need not end on a frame."""
    return [*(start_s + spans.start / FRAMES_PER_SECOND).tolist(), end_s]


def phone_segments(
    spans: PhoneSpans, confidences: Floats, inventory: Inventory, start_s: float, end_s: float
) -> list[Segment]:
    edges = _edges_s(spans, start_s, end_s)
    return [
        Segment(edges[number], edges[number + 1], inventory.phones[phone], float(confidences[number]))
        for number, phone in enumerate(spans.phone)
        if phone != IGNORED
    ]


def word_segments(aligned: Aligned, spellings: list[str], start_s: float, end_s: float) -> list[Segment]:
    """A word's confidence is the mean of its phones'."""
    edges = _edges_s(aligned.alignment.labels.phones, start_s, end_s)
    spoken = np.flatnonzero(aligned.alignment.word_of_phone != NO_WORD)
    words = np.split(spoken, np.flatnonzero(np.diff(aligned.alignment.word_of_phone[spoken])) + 1)
    return [
        Segment(edges[phones[0]], edges[phones[-1] + 1], spelling, float(aligned.confidences[phones].mean()))
        for phones, spelling in zip(words, spellings, strict=True)
    ]
