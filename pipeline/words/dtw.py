"""Template matching by dynamic time warping: the yardstick that the 1991 paper names."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from pipeline.base.arrays import Floats, Ints
from pipeline.base.compiled import compiled
from pipeline.words.templates import Fold, Labelled

REFERENCES_PER_WORD = 20


def match_fold(fold: Fold, frames: Sequence[Floats], data: Labelled) -> Ints:
    """Recognize each test clip of a fold as the word of its nearest reference. `frames` has every clip's."""
    references = _references(np.append(fold.train, fold.dev), data)
    nearest = [min(references, key=lambda row: distance(frames[test], frames[row])) for test in fold.test]
    return data.targets[nearest]


def distance(one: Floats, other: Floats) -> float:
    """The mean Euclidean distance between two sequences of frames along their best warping path.

    A diagonal step counts twice, so that all paths weigh the same.

    Args:
        one: Shape (frames, coefficients).
        other: The same, with any number of frames.

    >>> word = np.array([[0.0], [1.0], [2.0]])
    >>> distance(word, word.repeat(2, axis=0))
    0.0
    """
    return _cheapest_path(cdist(one, other)) / (len(one) + len(other))


@compiled()
def _cheapest_path(costs: Floats) -> float:
    """The cost from corner to corner. librosa has this too, but compiles for most of a minute on first use."""
    rows, columns = costs.shape
    totals = np.full((rows + 1, columns + 1), np.inf)
    totals[0, 0] = -costs[0, 0]  # The first cell is no step, and counts once.
    for row in range(rows):
        for column in range(columns):
            cost = costs[row, column]
            before = min(totals[row, column] + cost, totals[row, column + 1], totals[row + 1, column])
            totals[row + 1, column + 1] = before + cost
    return float(totals[rows, columns])


def _references(rows: Ints, data: Labelled) -> list[int]:
    """Choose the reference clips of each word. Every speaker's first take comes before anyone's second."""
    takes: Counter[tuple[int, int]] = Counter()
    ranked = []
    for row in rows:
        takes[data.targets[row], data.speakers[row]] += 1
        ranked.append((takes[data.targets[row], data.speakers[row]], int(row)))
    kept: Counter[int] = Counter()
    references = []
    for _, row in sorted(ranked):
        kept[data.targets[row]] += 1
        if kept[data.targets[row]] <= REFERENCES_PER_WORD:
            references.append(row)
    return references
