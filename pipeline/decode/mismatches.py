"""Finding and describing the places where an aligned transcript and its audio differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Bools, Ints
from pipeline.base.messages import counted
from pipeline.base.phones import IGNORED
from pipeline.decode.alignment import NO_WORD, Alignment

TOO_LONG = "the transcript has more phones than fit into the audio"
_STRETCH_PHONES = 30
_FRAMES_PER_PHONE = 8
LOWEST_CONFIDENCE = 0.2


def doubtful_spans(aligned: Alignment, lowest: float = LOWEST_CONFIDENCE) -> Bools:
    """Tell which of the alignment's spans lie in a stretch of phones whose mean confidence is below `lowest`.

    Untranscribed speech counts as the phones that it has room for, each with no confidence.
    """
    start, end, phone = aligned.labels.phones
    in_word = aligned.word_of_phone != NO_WORD
    votes = np.where(phone == IGNORED, ~in_word * ((end - start) // _FRAMES_PER_PHONE), in_word)
    voters = np.repeat(np.arange(len(phone)), votes)
    doubtful = np.zeros(len(phone), bool)
    if len(voters):
        stretch = np.ones(min(len(voters), _STRETCH_PHONES))
        is_low = np.convolve(aligned.confidences[voters], stretch, "valid") < lowest * len(stretch)
        doubtful[voters[np.convolve(is_low, stretch) > 0]] = True
    return doubtful


class Mismatch(NamedTuple):
    """A place where text and speech differ.

    Attributes:
        kind: `NOT_SPOKEN`, `NO_TEXT` or `POOR_FIT`.
        start_s: Where it starts. Text that is not spoken belongs between the words that end and start at these times.
        end_s: Where it ends.
        words: The numbers of the words that are not spoken.
    """

    kind: str
    start_s: float
    end_s: float
    words: Sequence[int] = ()

    def __str__(self) -> str:
        if self.kind == NOT_SPOKEN:
            return f"{self.kind} at {self.start_s:.1f} s ({counted(len(self.words), 'word')})"
        return f"{self.kind} from {self.start_s:.1f} to {self.end_s:.1f} s"


NOT_SPOKEN, NO_TEXT, POOR_FIT = "text not spoken", "speech without text", "the text does not fit the audio"
_MISMATCHES_TOLD = 20


def mismatches(
    aligned: Alignment, frames_per_second: float, start_s: float = 0.0, lowest: float = LOWEST_CONFIDENCE
) -> list[Mismatch]:
    """List the places where the transcript and its audio differ, in time order. Times count from `start_s`."""
    start, end, _ = aligned.labels.phones
    starts_s, ends_s = (start_s + start / frames_per_second).tolist(), (start_s + end / frames_per_second).tolist()
    in_word = aligned.word_of_phone != NO_WORD
    found = []
    doubtful = np.flatnonzero(doubtful_spans(aligned, lowest))
    for spans in _runs(doubtful, np.diff(doubtful) > _STRETCH_PHONES):
        # The stretch reaches a few phones past untranscribed speech, into words that may fit well.
        of_words, others = spans[in_word[spans]], spans[~in_word[spans]]
        is_poor = not len(others) or aligned.confidences[of_words].sum() < 2 * lowest * len(of_words)
        kind, told = (POOR_FIT, spans) if is_poor else (NO_TEXT, others)
        found.append(Mismatch(kind, starts_s[told[0]], ends_s[told[-1]]))
    spoken = np.flatnonzero(in_word)
    places = np.searchsorted(aligned.word_of_phone[spoken], aligned.unspoken)
    for run in _runs(np.arange(len(places)), np.diff(places) > 0):
        place = places[run[0]]
        after_s = ends_s[spoken[place - 1]] if place else start_s
        before_s = starts_s[spoken[place]] if place < len(spoken) else ends_s[-1]
        found.append(Mismatch(NOT_SPOKEN, after_s, before_s, aligned.unspoken[run].tolist()))
    return sorted(found, key=lambda mismatch: mismatch.start_s)


def _runs(items: Ints, is_break: Bools) -> list[Ints]:
    return np.split(items, np.flatnonzero(is_break) + 1) if len(items) else []


def misfit(
    aligned: Alignment, frames_per_second: float, start_s: float = 0.0, lowest: float = LOWEST_CONFIDENCE
) -> str | None:
    """Say where and how the transcript differs from its audio; None if it fits. Times count from `start_s`."""
    found = mismatches(aligned, frames_per_second, start_s, lowest)
    more = [f"and {len(found) - _MISMATCHES_TOLD:,} more"] if len(found) > _MISMATCHES_TOLD else []
    return "; ".join([*map(str, found[:_MISMATCHES_TOLD]), *more]) or None
