"""The confusion matrix, as rows for the page."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.scoring.results import Confusion


class Entry(NamedTuple):
    """`share` is a fraction of the row's tokens."""

    tokens: int
    share: float


Matrix = dict[str | None, dict[str | None, Entry]]


def confusion_matrix(confusions: Iterable[Confusion], classes: Sequence[str | None]) -> Matrix:
    """Cells by reference and then recognized class, over those that occur. None is for insertions and deletions."""
    tokens = Counter({(pair.reference, pair.recognized): pair.tokens for pair in confusions})
    occurring = {None, *(name for pair in tokens for name in pair)}
    shown = [name for name in classes if name in occurring]
    totals: Counter[str | None] = Counter()
    for (reference, _), count in tokens.items():
        totals[reference] += count
    matrix = {}
    for reference in shown:
        row = {recognized: tokens[reference, recognized] for recognized in shown}
        total = max(totals[reference], 1)
        matrix[reference] = {recognized: Entry(count, count / total) for recognized, count in row.items()}
    return matrix
