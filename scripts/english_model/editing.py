"""Edits of labelled log-Mel speech that the corpora lack: abrupt starts and ends, long fillers and sounds in front."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.phones import ENGLISH, FrameLabels, PhoneSpans
from pipeline.features.context import MEAN_BLOCK_FRAMES
from pipeline.store.store import StoredUtterance
from pipeline.training.batches import SoftTargets
from pipeline.training.copies import Copy

_TRIMMED_SHARE, _DRAWN_OUT_SHARE, _AFTER_SOUND_SHARE = 0.1, 0.08, 0.05
_FILLER_PHONES = [ENGLISH.index[phone] for phone in ("ah", "ax", "m", "eh", "ae", "er", "aa")]
_SHORTEST_FRAMES = 10
_ADDED_FRAMES = (20, 80)


class Example(NamedTuple):
    """A labelled utterance with its teacher's targets and its copies."""

    utterance: StoredUtterance
    soft: SoftTargets
    copies: Sequence[Copy]


def edited(examples: Sequence[Example], random: np.random.Generator) -> Iterator[Example]:
    """Yield most examples as they are, and some with the same edit of their frames, targets and copies."""
    sounds = [each for each in examples if (each.utterance.labels.phones.phone == ENGLISH.silence).all()]
    sounds = [each for each in sounds if len(each.utterance.frames) >= MEAN_BLOCK_FRAMES]
    for example in examples:
        (states, phones), draw = example.utterance.labels, random.random()
        if draw < _TRIMMED_SHARE:
            yield _at_frames(example, _trimmed(phones))
        elif draw < _TRIMMED_SHARE + _DRAWN_OUT_SHARE:
            yield _at_frames(example, _drawn_out(phones, len(states), random))
        elif draw > 1 - _AFTER_SOUND_SHARE and sounds:
            yield _after(sounds[random.integers(len(sounds))], example, random)
        else:
            yield example


def _after(sound: Example, example: Example, random: np.random.Generator) -> Example:
    """Put one or two seconds of a sound in front. It keeps its own level and mean, as it would in live input."""
    blocks = min(random.integers(1, 3), len(sound.utterance.frames) // MEAN_BLOCK_FRAMES)
    lead = _at_frames(sound, np.arange(count := blocks * MEAN_BLOCK_FRAMES))
    (states, phones), first = example.utterance.labels, lead.utterance.labels
    later = PhoneSpans(phones.start + count, phones.end + count, phones.phone)
    labels = FrameLabels(np.append(first.states, states), PhoneSpans(*np.hstack([first.phones, later])))
    frames = np.concatenate([lead.utterance.frames, example.utterance.frames])
    return Example(
        replace(example.utterance, frames=frames, labels=labels),
        SoftTargets(*map(np.concatenate, zip(lead.soft, example.soft, strict=True))),
        [Copy(*map(np.concatenate, zip(*pair, strict=True))) for pair in zip(lead.copies, example.copies, strict=True)],
    )


def _at_frames(example: Example, frames: Ints | None) -> Example:
    if frames is None:
        return example
    utterance, soft, copies = example
    states, phones = utterance.labels
    spans = phones.index_of_frames(len(states))[frames]
    starts = np.flatnonzero(np.diff(spans, prepend=spans[0] - 1))
    phones = PhoneSpans(starts, np.append(starts[1:], len(frames)), phones.phone[spans[starts]])
    blocks = frames[::MEAN_BLOCK_FRAMES] // MEAN_BLOCK_FRAMES
    return Example(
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
