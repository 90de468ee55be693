"""Dynamic time warping, and template matching by it: the yardstick that the 1991 paper names."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.words.templates import Fold, Labelled

REFERENCES_PER_WORD = 20


def cheapest_paths(costs: Iterable[Floats], band: Bools | None = None) -> Floats:
    """The cost (..., columns) of the cheapest path from the first cell to each cell of the last row.

    A diagonal step counts twice, as does the first cell, so all paths to a cell weigh rows + columns.

    Args:
        costs: The rows (..., columns) of any number of tables.
        band: Which cells (rows, columns) a path may visit; by default all.

    >>> cheapest_paths(np.array([[1.0, 9.0], [9.0, 1.0]]))
    array([11.,  4.])
    """
    for number, row in enumerate(costs):
        if not number:
            totals = np.full((*row.shape[:-1], row.shape[-1] + 1), np.inf)
            totals[..., 0] = 0
        barred = 0 if band is None else np.where(band[number], 0, np.inf)
        along = row.cumsum(axis=-1, dtype=float)
        entering = np.minimum(totals[..., :-1] + row, totals[..., 1:]) + row + barred
        totals[..., 1:] = np.minimum.accumulate(entering - along, axis=-1) + along + barred
        totals[..., 0] = np.inf
    return totals[..., 1:]


def distances(word: Floats, references: Sequence[Floats]) -> Floats:
    """The mean Euclidean distance (references,) along the best path between `word` and each reference.

    All are (frames, coefficients), with any number of frames.

    >>> word = np.array([[0.0], [1.0], [2.0]])
    >>> distances(word, [word.repeat(2, axis=0), word[:1]])
    array([0.  , 0.75])
    """
    from scipy.spatial.distance import cdist  # It is slow to import.

    lengths, result = np.array([len(each) for each in references]), np.empty(len(references))
    octaves = np.log2(lengths).astype(int)  # References of like length go together, so that padding costs little.
    for group in (np.flatnonzero(octaves == octave) for octave in np.unique(octaves)):
        frames, own = (
            np.concatenate([references[number] for number in group.tolist()], dtype=np.float64),
            lengths[group],
        )
        places = (own.cumsum() - own)[:, None] + np.minimum(np.arange(own.max()), own[:, None] - 1)
        totals = cheapest_paths(cdist(frame[None], frames)[0, places] for frame in word)
        result[group] = totals[np.arange(len(group)), own - 1] / (len(word) + own)
    return result


def match_fold(fold: Fold, frames: Sequence[Floats], data: Labelled) -> Ints:
    """Recognize each test clip of a fold as the word of its nearest reference. `frames` has every clip's."""
    rows = _references(np.append(fold.train, fold.dev), data)
    references = [frames[row] for row in rows]
    return data.targets[[rows[distances(frames[test], references).argmin()] for test in fold.test]]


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
