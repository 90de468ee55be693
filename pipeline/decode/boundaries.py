"""From frames to seconds: the segments that users get, with boundaries moved to where the spectrum changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.alignment import NO_WORD, Alignment, misfit
from pipeline.features.logmel import band_cosines
from pipeline.text.phone_sets import NOISE

_CEPSTRA = 13
_SHIFTS = np.arange(-7, 8)
_SHIFT_WEIGHTS = np.exp(-0.5 * (_SHIFTS / 3) ** 2)


class AlignedText(NamedTuple):
    """The times of a text.

    Attributes:
        words: A segment per word, spelt as in the text.
        phones: Segments that cover the utterance.
        misfit: None, or why the text seems not to be what was said.
        missing_words: The words that the lexicon lacks, which have the one phone `spn`. A corpus lists them in its
            findings instead.
    """

    words: list[Segment]
    phones: list[Segment]
    misfit: str | None
    missing_words: list[str]


def sharpened_starts(spans: PhoneSpans, frames: Floats) -> Floats:
    """Return each span's start in fractional frames, (spans,). The spans must cover `frames` (frames, bands).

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
    spans: PhoneSpans,
    confidences: Floats,
    symbols: Sequence[str],
    start_s: float,
    end_s: float,
    frames_per_second: float,
) -> list[Segment]:
    """Time phones that cover an utterance. The last ends with the audio, which need not end on a frame."""
    return _phones([*(start_s + spans.start / frames_per_second).tolist(), end_s], spans.phone, confidences, symbols)


def aligned_text(
    aligned: Alignment,
    frames: Floats,
    spellings: Sequence[str],
    symbols: Sequence[str],
    start_s: float,
    end_s: float,
    frames_per_second: float,
) -> AlignedText:
    """Time the words, with their `spellings`, and the phones, with their `symbols`, to the millisecond.

    A word's confidence is the mean of its phones'. `frames` are the log-Mel frames (frames, bands).
    """
    spans, word_of_phone = aligned.labels.phones, aligned.word_of_phone
    inner = start_s + _ALIGNMENT_OFFSET_S + sharpened_starts(spans, frames)[1:] / frames_per_second
    edges = [start_s, *inner.round(3).tolist(), end_s]
    spoken = np.flatnonzero(word_of_phone != NO_WORD)
    phones_of_words = np.split(spoken, np.flatnonzero(np.diff(word_of_phone[spoken])) + 1)
    words = [
        Segment(edges[phones[0]], edges[phones[-1] + 1], spelling, float(aligned.confidences[phones].mean()))
        for phones, spelling in zip(phones_of_words, spellings, strict=True)
    ]
    segments = _phones(edges, spans.phone, aligned.confidences, symbols)
    return AlignedText(words, segments, misfit(aligned, frames_per_second, start_s), [])


def _phones(edges_s: list[float], phones: Ints, confidences: Floats, symbols: Sequence[str]) -> list[Segment]:
    """Label the intervals. Speech of unknown phones is noise, since an empty interval would be read as silence."""
    labels = (NOISE if phone == IGNORED else symbols[phone] for phone in phones)
    return [
        Segment(edges_s[number], edges_s[number + 1], label, float(confidences[number]))
        for number, label in enumerate(labels)
    ]
