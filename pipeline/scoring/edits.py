"""Minimum-edit alignment of two phone sequences, in memory that stays small however long they are."""

from collections.abc import Iterator, Sequence
from itertools import chain

import kaldialign
import numpy as np

from pipeline.base.arrays import Bools, Ints
from pipeline.base.compiled import compiled
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.scoring.protocols import Protocol

GAP = -1
"""Stands opposite a deleted or an inserted phone."""

Readings = Sequence[Sequence[int]]
"""A word's pronunciations. A word that has none matches any phones at no cost."""

_MOST_TABLE_CELLS = 4_000_000

_EDIT = 1 << 32
"""A cell of the table holds its edits in multiples of this. The remainder says where its path crossed a cut."""


def align(reference: Ints, hypothesis: Ints) -> Ints:
    """Align two sequences with the fewest substitutions, deletions and insertions.

    kaldialign fills a whole table, 6 GB for an hour of speech, so long sequences are first halved at a
    point that a best alignment passes through (Hirschberg's method).

    Args:
        reference: Classes, shape (reference phones,).
        hypothesis: Classes, shape (recognized phones,).

    Returns:
        The (reference, hypothesis) pairs in order, shape (pairs, 2), with GAP opposite a phone that has no partner.

    >>> align(np.array([1, 2, 3]), np.array([1, 3])).tolist()
    [[1, 1], [2, -1], [3, 3]]
    """
    if len(reference) < 2 or len(reference) * len(hypothesis) <= _MOST_TABLE_CELLS:
        pairs = kaldialign.align(reference.tolist(), hypothesis.tolist(), GAP)
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)
    head, tail = np.array_split(reference, 2)
    before = _distances_to_prefixes(head, hypothesis)
    after = _distances_to_prefixes(tail[::-1], hypothesis[::-1])[::-1]
    cut = np.argmin(before + after)
    return np.concatenate([align(head, hypothesis[:cut]), align(tail, hypothesis[cut:])])


def right_phones(protocol: Protocol, reference: PhoneSpans, recognized: PhoneSpans) -> tuple[Bools, Bools]:
    """Per recognized phone, whether the reference can judge it, and whether it is right.

    A phone is right if the edit alignment matches it. A silence that the protocol leaves out is right if
    its middle lies in a reference silence.
    """
    opposite = recognized.phones_at_middles(reference)
    is_judged = opposite != IGNORED
    is_right = opposite == recognized.phone
    in_edits = is_judged & (protocol.scores_silence | (recognized.phone != protocol.inventory.silence))
    pairs = align(protocol.scored_classes(reference.phone), protocol.scored_classes(recognized.phone[in_edits]))
    is_right[in_edits] = (pairs[:, 0] == pairs[:, 1])[pairs[:, 1] != GAP]
    return is_judged, is_right


def closest_reading(words: Sequence[Readings], hypothesis: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Choose the pronunciation of each word that takes the fewest edits to `hypothesis`.

    Memory grows with the sum of the two lengths, and time with their product.

    Yields:
        The reference and the hypothesis of each stretch between the words that have no pronunciation.

    >>> list(closest_reading([[[1, 2], [1, 3]], [[4]]], np.array([1, 3, 5])))
    [(array([1, 3, 4]), array([1, 3, 5]))]
    """
    readings = list(chain.from_iterable(words))
    phones = np.array(list(chain.from_iterable(readings)), np.int64)
    first_phones, first_readings = (np.cumsum([0, *map(len, each)]) for each in (readings, words))
    edges, chosen = _best_path(phones, first_phones, first_readings, hypothesis.astype(np.int64))
    first = 0
    for last in [*(number for number, word in enumerate(words) if not word), len(words)]:
        reference = [phone for number in chosen[first:last].tolist() for phone in readings[number]]
        yield np.array(reference, np.int64), hypothesis[edges[first] if first else 0 : edges[last]]
        first = last + 1


def _distances_to_prefixes(reference: Ints, hypothesis: Ints) -> Ints:
    """The edit distance from `reference` to each prefix of `hypothesis`, the empty one first."""
    # A row holds distance minus prefix length, which turns insertions into a running minimum.
    row = np.zeros(len(hypothesis) + 1, dtype=np.int32)
    for phone in reference:
        diagonal = row[:-1] - (hypothesis == phone)
        row += 1
        np.minimum(row[1:], diagonal, out=row[1:])
        np.minimum.accumulate(row, out=row)
    return row + np.arange(len(row))


@compiled()
def _best_path(phones: Ints, first_phones: Ints, first_readings: Ints, hypothesis: Ints) -> tuple[Ints, Ints]:
    """Where in the hypothesis each word begins, and its reading. Runs of words are halved, as by Hirschberg."""
    word_count = len(first_readings) - 1
    edges, chosen = np.zeros(word_count + 1, np.int64), np.zeros(word_count, np.int64)
    edges[-1] = len(hypothesis)
    pending = [(0, word_count)]
    while pending:
        first, last = pending.pop()
        stretch, middle = hypothesis[edges[first] : edges[last]], (first + last) // 2
        places = np.arange(len(stretch) + 1)
        row: Ints = places * _EDIT
        for word in range(first, last):
            if word == middle:
                row = row // _EDIT * _EDIT + places
            row, chosen[word] = _after_word(row, stretch, phones, first_phones, first_readings[word : word + 2])
        if last - first > 1:
            edges[middle] = edges[first] + row[-1] % _EDIT
            pending.extend([(first, middle), (middle, last)])
    return edges, chosen


@compiled()
def _after_word(before: Ints, stretch: Ints, phones: Ints, first_phones: Ints, bounds: Ints) -> tuple[Ints, int]:
    """The table's row after the word whose readings lie within `bounds`, and the best reading for its last cell."""
    best, chosen = before.copy(), bounds[0]
    if bounds[0] == bounds[1]:
        for place in range(len(stretch)):
            best[place + 1] = min(best[place + 1], best[place])
    for reading in range(bounds[0], bounds[1]):
        row = before.copy()
        for phone in phones[first_phones[reading] : first_phones[reading + 1]]:
            diagonal = row[0]
            row[0] = left = diagonal + _EDIT
            for place in range(len(stretch)):
                above = row[place + 1]
                left = min(left + _EDIT, min(above + _EDIT, diagonal + _EDIT * (stretch[place] != phone)))
                row[place + 1], diagonal = left, above
        if row[-1] < best[-1] or reading == bounds[0]:
            chosen = reading
        best = row if reading == bounds[0] else np.minimum(best, row)
    return best, chosen
