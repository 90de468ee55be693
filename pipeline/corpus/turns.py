"""Cutting the tiers of a recording into utterances."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Bools
from pipeline.corpus.overlap import shared_s, stretches
from pipeline.corpus.symbols import is_pause
from pipeline.corpus.tracks import SLIP_S, Track


class Turns(NamedTuple):
    alone: list[Track]
    overlapped: list[Track]


def cut_turns(track: Track, spoken: Bools, others: Sequence[Track], *, keep_overlaps: bool = False) -> Turns:
    """Cut a speaker's labels wherever `others` speak, so that their turns never pass for silence."""
    alone = shared_s(track, others) <= SLIP_S
    if keep_overlaps:
        alone |= spoken
    return Turns(
        [track[rows] for rows in stretches(alone) if spoken[rows].any()],
        [track[rows] for rows in stretches(spoken & ~alone)],
    )


def with_pauses(speech: Track) -> Track:
    """Put an empty label into each gap."""
    gaps = np.flatnonzero(speech.start_s[1:] > speech.end_s[:-1]) + 1
    return Track(
        speech.origin,
        np.insert(speech.start_s, gaps, speech.end_s[gaps - 1]),
        np.insert(speech.end_s, gaps, speech.start_s[gaps]),
        np.insert(speech.labels, gaps, ""),
    )


def centred_in(track: Track, start_s: float, end_s: float) -> Track:
    middle_s = (track.start_s + track.end_s) / 2
    return track[(middle_s >= start_s) & (middle_s < end_s)]


def text_of(track: Track) -> str:
    return " ".join(label for label in track.labels if not is_pause(label))


def one_by_one(track: Track) -> Iterator[Track]:
    return (track[row : row + 1] for row in range(len(track)))
