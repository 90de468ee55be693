"""Telling when a transcript is not what was said."""

import numpy as np

from pipeline.features.logmel import FRAMES_PER_SECOND
from pipeline.hmm.alignment import NO_WORD
from pipeline.labelling import Aligned
from pipeline.phones import IGNORED

TOO_LONG = "the transcript has more phones than fit into the audio"

_STRETCH_PHONES = 40
_LOWEST_CONFIDENCE = 0.2
_MOST_UNTRANSCRIBED_S = 1.5


def misfit(aligned: Aligned | None, start_s: float = 0.0) -> str | None:
    """Why the transcript does not fit its audio, or None if it does. Times count from `start_s`."""
    if aligned is None:
        return TOO_LONG
    start, end, phone = aligned.alignment.labels.phones
    start_times, end_times = (start_s + frames / FRAMES_PER_SECOND for frames in (start, end))
    in_word = aligned.alignment.word_of_phone != NO_WORD

    known = np.flatnonzero(in_word & (phone != IGNORED))
    if len(known):
        width = min(len(known), _STRETCH_PHONES)
        means = np.convolve(aligned.confidences[known], np.full(width, 1 / width), "valid")
        worst = means.argmin()
        if means[worst] < _LOWEST_CONFIDENCE:
            return (
                f"the text does not fit the audio from {start_times[known[worst]]:.1f} to "
                f"{end_times[known[worst + width - 1]]:.1f} s (mean confidence {means[worst]:.2f})"
            )

    untranscribed_s = np.where(~in_word & (phone == IGNORED), end_times - start_times, 0)
    longest = untranscribed_s.argmax()
    if untranscribed_s[longest] > _MOST_UNTRANSCRIBED_S:
        return f"the speech from {start_times[longest]:.1f} to {end_times[longest]:.1f} s is not in the transcript"
    return None
