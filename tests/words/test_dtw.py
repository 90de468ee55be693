import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pipeline.words.dtw import distances
from tests.builders import normal


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 4), (5, 1), (4, 6), (6, 5)])
def test_the_distance_is_that_of_the_cheapest_of_all_paths(rows, columns):
    one, other = normal(rows, 3, seed=1), normal(columns, 3, seed=2)
    costs = cdist(one, other)

    def paths(row, column):
        if (row, column) == (0, 0):
            return [2 * costs[0, 0]]
        steps = [(up, left) for up, left in [(1, 1), (1, 0), (0, 1)] if up <= row and left <= column]
        return [
            cost + (up + left) * costs[row, column] for up, left in steps for cost in paths(row - up, column - left)
        ]

    found = distances(one, [normal(7, 3), other, normal(2, 3)])[1]
    assert found == pytest.approx(np.min(paths(rows - 1, columns - 1)) / (rows + columns))
