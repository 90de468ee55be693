"""Where several speakers share a recording: who speaks when, and when they speak at once."""

from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Bools, Floats, Ints
from pipeline.corpus.tracks import Track


def shared_s(track: Track, others: Sequence[Track]) -> Floats:
    """For each label of `track`, the time during which a label of `others` lasts too."""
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


def same_speech(one: Track, other: Track) -> bool:
    """Whether two tiers, without their pauses, coincide too much to be two speakers."""
    shorter_s = min(np.sum(track.end_s - track.start_s) for track in (one, other))
    return bool(shared_s(one, [other]).sum() > 0.8 * shorter_s)


def stretches(chosen: Bools) -> list[slice]:
    """Each run of chosen rows."""
    edges: Ints = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return [slice(first, stop) for first, stop in edges.reshape(-1, 2)]
