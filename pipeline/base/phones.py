"""Phone inventories, and phones and their states on the grid of frames."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Ints

STATES_PER_PHONE = 3
SILENCE = "sil"
IGNORED = -1
"""In place of a phone or state index: noise or an unknown word, neither trained on nor scored."""


@dataclass(frozen=True)
class Inventory:
    """The phones of a corpus or model, `sil` among them. State `s` of phone `p` is class `3 p + s`."""

    phones: tuple[str, ...]

    @cached_property
    def index(self) -> dict[str, int]:
        return {phone: number for number, phone in enumerate(self.phones)}

    @property
    def silence(self) -> int:
        return self.index[SILENCE]

    @property
    def state_count(self) -> int:
        return STATES_PER_PHONE * len(self.phones)


ENGLISH = Inventory(
    tuple(
        "aa ae ah ao aw ax axr ay b ch d dh dx eh el en er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th "  # noqa: SIM905
        "uh uw v w y z zh sil".split()
    )
)

LEE_HON_FOLD = {"ao": "aa", "ax": "ah", "axr": "er", "el": "l", "en": "n", "zh": "sh"}
"""Takes the 45 English phones to the 39 classes of Lee and Hon; the others stay as they are."""

ENGLISH_IPA = dict(
    zip(
        ENGLISH.phones,
        "ɑ æ ʌ ɔ aʊ ə ɚ aɪ b tʃ d ð ɾ ɛ l̩ n̩ ɝ eɪ f ɡ h ɪ i dʒ k l m n ŋ oʊ ɔɪ p ɹ s ʃ t θ ʊ u v w j z ʒ sil".split(),  # noqa: SIM905
        strict=True,
    )
)


class PhoneSpans(NamedTuple):
    """A sequence of phones with their times in frames, as three arrays of shape (phones,).

    Phone `i` lasts from frame `start[i]` up to `end[i]`. It may be IGNORED, and too short for a frame.

    >>> spans = PhoneSpans(start=np.array([0, 4]), end=np.array([3, 7]), phone=np.array([0, 2]))
    >>> spans.even_states(7).tolist()
    [0, 1, 2, -1, 6, 7, 8]
    """

    start: Ints
    end: Ints
    phone: Ints

    def index_of_frames(self, frame_count: int) -> Ints:
        """Per frame, the span that covers it, or IGNORED."""
        frames = np.arange(frame_count)
        spans = np.searchsorted(self.end, frames, side="right")
        return np.where(np.append(self.start, frame_count)[spans] <= frames, spans, IGNORED)

    def even_states(self, frame_count: int) -> Ints:
        """Per frame, its state when each phone is cut into equal thirds."""
        spans = self.index_of_frames(frame_count)
        frames = np.flatnonzero(np.append(self.phone, IGNORED)[spans] != IGNORED)
        start, end, phone = (column[spans[frames]] for column in self)
        thirds = STATES_PER_PHONE * (2 * (frames - start) + 1) // (2 * (end - start))
        states = np.full(frame_count, IGNORED, np.int16)
        states[frames] = STATES_PER_PHONE * phone + thirds
        return states

    def with_runs_merged(self, phone: int) -> PhoneSpans:
        """Join neighbouring spans of `phone` into one."""
        repeats = np.flatnonzero((self.phone[1:] == phone) & (self.phone[:-1] == phone))
        return PhoneSpans(
            np.delete(self.start, repeats + 1), np.delete(self.end, repeats), np.delete(self.phone, repeats)
        )

    def phones_at_middles(self, reference: PhoneSpans) -> Ints:
        """Per span, the phone that `reference` has at its middle, or IGNORED."""
        spans = reference.index_of_frames(int(self.end.max(initial=0)))[(self.start + self.end - 1) // 2]
        phones: Ints = np.append(reference.phone, IGNORED)[spans]
        return phones

    def outside_ignored(self, reference: PhoneSpans) -> Ints:
        """The phones whose middles lie in a labelled span of `reference`, so that it can judge them."""
        phones: Ints = self.phone[self.phones_at_middles(reference) != IGNORED]
        return phones


class FrameLabels(NamedTuple):
    """An utterance's state per frame, which may be IGNORED, and its phones."""

    states: Ints
    phones: PhoneSpans
