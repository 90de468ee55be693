"""Cutting the tiers of a recording into utterances."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Bools
from pipeline.corpus.overlap import shared_s, stretches
from pipeline.corpus.symbols import NOISE, is_pause
from pipeline.corpus.tracks import OVERSHOOT_S, SLIP_S, Track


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


def with_noise(phones: Track, speech: Sequence[Track]) -> Track:
    """Label as noise what lies under `speech` but has an empty label among the mended `phones`.

    That is how aligners leave a word that they cannot pronounce, and it must not pass for silence. A word that
    merely reaches a little into a pause changes nothing.
    """
    is_blank = phones.where(lambda label: not label.strip())
    blanks = phones[is_blank]
    unlabelled = []
    for track in speech:
        blank_s = shared_s(track, [blanks])
        unlabelled.append(track[blank_s > np.minimum(OVERSHOOT_S, (track.end_s - track.start_s) / 2)])
    if not any(map(len, unlabelled)):
        return phones
    cuts_s = np.concatenate([edges for track in unlabelled for edges in (track.start_s, track.end_s)])
    row = (np.searchsorted(phones.start_s, cuts_s, "right") - 1).clip(min=0)
    splits_blank = is_blank[row] & (cuts_s > phones.start_s[row] + SLIP_S) & (cuts_s < phones.end_s[row] - SLIP_S)
    start_s = np.union1d(phones.start_s, cuts_s[splits_blank])
    row = np.searchsorted(phones.start_s, start_s, "right") - 1
    pieces = Track(phones.origin, start_s, np.append(start_s[1:], phones.end_s[-1]), phones.labels[row])
    pieces.labels[is_blank[row] & (2 * shared_s(pieces, unlabelled) > pieces.end_s - pieces.start_s)] = NOISE
    return pieces


def centred_in(track: Track, start_s: float, end_s: float) -> Track:
    middle_s = (track.start_s + track.end_s) / 2
    return track[(middle_s >= start_s) & (middle_s < end_s)]


def text_of(track: Track) -> str:
    return " ".join(label for label in track.labels if not is_pause(label))


def one_by_one(track: Track) -> Iterator[Track]:
    return (track[row : row + 1] for row in range(len(track)))
