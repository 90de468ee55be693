"""Rough times for a transcript's words, from runs of phones that both the text and a free recognition hold.

They confine the search of `alignment`, so that it can pass over any amount of text or speech in linear time.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.compiled import compiled
from pipeline.base.phones import STATES_PER_PHONE

_SHORTEST_PHONE_FRAMES = 3
_SEED_CHANCE, _LONGEST_SEED = 2e-4, 12
"""A seed has as many phones as make a chance match this unlikely: three in English."""
_MATCHES_PER_PHONE = 40
"""The commonest seeds are dropped, so that the matches stay within this many per phone of text and speech."""
_NEAR_PHONES, _DRIFT_PHONES, _DRIFT_COST = 30, 6, 0.3
"""A match continues a run if it is this near to the last one, and this many phones at most are inserted or lost."""
_RUN_COST = 10.0
"""In matches. A common phrase that text and speech share by chance gives fewer."""
_ANCHOR_SPACING_WORDS = 4
_ANCHORS_DOUBTED = 2
_SLACK_FRAMES = 100


class WordWindows(NamedTuple):
    """Where the words of a transcript can lie, if they are spoken.

    Attributes:
        earliest: Each word's first possible frame, (words,).
        latest: Its last possible frame, (words,).
        anchored: The numbers of the words that were heard.
        in_reach: The numbers of the words that could be spoken in time, going on from the anchor before them or
            leading up to the one after them. The ends of the text count as anchors.
    """

    earliest: Ints
    latest: Ints
    anchored: Ints
    in_reach: Ints


def heard_phones(score_blocks: Iterable[Floats], silence: int) -> tuple[Ints, Ints]:
    """Return the phones that score best for some frames in a row, without silence, and their first frames."""
    best = np.concatenate([block.argmax(axis=1) for block in score_blocks]) // STATES_PER_PHONE
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    starts = starts[(np.diff(starts, append=len(best)) >= _SHORTEST_PHONE_FRAMES) & (best[starts] != silence)]
    starts = starts[np.diff(best[starts], prepend=-1) != 0]
    return best[starts], starts


def word_windows(
    pronunciations: Sequence[Sequence[int]], needs: Ints, heard: Ints, heard_at: Ints, frame_count: int
) -> WordWindows:
    """Find anchors, and give each word the time between those around it.

    Args:
        pronunciations: One for each word.
        needs: The fewest frames that each word takes, (words,).
        heard: The recognized phones, (phones,).
        heard_at: Their first frames, (phones,).
        frame_count: The length of the speech.

    Returns:
        The windows. Without anchors, each is the whole speech.

    >>> nothing = np.zeros(0, int)
    >>> word_windows([(1, 2), (3,)], np.array([6, 3]), nothing, nothing, 50).latest.tolist()
    [50, 50]
    """
    numbers = np.arange(len(pronunciations))
    text = np.fromiter(chain.from_iterable(pronunciations), np.int64)
    in_heard, in_text = _matches(heard, text)
    run = _best_run(in_heard, in_text, len(heard), len(text))
    words = np.repeat(numbers, list(map(len, pronunciations)))[in_text[run]]
    _, spaced = np.unique(words // _ANCHOR_SPACING_WORDS, return_index=True)
    anchored, frames = words[spaced], heard_at[in_heard[run[spaced]]]

    # The nearest anchors may be a chance match, so a word is bounded by those beyond them.
    following = np.searchsorted(anchored, numbers, "right")
    bounds = np.pad(frames, _ANCHORS_DOUBTED + 1, constant_values=(0, frame_count))
    earliest = np.maximum(bounds[following] - _SLACK_FRAMES, 0)
    latest = np.minimum(bounds[following + 2 * _ANCHORS_DOUBTED + 1] + _SLACK_FRAMES, frame_count)
    before = np.append(0, np.cumsum(needs))
    stops = before[np.concatenate([[0], anchored, [len(numbers)]])]
    distance = np.minimum(before[:-1] - stops[following], stops[following + 1] - before[1:])
    return WordWindows(earliest, latest, anchored, np.flatnonzero(distance <= latest - earliest))


def _matches(heard: Ints, text: Ints) -> tuple[Ints, Ints]:
    """Return where the same seed starts in both, by rising place in `heard` and then falling place in `text`."""
    if min(len(heard), len(text)) < _LONGEST_SEED:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    base = max(heard.max(), text.max()) + 1
    chance = np.bincount(heard, minlength=base) @ np.bincount(text, minlength=base) / (len(heard) * len(text))
    digits = base ** np.arange(1 + np.sum(chance ** np.arange(1, _LONGEST_SEED) > _SEED_CHANCE))
    wanted, seeds = (np.convolve(phones, digits, "valid") for phones in (heard, text))
    order = np.argsort(seeds, kind="stable")
    first, end = (np.searchsorted(seeds[order], wanted, side) for side in ("left", "right"))
    counts = end - first
    rising = np.sort(counts)
    if len(too_many := rising[np.cumsum(rising) > _MATCHES_PER_PHONE * (len(heard) + len(text))]):
        counts[counts >= too_many[0]] = 0
    in_heard = np.repeat(np.arange(len(wanted)), counts)
    return in_heard, order[(end + np.cumsum(counts) - counts - 1)[in_heard] - np.arange(len(in_heard))]


@compiled()
def _best_run(in_heard: Any, in_text: Any, heard_count: int, text_count: int) -> Any:
    """Return the matches that advance in both strings and score best: 1 each, less the costs of drift and of runs."""
    none = len(in_heard)
    score = np.zeros(none + 1)
    previous = np.full(none + 1, none)
    last_on_diagonal = np.full(heard_count + text_count + 2 * _DRIFT_PHONES, none)
    best_before = np.full(text_count + 1, none)  # A Fenwick tree over the places in the text.
    best = none
    for match in range(none):
        place = in_text[match]
        while place:
            if score[best_before[place]] > score[previous[match]]:
                previous[match] = best_before[place]
            place -= place & -place
        so_far = score[previous[match]] - _RUN_COST
        diagonal = in_text[match] - in_heard[match] + heard_count + _DRIFT_PHONES
        for drift in range(-_DRIFT_PHONES, _DRIFT_PHONES + 1):
            other = last_on_diagonal[diagonal + drift]
            is_near = other != none and 0 < in_heard[match] - in_heard[other] <= _NEAR_PHONES
            if is_near and in_text[other] < in_text[match] and score[other] - _DRIFT_COST * abs(drift) > so_far:
                so_far, previous[match] = score[other] - _DRIFT_COST * abs(drift), other
        score[match] = so_far + 1
        last_on_diagonal[diagonal] = match
        place = in_text[match] + 1
        while place <= text_count:
            if score[match] > score[best_before[place]]:
                best_before[place] = match
            place += place & -place
        if score[match] > score[best]:
            best = match
    run = np.empty(none, np.int64)
    first = none
    while best != none:
        first -= 1
        run[first] = best
        best = previous[best]
    return run[first:]
