"""Timed labels as compact arrays: mending their times, finding overlaps and cutting turns."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.errors import CorpusError
from pipeline.base.segments import Segment
from pipeline.text.phone_sets import NOISE, is_pause

SLIP_S = 0.02
"""An overlap up to this long comes from rounding or from an unsteady hand."""
OVERSHOOT_S = 0.05
"""Labels may pass the end of their audio by this much: frames are padded, and times rounded."""

_EPSILON_S = 1e-6
_SHORTEST_TYPICAL_S = 0.002
_ROUNDING_GAP_S = 0.0101


@dataclass(frozen=True)
class Track:
    """One tier of labels as arrays of shape (labels,). `origin` names its file for messages."""

    origin: str
    start_s: Floats
    end_s: Floats
    labels: NDArray[np.object_]

    @classmethod
    def of(cls, origin: str, segments: Sequence[Segment]) -> Track:
        start_s, end_s, labels, _ = zip(*segments, strict=True) if segments else ((), (), (), ())
        shared_labels = np.array(list(map(sys.intern, labels)), dtype=object)
        return cls(origin, np.array(start_s, dtype=float), np.array(end_s, dtype=float), shared_labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Bools | Ints) -> Track:
        return Track(self.origin, self.start_s[rows], self.end_s[rows], self.labels[rows])

    def where(self, test: Callable[[str], bool]) -> Bools:
        """Mark the labels that pass a test."""
        passing = set(filter(test, set(self.labels)))
        return np.fromiter(map(passing.__contains__, self.labels), bool, len(self))

    def shifted(self, by_s: float) -> Track:
        return replace(self, start_s=self.start_s + by_s, end_s=self.end_s + by_s)

    def within(self, start_s: float, end_s: float) -> Track:
        """The part of a mended track that lies between two times."""
        first = np.searchsorted(self.end_s, start_s + _EPSILON_S)
        part = self[first : np.searchsorted(self.start_s, end_s - _EPSILON_S)]
        return replace(part, start_s=part.start_s.clip(min=start_s), end_s=part.end_s.clip(max=end_s))

    def describe(self, row: int) -> str:
        return f"{self.labels[row]!r} ({self.start_s[row]:.6g} to {self.end_s[row]:.6g} s)"


def mend(track: Track, duration_s: float, mended: Counter[str]) -> Track:
    """Sort the labels and repair small slips, counting them. Raise CorpusError for anything larger."""
    lengths = track.end_s - track.start_s
    if (backwards := np.flatnonzero(~(lengths > -SLIP_S))).size:
        raise CorpusError(f"{track.describe(backwards[0])} ends before it starts")
    repairs = {"zero-length labels dropped": np.sum(lengths <= 0)}
    track = track[lengths > 0]
    if not len(track):
        raise CorpusError("no label has any length")
    track = track[np.argsort(track.start_s, kind="stable")]
    _check_extent(track, duration_s)

    overlaps = track.end_s[:-1] - track.start_s[1:]
    if (clashes := np.flatnonzero(overlaps > SLIP_S + _EPSILON_S)).size:
        raise CorpusError(f"{track.describe(clashes[0])} overlaps {track.describe(clashes[0] + 1)}")
    outside = (track.start_s < -_EPSILON_S) | (track.end_s > duration_s + _EPSILON_S)
    repairs["small overlaps of labels removed"] = np.sum(overlaps > _EPSILON_S)
    repairs["labels cut to the length of their audio"] = np.sum(outside)
    mended.update({repair: int(count) for repair, count in repairs.items() if count})

    start_s = track.start_s.clip(0, duration_s)
    end_s = np.minimum(track.end_s, np.append(start_s[1:], duration_s))
    return replace(track, start_s=start_s, end_s=end_s)[end_s > start_s]


def fill_gaps(track: Track, start_s: float, end_s: float) -> Track:
    """Give an empty label to each gap of a mended track between two times, unless rounding explains it."""
    gap_start_s, gap_end_s = np.append(start_s, track.end_s), np.append(track.start_s, end_s)
    shortest_s = np.full(len(gap_start_s), _ROUNDING_GAP_S)
    shortest_s[-1] = OVERSHOOT_S  # An aligner's last frame ends a little before the audio does.
    gaps = np.flatnonzero(gap_end_s - gap_start_s > shortest_s)
    starts = np.insert(track.start_s, gaps, gap_start_s[gaps])
    last_end_s = np.insert(track.end_s, gaps, gap_end_s[gaps])[-1:]
    return Track(track.origin, starts, np.append(starts[1:], last_end_s), np.insert(track.labels, gaps, ""))


def _check_extent(track: Track, duration_s: float) -> None:
    first_s, last_s = track.start_s[0], track.end_s.max()
    extent = f"the labels run from {first_s:.6g} to {last_s:.6g} s, but the audio lasts {duration_s:.6g} s"
    if last_s > 5 * duration_s or np.mean(track.end_s - track.start_s) < _SHORTEST_TYPICAL_S:
        raise CorpusError(f"{extent}; their times may be in another unit")
    if first_s < -OVERSHOOT_S or last_s > duration_s + OVERSHOOT_S:
        raise CorpusError(extent)


def shared_s(track: Track, others: Sequence[Track]) -> Floats:
    """Measure, for each label of `track`, the seconds during which a label of `others` lasts too."""
    if not any(map(len, others)):
        return np.zeros(len(track))
    start_s = np.concatenate([other.start_s for other in others])
    order = np.argsort(start_s)
    end_s = np.maximum.accumulate(np.concatenate([other.end_s for other in others])[order])
    start_s = np.maximum(start_s[order], np.append(-np.inf, end_s[:-1]))
    covered_s = np.cumsum(end_s - start_s)
    times = np.column_stack([start_s, end_s]).ravel()
    so_far = np.column_stack([covered_s - (end_s - start_s), covered_s]).ravel()
    shared: Floats = np.interp(track.end_s, times, so_far) - np.interp(track.start_s, times, so_far)
    return shared


def same_speech(one: Track, other: Track, share: float = 0.8) -> bool:
    """Whether two tiers, without their pauses, coincide for more than a `share` of the shorter."""
    shorter_s = min(np.sum(track.end_s - track.start_s) for track in (one, other))
    return bool(shared_s(one, [other]).sum() > share * shorter_s)


def same_edges(one: Track, other: Track) -> bool:
    """Whether most labels of a tier start where one of the other tier starts, and end where one ends."""

    def are_near(times_s: Floats, others_s: Floats) -> Bools:
        others_s = np.sort(others_s)
        return np.searchsorted(others_s, times_s - OVERSHOOT_S) < np.searchsorted(others_s, times_s + OVERSHOOT_S)

    return bool(2 * np.sum(are_near(one.start_s, other.start_s) & are_near(one.end_s, other.end_s)) > len(one))


def stretches(chosen: Bools) -> list[slice]:
    """Find each run of chosen rows."""
    edges: Ints = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return [slice(first, stop) for first, stop in edges.reshape(-1, 2)]


def cut_turns(
    track: Track, spoken: Bools, others: Sequence[Track], rivals: Sequence[Track]
) -> tuple[list[Track], list[Track]]:
    """Cut a speaker's labels wherever `others` speak, so that their speech never passes for silence.

    Return the speaker's turns, and the `spoken` stretches that are lost because `rivals` speak during them.
    """
    alone = np.where(spoken, shared_s(track, rivals), shared_s(track, others)) <= SLIP_S
    return (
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
    """Keep the labels whose middle lies between two times."""
    middle_s = (track.start_s + track.end_s) / 2
    return track[(middle_s >= start_s) & (middle_s < end_s)]


def text_of(track: Track) -> str:
    """Join the labels, without pauses, into a transcript."""
    return " ".join(label for label in track.labels if not is_pause(label))
