"""Telling where a transcript is not what was said."""

import numpy as np

from pipeline.arrays import Bools
from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.hmm.alignment import NO_WORD
from pipeline.labelling import Aligned
from pipeline.phones import IGNORED

TOO_LONG = "the transcript has more phones than fit into the audio"

_STRETCH_PHONES = 30
_FRAMES_PER_PHONE = 8
LOWEST_CONFIDENCE = 0.2


def doubtful_spans(aligned: Aligned, lowest: float = LOWEST_CONFIDENCE) -> Bools:
    """Which of the alignment's spans lie in a stretch of phones whose mean confidence is below `lowest`.

    Untranscribed speech counts as the phones that it has room for, each with no confidence.
    """
    start, end, phone = aligned.alignment.labels.phones
    in_word = aligned.alignment.word_of_phone != NO_WORD
    votes = np.where(phone == IGNORED, ~in_word * ((end - start) // _FRAMES_PER_PHONE), in_word)
    voters = np.repeat(np.arange(len(phone)), votes)
    doubtful = np.zeros(len(phone), bool)
    if len(voters):
        stretch = np.ones(min(len(voters), _STRETCH_PHONES))
        is_low = np.convolve(aligned.confidences[voters], stretch, "valid") < lowest * len(stretch)
        doubtful[voters[np.convolve(is_low, stretch) > 0]] = True
    return doubtful


def misfit(aligned: Aligned, start_s: float = 0.0, lowest: float = LOWEST_CONFIDENCE) -> str | None:
    """Where the transcript does not fit its audio, or None if it does. Times count from `start_s`."""
    start, end, _ = aligned.alignment.labels.phones
    doubtful = np.flatnonzero(doubtful_spans(aligned, lowest))
    if not len(doubtful):
        return None
    stretches = np.split(doubtful, np.flatnonzero(np.diff(doubtful) > _STRETCH_PHONES) + 1)
    times = (start_s + np.array([start[spans[0]], end[spans[-1]]]) / FRAMES_PER_SECOND for spans in stretches)
    return f"the text does not fit the audio from {', '.join(f'{first:.1f} to {last:.1f} s' for first, last in times)}"
