"""The confusion matrix, as rows for the page."""

from collections import Counter
from typing import NamedTuple

from pipeline.scoring.results import Scores


class Cell(NamedTuple):
    """`share` is a fraction of the row's tokens."""

    tokens: int
    share: float


Matrix = dict[str | None, dict[str | None, Cell]]


def confusion_matrix(scores: Scores) -> Matrix:
    """Cells by reference and then recognized phone, over the phones that occur.

    The last row and column are None: the insertions and the deletions.
    """
    tokens = Counter({(pair.reference, pair.recognized): pair.tokens for pair in scores.confusions})
    occurring = {phone for pair in tokens for phone in pair}
    phones = [*(phone for phone in scores.classes if phone in occurring), None]
    matrix = {}
    for reference in phones:
        row = {recognized: tokens[reference, recognized] for recognized in phones}
        total = max(sum(row.values()), 1)
        matrix[reference] = {recognized: Cell(count, count / total) for recognized, count in row.items()}
    return matrix
