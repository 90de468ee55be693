"""From frames to seconds: the segments that users get, with boundaries moved to where the spectrum changes."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.errors import SettingError
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.alignment import NO_WORD, Alignment
from pipeline.decode.confidence import Confidences
from pipeline.decode.mismatches import Mismatch, misfit, mismatches
from pipeline.features.logmel import band_cosines
from pipeline.text.phone_sets import NOISE, stress_of
from pipeline.text.transcripts import Word

_CEPSTRA = 13
_SHIFTS = np.arange(-9, 10)
_LEAST_POSTERIOR = 1e-3
_VOICE_BANDS_SHARE, _BACKGROUND_FRAMES, _LEAST_CONTRAST = 0.3, 300, 3.0


class Placement(NamedTuple):
    """How boundaries move from where the search put them. Offsets are in frames.

    Attributes:
        level_weight: What a change of loudness counts for, beside one of the spectrum's shape.
        change_power: How sharply a greater change is preferred.
        posterior_weight: What the posteriors of the two phones count for.
        offset: Moves every boundary.
        release_offset: Moves that from an obstruent to a sonorant. Labellers wait for the voicing, which follows the
            greatest change.
        pause_start_offset: Moves the start of a pause. Speech reaches a frame's window before it reaches the frame.
        pause_end_offset: Moves its end.
        closure_offset: Moves the start of a stop after a fricative or nasal.
        shrinkage: Taken from a liquid or nasal where it meets a vowel, which it colours.
    """

    level_weight: float
    change_power: float
    posterior_weight: float
    offset: float
    release_offset: float
    pause_start_offset: float
    pause_end_offset: float
    closure_offset: float
    shrinkage: float


# `scripts/benchmarks/fit_boundaries.py` writes these two lines.
_IN_OWN_PHONES = Placement(0.5, 3.5, 0.2, -0.5, 0.7, -1.2, 1.4, -1.4, 0.4)
_IN_NEAREST_PHONES = Placement(0.75, 4.0, 0.1, -0.3, 0.9, 0.7, -0.9, 0.0, -0.2)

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


def refined_starts(
    spans: PhoneSpans, frames: Floats, phone_posteriors: Floats, manners: Sequence[str | None], is_mapped: bool = False
) -> Floats:
    """Move each boundary to where the spectrum changes and one phone's posterior gives way to the next one's.

    A boundary goes to the mean of the places near it, weighted by both, and never past the middle of a phone.

    Args:
        spans: Phones that cover the frames.
        frames: The log-Mel frames (frames, bands).
        phone_posteriors: Shape (frames, phones).
        manners: Each phone's broad class, such as `stop` or `silence`, where it is known.
        is_mapped: Whether the phones are only the nearest to those of another language.

    Returns:
        Each span's start in fractional frames, (spans,).

    >>> frames = np.repeat([[0.0] * 40, [9.0] * 40], [13, 7], axis=0)
    >>> spans = PhoneSpans(np.array([0, 10]), np.array([10, 20]), np.array([0, 1]))
    >>> starts = refined_starts(spans, frames, np.full((20, 2), 0.5), ["stop", "vowel"])
    >>> bool(12 < starts[1] < 14)
    True
    """
    placement = _IN_NEAREST_PHONES if is_mapped else _IN_OWN_PHONES
    cepstra = frames @ band_cosines(frames.shape[1], _CEPSTRA)
    cepstra[:, 0] *= placement.level_weight
    cepstra = np.pad(cepstra, ((2, 2), (0, 0)), mode="edge")
    change = 1 + np.linalg.norm((cepstra[2:-1] + cepstra[3:] - cepstra[1:-2] - cepstra[:-3]) / 2, axis=1)
    middles = (spans.start + spans.end)[:, None] // 2
    places = spans.start[1:, None] + _SHIFTS
    before, after = spans.phone[:-1], spans.phone[1:]

    passed = np.clip(places - 1, 0, len(frames) - 1)
    left, right = (phone_posteriors[passed, side[:, None]].astype(float) + _LEAST_POSTERIOR for side in (before, after))
    is_known = (before != IGNORED) & (after != IGNORED)
    evidence = np.where(is_known[:, None], np.cumsum(np.log(left / right), axis=1), -np.abs(_SHIFTS))
    weights = np.exp(placement.posterior_weight * evidence) * change.take(places, mode="clip") ** placement.change_power
    weights *= (places > middles[:-1]) & (places <= middles[1:])

    offsets = _offsets(np.array([*map(str, manners), "noise"])[spans.phone], placement)
    starts = (weights * places).sum(axis=1) / weights.sum(axis=1) + offsets
    return np.append(0.0, np.clip(starts, middles[:-1, 0] + 0.5, middles[1:, 0]))


def _offsets(manner: NDArray[np.str_], placement: Placement) -> Floats:
    """Return the offset of each boundary between phones of these manners, (phones - 1,)."""
    pause, vowel, stop = (manner == name for name in ("silence", "vowel", "stop"))
    fricative, nasal = (manner == "fricative") | (manner == "affricate"), manner == "nasal"
    sonorant, colouring = ~(pause | stop | fricative), nasal | (manner == "liquid")
    offsets: Floats = (
        placement.offset
        + placement.release_offset * ((stop | fricative)[:-1] & sonorant[1:])
        + placement.pause_start_offset * pause[1:]
        + placement.pause_end_offset * pause[:-1]
        + placement.closure_offset * ((fricative | nasal)[:-1] & stop[1:])
        + placement.shrinkage * (vowel[:-1] & colouring[1:])
        - placement.shrinkage * (colouring[:-1] & vowel[1:])
    )
    return offsets


def with_fillers_drawn_out(starts: Floats, aligned: Alignment, fillers: Bools, frames: Floats, silence: int) -> Floats:
    """Let each filler take the hum that follows it. A model of read speech hears a long "m" as a pause.

    The hum lasts while the low bands are nearer to the filler's level than to the quietest frames around.

    Args:
        starts: Each phone's start in fractional frames, (phones,).
        aligned: The alignment of these phones.
        fillers: Which words of the transcript are fillers, (words,).
        frames: The log-Mel frames (frames, bands).
        silence: The phone of pauses.

    Returns:
        The new starts.
    """
    (start, end, phone), word, starts = aligned.labels.phones, aligned.word_of_phone, starts.copy()
    ends = np.append(starts[1:], len(frames))
    low = frames[:, : round(_VOICE_BANDS_SHARE * frames.shape[1])]
    for last in np.flatnonzero((word[:-1] != NO_WORD) & fillers[word[:-1]] & (phone[1:] == silence)):
        pause = last + 1
        around = low[max(start[pause] - _BACKGROUND_FRAMES, 0) : end[pause] + _BACKGROUND_FRAMES].mean(axis=1)
        voice, background = np.median(low[start[last] : end[last]].mean(axis=1)), np.quantile(around, 0.02)
        is_hum = low[start[pause] : end[pause]].mean(axis=1) > (voice + background) / 2
        if voice - background > _LEAST_CONTRAST and (length := np.append(is_hum, False).argmin()):
            starts[pause] = max(starts[pause], min(start[pause] + length, ends[pause] - 1))
    return starts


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
    starts: Floats,
    confidences: Confidences,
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
        starts: Each phone's start in fractional frames, (phones,).
        confidences: Those of its phones and of its words.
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
    inner = start_s + starts[1:] / frames_per_second
    edges = [start_s, *inner.round(3).tolist(), end_s]
    phones = _phones(edges, spans.phone, confidences.phones, names)
    timed: list[Segment] = []
    sources = [PhoneOrigin()] * len(phones)
    for number, group in groupby(np.flatnonzero(word_of_phone != NO_WORD).tolist(), word_of_phone.__getitem__):
        word, places = words[number], list(group)
        own = word.symbols[aligned.variant_of_phone[places[0]]] if word.symbols else ()
        is_shown = shows_own_symbols(word, symbols)
        for place, symbol in zip_longest(places, own):
            sources[place] = PhoneOrigin(len(timed), symbol and stress_of(symbol), word.is_guessed)
            if symbol and is_shown:
                phones[place] = phones[place]._replace(label=symbol)
        confidence = float(confidences.words[len(timed)])
        timed.append(Segment(edges[places[0]], edges[places[-1] + 1], word.spelling, confidence))
    unspoken = [words[number].spelling for number in aligned.unspoken]
    found = mismatches(aligned, frames_per_second, start_s)
    return AlignedText(timed, phones, misfit(aligned, frames_per_second, start_s), [], unspoken, sources, found)


def shows_own_symbols(word: Word, symbols: PhoneSymbols | None) -> bool:
    """Tell whether a word's phones are spelt as its lexicon or phone string has them."""
    return symbols == "lexicon" or (word.is_mapped and symbols != "model")


def _phones(edges_s: list[float], phones: Ints, confidences: Floats, symbols: Sequence[str]) -> list[Segment]:
    """Label the intervals. Speech of unknown phones is noise, since an empty interval would be read as silence."""
    labels = (NOISE if phone == IGNORED else symbols[phone] for phone in phones)
    return [
        Segment(edges_s[number], edges_s[number + 1], label, float(confidences[number]))
        for number, label in enumerate(labels)
    ]
