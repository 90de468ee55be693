"""Boundary accuracy: how far the starts and ends of phones and words lie from the reference's."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import IGNORED, PhoneSpans
from pipeline.corpus.annotations.intervals import Track
from pipeline.scoring import edits
from pipeline.scoring.intervals import has_interval, ratio_interval
from pipeline.scoring.label_times import LabelTimes
from pipeline.scoring.protocols import Protocol
from pipeline.scoring.results import Boundaries, EdgeAccuracy
from pipeline.text.normalization import strip_punctuation

_TOLERANCES_MS = (10, 20, 25, 50)


class EdgeErrors(NamedTuple):
    """The errors at the edges of an utterance's phones or words.

    Attributes:
        errors_s: At the start and the end of each paired unit in turn, shape (edges,).
        reference_edges: Those of all units of the reference.
        neighbours: For phones, the broad classes before and after each edge.
    """

    errors_s: Floats
    reference_edges: int
    neighbours: list[tuple[str, str]]


def accuracy(errors_s: ArrayLike) -> EdgeAccuracy:
    """Sum up the errors of some edges, which are in seconds and may have any shape and sign.

    >>> accuracy([0.01, -0.03])
    EdgeAccuracy(within_10_ms=50.0, within_20_ms=50.0, within_25_ms=50.0, within_50_ms=100.0, mean_error_ms=20.0,
                 edges=2)
    """
    # Rounding keeps an error of exactly one frame within 10 ms.
    errors_ms = np.round(1000 * np.abs(errors_s), 3)
    shares = (100 * float(np.mean(errors_ms <= most)) for most in _TOLERANCES_MS)
    return EdgeAccuracy._make([*shares, float(errors_ms.mean()), errors_ms.size])


def edge_errors(
    rules: Protocol,
    reference: PhoneSpans,
    reference_times: LabelTimes,
    recognized: PhoneSpans,
    recognized_times: LabelTimes,
    frames_per_second: float,
) -> dict[str, EdgeErrors]:
    """Pair one utterance's `phones` by edit distance, and its `words` if both sides have them, and compare the edges.

    Substitutions are paired too, so that a system gains nothing by mislabelling the hard ones. Pauses are no units.
    """
    said, heard = (
        np.flatnonzero((spans.phone != IGNORED) & (spans.phone != rules.inventory.silence))
        for spans in (reference, recognized)
    )
    ours, theirs = _pairs(rules.class_of_phone[reference.phone[said]], rules.class_of_phone[recognized.phone[heard]])
    rows = said[ours]
    errors_s = recognized_times.exact(recognized, frames_per_second)[heard[theirs]]
    errors_s -= reference_times.exact(reference, frames_per_second)[rows]
    manners = ["noise" if p == IGNORED else rules.manners[rules.class_of_phone[p]] for p in reference.phone.tolist()]
    manners = ["silence", *manners, "silence"]
    neighbours = [(manners[edge], manners[edge + 1]) for row in rows.tolist() for edge in (row, row + 1)]
    found = {"phones": EdgeErrors(errors_s.ravel(), 2 * len(said), neighbours)}
    if reference_times.words:
        found["words"] = _word_errors(reference_times.words, recognized_times.words or Track.of("", []))
    return found


def _word_errors(reference: Track, recognized: Track) -> EdgeErrors:
    numbers: dict[str, int] = {}
    said, heard = (
        np.array([numbers.setdefault(strip_punctuation(word).casefold(), len(numbers)) for word in track.labels], int)
        for track in (reference, recognized)
    )
    ours, theirs = _pairs(said, heard)
    true, found = reference[ours], recognized[theirs]
    errors_s = np.column_stack([found.start_s - true.start_s, found.end_s - true.end_s])
    return EdgeErrors(errors_s.ravel(), 2 * len(reference), [])


def _pairs(reference: Ints, hypothesis: Ints) -> tuple[Ints, Ints]:
    """The places in each sequence of the tokens that the edit alignment matches or substitutes."""
    is_token = edits.align(reference, hypothesis) != edits.GAP
    places = (np.cumsum(is_token, axis=0) - 1)[is_token.all(axis=1)]
    return places[:, 0], places[:, 1]


class BoundaryTally:
    """Collects the edge errors of utterances, by unit and speaker."""

    def __init__(self) -> None:
        self._errors: defaultdict[str, list[tuple[str | None, EdgeErrors]]] = defaultdict(list)

    def add(self, speaker: str | None, by_unit: Mapping[str, EdgeErrors]) -> None:
        for unit, errors in by_unit.items():
            self._errors[unit].append((speaker, errors))

    def boundaries(self) -> dict[str, Boundaries]:
        """The figures of each unit of which any were paired."""
        return {
            unit: _boundaries(rows) for unit, rows in self._errors.items() if any(len(row.errors_s) for _, row in rows)
        }


def _boundaries(rows: list[tuple[str | None, EdgeErrors]]) -> Boundaries:
    by_speaker, by_neighbours = defaultdict(list), defaultdict(list)
    for speaker, (errors_s, _, neighbours) in rows:
        if len(errors_s):
            by_speaker[speaker].append(errors_s)
        for pair, error_s in zip(neighbours, errors_s.tolist(), strict=False):
            by_neighbours[pair].append(error_s)
    speakers = {who: accuracy(np.concatenate(by_speaker[who])) for who in sorted(by_speaker, key=lambda w: w or "")}
    means, counts = np.array([(each.mean_error_ms, each.edges) for each in speakers.values()]).T
    commonest = Counter({pair: len(errors) for pair, errors in by_neighbours.items()}).most_common()
    return Boundaries(
        overall=accuracy(np.concatenate([row.errors_s for _, row in rows])),
        reference_edges=sum(row.reference_edges for _, row in rows),
        interval=ratio_interval(means * counts, counts, are_counts=False) if has_interval(speakers) else None,
        speakers=speakers,
        neighbours={pair: accuracy(by_neighbours[pair]) for pair, _ in commonest},
    )
