import math

import numpy as np
import pytest
import scipy.stats

from pipeline.scoring.intervals import NO_CLEAR_DIFFERENCE, mean_interval
from pipeline.studies.results import paired
from pipeline.studies.runs import next_rates


def share_called_different(seeds, gap):
    random = np.random.default_rng(0)
    luck, noise = random.normal(size=(2000, 1, seeds)), 0.1 * random.normal(size=(2000, 2, seeds))
    verdicts = [paired("", "a", "b", list(a), list(b + gap)).verdict for a, b in luck + noise]
    return np.mean([each != NO_CLEAR_DIFFERENCE for each in verdicts])


@pytest.mark.parametrize("seeds", [2, 3, 5, 20])
def test_two_equal_arms_are_called_different_one_time_in_twenty(seeds):
    assert 0.035 < share_called_different(seeds, 0) < 0.065


def test_a_gap_smaller_than_the_luck_of_a_seed_is_found_by_pairing():
    assert share_called_different(5, 0.3) > 0.9


def test_the_interval_is_students():
    assert mean_interval([1, 2, 4]) == pytest.approx(scipy.stats.ttest_1samp([1, 2, 4], 0).confidence_interval())


@pytest.mark.parametrize(
    ("ones", "twos", "verdict"),
    [
        ([1, 2, 3], [1, 2, 3], NO_CLEAR_DIFFERENCE),
        ([1, 2, 3], [2, 3.1, 4], "a is better"),
        ([1], [5], f"{NO_CLEAR_DIFFERENCE} from one seed"),
        ([1, 2], [None, None], "b failed in 2 of 2"),
        ([2, 3, 4], [1, 2.01, None], "b failed in 1 of 3; otherwise b is better"),
    ],
)
def test_verdicts_are_plain(ones, twos, verdict):
    assert paired("", "a", "b", ones, twos).verdict == verdict


@pytest.mark.parametrize("best", [0.012, 0.5, 60])
def test_the_rate_search_spends_its_budget_and_closes_in(best):
    tried = {}
    while rates := next_rates(tried, 1.0, 8):
        tried |= {rate: (math.inf if rate > 3 * best else abs(math.log(rate / best)), 0) for rate in rates}
    assert len(tried) == 8
    assert min(tried.values())[0] < math.log(1.5)
