"""From frames to seconds: the segments that users get, with boundaries moved to where the spectrum changes."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple, get_args

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import SettingError
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.alignment import NO_WORD, Alignment, Mismatch, misfit, mismatches
from pipeline.features.logmel import band_cosines
from pipeline.text.phone_sets import NOISE, stress_of
from pipeline.text.transcripts import Word

_CEPSTRA = 13
_SHIFTS = np.arange(-7, 8)
_SHIFT_WEIGHTS = np.exp(-0.5 * (_SHIFTS / 3) ** 2)


PhoneSymbols = Literal["model", "lexicon", "ipa"]


def checked_symbols(symbols: PhoneSymbols | None) -> PhoneSymbols | None:
    """Return the choice of symbols, or raise SettingError if there is no such."""
    if symbols not in (None, *get_args(PhoneSymbols)):
        raise SettingError(f"There are no symbols {symbols!r}. There are: {', '.join(get_args(PhoneSymbols))}.")
    return symbols


class PhoneOrigin(NamedTuple):
    """What an aligned phone stands for in the transcript.

    Attributes:
        word: The place of its word among the timed `words`; None for a pause or untranscribed speech.
        stress: 1 for primary, 2 for secondary and 0 for none, if the lexicon marks it.
        is_guessed: Whether the word's pronunciation is guessed from its spelling.
    """

    word: int | None = None
    stress: int | None = None
    is_guessed: bool = False


class AlignedText(NamedTuple):
    """The times of a text.

    Attributes:
        words: A segment per spoken word, spelt as in the text.
        phones: Segments that cover the utterance.
        misfit: None, or where and how the text differs from what was said.
        missing_words: The words that the lexicon lacks, whose phones are guessed or are the one phone `spn`. A corpus
            lists them in its findings instead.
        unspoken_words: The words that were not said, and so have no segment.
        sources: For each of the `phones`, its word, its stress and whether it is guessed.
        mismatches: The places that `misfit` tells of.
    """

    words: list[Segment]
    phones: list[Segment]
    misfit: str | None
    missing_words: list[str]
    unspoken_words: list[str]
    sources: list[PhoneOrigin]
    mismatches: list[Mismatch]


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
    words: Sequence[Word],
    names: Sequence[str],
    symbols: PhoneSymbols | None,
    start_s: float,
    end_s: float,
    frames_per_second: float,
) -> AlignedText:
    """Time the words and phones of an alignment to the millisecond.

    Args:
        aligned: The alignment of `words`.
        frames: The log-Mel frames (frames, bands).
        words: The transcript.
        names: What to call each phone of the inventory.
        symbols: `lexicon` calls the phones as their words do instead, and `model` never does. Otherwise only the words
            do so whose phones are mapped to the inventory's nearest.
        start_s: When the frames start in their recording.
        end_s: When the audio ends, which need not be on a frame.
        frames_per_second: The frames' rate.

    Returns:
        The segments, and what does not fit.
    """
    spans, word_of_phone = aligned.labels.phones, aligned.word_of_phone
    inner = start_s + _ALIGNMENT_OFFSET_S + sharpened_starts(spans, frames)[1:] / frames_per_second
    edges = [start_s, *inner.round(3).tolist(), end_s]
    phones = _phones(edges, spans.phone, aligned.confidences, names)
    timed: list[Segment] = []
    sources = [PhoneOrigin()] * len(phones)
    for number, group in groupby(np.flatnonzero(word_of_phone != NO_WORD).tolist(), word_of_phone.__getitem__):
        word, places = words[number], list(group)
        own = word.symbols[aligned.variant_of_phone[places[0]]] if word.symbols else ()
        is_shown = symbols == "lexicon" or (word.is_mapped and symbols != "model")
        for place, symbol in zip_longest(places, own):
            sources[place] = PhoneOrigin(len(timed), symbol and stress_of(symbol), word.is_guessed)
            if symbol and is_shown:
                phones[place] = phones[place]._replace(label=symbol)
        confidence = float(aligned.confidences[places].mean())
        timed.append(Segment(edges[places[0]], edges[places[-1] + 1], word.spelling, confidence))
    unspoken = [words[number].spelling for number in aligned.unspoken]
    found = mismatches(aligned, frames_per_second, start_s)
    return AlignedText(timed, phones, misfit(aligned, frames_per_second, start_s), [], unspoken, sources, found)


def _phones(edges_s: list[float], phones: Ints, confidences: Floats, symbols: Sequence[str]) -> list[Segment]:
    """Label the intervals. Speech of unknown phones is noise, since an empty interval would be read as silence."""
    labels = (NOISE if phone == IGNORED else symbols[phone] for phone in phones)
    return [
        Segment(edges_s[number], edges_s[number + 1], label, float(confidences[number]))
        for number, label in enumerate(labels)
    ]
