"""From frames to seconds: the segments that users get, with boundaries moved to where the spectrum changes."""

from collections.abc import Sequence

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import IGNORED, Inventory, PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.alignment import NO_WORD, Aligned
from pipeline.features.logmel import band_cosines
from pipeline.text.phone_sets import NOISE

_CEPSTRA = 13
_SHIFTS = np.arange(-7, 8)
_SHIFT_WEIGHTS = np.exp(-0.5 * (_SHIFTS / 3) ** 2)


def sharpened_starts(spans: PhoneSpans, frames: Floats) -> Floats:
    """Each span's start in fractional frames, still in order. The spans must cover the log-Mel `frames`.

    A boundary moves to the mean of the places near it, weighted by the squared change of the spectrum
    there, and never past the middle of a phone.
    """
    cepstra = np.pad(frames @ band_cosines(frames.shape[1], _CEPSTRA), ((2, 2), (0, 0)), mode="edge")
    after_minus_before = (cepstra[2:-1] + cepstra[3:] - cepstra[1:-2] - cepstra[:-3]) / 2
    change = 1 + np.linalg.norm(after_minus_before, axis=1)
    middles = (spans.start + spans.end)[:, None] // 2
    places = spans.start[1:, None] + _SHIFTS
    weights = _SHIFT_WEIGHTS * change.take(places, mode="clip") ** 2
    weights *= (places > middles[:-1]) & (places <= middles[1:])
    return np.append(0.0, (weights * places).sum(axis=1) / weights.sum(axis=1))


_ALIGNMENT_OFFSET_S = -0.005
"""Added to every boundary inside an aligned utterance: docs/benchmarks.md tells how it was chosen."""


def phone_segments(
    spans: PhoneSpans, confidences: Floats, inventory: Inventory, start_s: float, end_s: float, frames_per_second: float
) -> list[Segment]:
    """The spans must cover the utterance. The last ends with the audio, which need not end on a frame."""
    return _phones([*(start_s + spans.start / frames_per_second).tolist(), end_s], spans.phone, confidences, inventory)


def aligned_segments(
    aligned: Aligned,
    frames: Floats,
    spellings: Sequence[str],
    inventory: Inventory,
    start_s: float,
    end_s: float,
    frames_per_second: float,
) -> tuple[list[Segment], list[Segment]]:
    """Words and phones, to the millisecond. A word's confidence is the mean of its phones'."""
    spans, word_of_phone = aligned.alignment.labels.phones, aligned.alignment.word_of_phone
    inner = start_s + _ALIGNMENT_OFFSET_S + sharpened_starts(spans, frames)[1:] / frames_per_second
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
