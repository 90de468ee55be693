"""Template matching by dynamic time warping: the yardstick that the 1991 paper names."""

from collections import Counter
from collections.abc import Sequence

import librosa
import numpy as np
from scipy.spatial.distance import cdist

from pipeline.arrays import Floats, Ints
from pipeline.words.folds import Fold
from pipeline.words.templates import Labelled

REFERENCES_PER_WORD = 20


def match_fold(fold: Fold, frames: Sequence[Floats], data: Labelled) -> Ints:
    """The word of each test clip's nearest reference."""
    references = _references(np.append(fold.train, fold.dev), data)
    nearest = [min(references, key=lambda row: distance(frames[test], frames[row])) for test in fold.test]
    return data.targets[nearest]


def distance(one: Floats, other: Floats) -> float:
    """Euclidean, with a diagonal step counted twice, so that all paths weigh the same."""
    costs = librosa.sequence.dtw(C=cdist(one, other), weights_mul=np.array([2.0, 1, 1]), backtrack=False)
    return float(costs[-1, -1]) / (len(one) + len(other))


def _references(rows: Ints, data: Labelled) -> list[int]:
    """Every speaker's first take of a word comes before anyone's second."""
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
