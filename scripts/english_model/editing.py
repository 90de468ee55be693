"""Edits of labelled log-Mel speech that the corpora lack: abrupt starts and ends, and drawn-out fillers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.phones import ENGLISH, FrameLabels, PhoneSpans
from pipeline.features.context import MEAN_BLOCK_FRAMES
from pipeline.store.store import StoredUtterance
from pipeline.training.batches import SoftTargets
from pipeline.training.copies import Copy

_TRIMMED_SHARE, _DRAWN_OUT_SHARE = 0.1, 0.08
_FILLER_PHONES = [ENGLISH.index[phone] for phone in ("ah", "ax", "m", "eh", "ae", "er", "aa")]
_SHORTEST_FRAMES = 10
_ADDED_FRAMES = (20, 80)


def edited(
    utterance: StoredUtterance, soft: SoftTargets, copies: Sequence[Copy], random: np.random.Generator
) -> tuple[StoredUtterance, SoftTargets, Sequence[Copy]]:
    """Return most utterances as they are, and some with the same edit of their frames, targets and copies."""
    states, phones = utterance.labels
    draw = random.random()
    if draw < _TRIMMED_SHARE:
        frames = _trimmed(phones)
    elif draw < _TRIMMED_SHARE + _DRAWN_OUT_SHARE:
        frames = _drawn_out(phones, len(states), random)
    else:
        frames = None
    if frames is None:
        return utterance, soft, copies
    spans = phones.index_of_frames(len(states))[frames]
    starts = np.flatnonzero(np.diff(spans, prepend=spans[0] - 1))
    phones = PhoneSpans(starts, np.append(starts[1:], len(frames)), phones.phone[spans[starts]])
    blocks = frames[::MEAN_BLOCK_FRAMES] // MEAN_BLOCK_FRAMES
    return (
        replace(utterance, frames=utterance.frames[frames], labels=FrameLabels(states[frames], phones)),
        SoftTargets(*(column[frames] for column in soft)),
        [Copy(copy.rows[frames], copy.sums[blocks]) for copy in copies],
    )


def _trimmed(phones: PhoneSpans) -> Ints | None:
    """Choose the frames from the first phone to the last."""
    spoken = np.flatnonzero((phones.phone != ENGLISH.silence) & (phones.end > phones.start))
    return np.arange(phones.start[spoken[0]], phones.end[spoken[-1]]) if len(spoken) else None


def _drawn_out(phones: PhoneSpans, length: int, random: np.random.Generator) -> Ints | None:
    """Choose the frames so that they wander for a while about the middle of a phone of which fillers are made."""
    fit = np.flatnonzero(np.isin(phones.phone, _FILLER_PHONES) & (phones.end - phones.start >= _SHORTEST_FRAMES))
    if not len(fit):
        return None
    start, end, _ = np.array(phones)[:, random.choice(fit)]
    middle, reach = (start + end) // 2, max((end - start) // 6, 1)
    walk = np.cumsum(random.integers(-1, 2, random.integers(*_ADDED_FRAMES)))
    wandering = middle + np.abs((walk - reach) % (4 * reach) - 2 * reach) - reach
    return np.concatenate([np.arange(middle), wandering, np.arange(middle, length)])
