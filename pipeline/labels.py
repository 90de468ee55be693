"""Phones and states on the grid of frames."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Ints
from pipeline.phones import IGNORED, STATES_PER_PHONE


class PhoneSpans(NamedTuple):
    """Phone `i` lasts from frame `start[i]` up to `end[i]`. It may be IGNORED, and too short for a frame."""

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

    def with_runs_merged(self, phone: int) -> "PhoneSpans":
        repeats = np.flatnonzero((self.phone[1:] == phone) & (self.phone[:-1] == phone))
        return PhoneSpans(
            np.delete(self.start, repeats + 1), np.delete(self.end, repeats), np.delete(self.phone, repeats)
        )

    def phones_at_middles(self, reference: "PhoneSpans") -> Ints:
        """Per span, the phone that `reference` has at its middle, or IGNORED."""
        spans = reference.index_of_frames(int(self.end.max(initial=0)))[(self.start + self.end - 1) // 2]
        phones: Ints = np.append(reference.phone, IGNORED)[spans]
        return phones

    def outside_ignored(self, reference: "PhoneSpans") -> Ints:
        """The phones that `reference` can judge."""
        phones: Ints = self.phone[self.phones_at_middles(reference) != IGNORED]
        return phones


class Labels(NamedTuple):
    """An utterance's state per frame, which may be IGNORED, and its phones."""

    states: Ints
    phones: PhoneSpans
