from itertools import combinations

import numpy as np
import pytest

from pipeline.assessment.alternatives import likelihood_ratios

PHONES, PAUSE = 3, 3


def best_score(scores, units):
    """Try every way to cut the frames among the units' states."""
    states = [(state, unit) for unit in units for state in range(3 if unit < PHONES else 1)]
    sums = np.concatenate([np.zeros((1, *scores.shape[1:])), np.cumsum(scores, axis=0)])
    cuts = ((0, *inner, len(scores)) for inner in combinations(range(1, len(scores)), len(states) - 1))
    return max(sum(sums[cut[n + 1], *state] - sums[cut[n], *state] for n, state in enumerate(states)) for cut in cuts)


@pytest.mark.parametrize("span", [0, 2])
def test_the_ratios_are_those_of_a_search_over_all_cuts(span):
    scores = np.random.default_rng(span).normal(size=(13, 3, PHONES + 1)).astype(np.float32)
    scores[:, :, PAUSE] = scores[:, :1, PAUSE]
    units = [0, PAUSE, 2]
    ratios = likelihood_ratios(scores, np.array([0, 5, 7, 13]), np.array(units), np.array([span]), PHONES)

    def gain(*instead):
        return best_score(scores, [*units[:span], *instead, *units[span + 1 :]]) - best_score(scores, units)

    added = max(gain(units[span], phone) for phone in range(PHONES))
    assert ratios[0] == pytest.approx([*map(gain, range(PHONES + 1)), gain(), added], abs=1e-4)
