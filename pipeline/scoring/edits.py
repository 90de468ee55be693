"""Minimum-edit alignment of two phone sequences, in memory that stays small however long they are."""

import kaldialign
import numpy as np

from pipeline.arrays import Bools, Ints
from pipeline.labels import PhoneSpans
from pipeline.phones import IGNORED
from pipeline.scoring.protocols import Protocol

GAP = -1
"""Stands opposite a deleted or an inserted phone."""

_MOST_TABLE_CELLS = 4_000_000


def align(reference: Ints, hypothesis: Ints) -> Ints:
    """Return (reference, hypothesis) pairs in order, shape (pairs, 2).

    kaldialign fills a whole table, 6 GB for an hour of speech, so long sequences are first halved at a
    point that a best alignment passes through (Hirschberg's method).
    """
    if len(reference) < 2 or len(reference) * len(hypothesis) <= _MOST_TABLE_CELLS:
        pairs = kaldialign.align(reference.tolist(), hypothesis.tolist(), GAP)
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)
    head, tail = np.array_split(reference, 2)
    before = _distances_to_prefixes(head, hypothesis)
    after = _distances_to_prefixes(tail[::-1], hypothesis[::-1])[::-1]
    cut = np.argmin(before + after)
    return np.concatenate([align(head, hypothesis[:cut]), align(tail, hypothesis[cut:])])


def _distances_to_prefixes(reference: Ints, hypothesis: Ints) -> Ints:
    # A row holds distance minus prefix length, which turns insertions into a running minimum.
    row = np.zeros(len(hypothesis) + 1, dtype=np.int32)
    for phone in reference:
        diagonal = row[:-1] - (hypothesis == phone)
        row += 1
        np.minimum(row[1:], diagonal, out=row[1:])
        np.minimum.accumulate(row, out=row)
    return row + np.arange(len(row))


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
