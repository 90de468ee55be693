"""Coverage of the 95% intervals, by seeded simulation. Errors are counted as for phones and for words."""

import numpy as np
import pytest

from pipeline.scoring.intervals import ratio_interval, share_interval

TRIALS = 400
CASES = {
    "many phones": (0.2, 0.25, 3000, 0.2),
    "few errors": (0.025, 0.3, 200, 0.2),
    "mostly no errors": (0.005, 0.5, 30, 0),
    "words with a wide spread": (0.1, 0.8, 100, 0),
    "unequal speakers": (0.3, 0.3, 500, 1.5),
    "accuracy near its top": (0.98, 0.01, 500, 0.5),
}
"""The true rate, its relative spread over speakers, their usual number of tokens, and the spread of its log."""


def simulated(case, speakers):
    """Each speaker's own rate and tokens, for each trial."""
    mean, spread, tokens, unevenness = CASES[case]
    random = np.random.default_rng(speakers)
    weight = (1 - mean) / (mean * spread**2) - 1
    rates = random.beta(mean * weight, (1 - mean) * weight, (TRIALS, speakers))
    return random, rates, np.ceil(tokens * random.lognormal(0, unevenness, rates.shape)).astype(int)


@pytest.mark.parametrize("speakers", [2, 3, 4, 5, 10, 40])
@pytest.mark.parametrize("case", CASES)
def test_a_rate_is_covered_nine_times_in_ten_and_stays_within_its_bounds(case, speakers):
    random, rates, tokens = simulated(case, speakers)
    low, high = np.transpose(list(map(share_interval, random.binomial(tokens, rates), tokens, strict=True)))
    assert np.mean((low <= 100 * CASES[case][0]) & (100 * CASES[case][0] <= high)) >= 0.9
    assert ((low >= 0) & (low < high) & (high <= 100)).all()


@pytest.mark.parametrize("speakers", [2, 3, 4, 5, 10, 40])
@pytest.mark.parametrize("case", CASES)
def test_a_paired_difference_is_covered_nine_times_in_ten(case, speakers):
    random, rates, tokens = simulated(case, speakers)
    gains = random.uniform(0.6, 1, rates.shape)
    differences = random.binomial(tokens, gains * rates) - random.binomial(tokens, rates)
    low, high = np.transpose(
        [ratio_interval(*each, are_counts=True, lowest=-100) for each in zip(differences, tokens, strict=True)]
    )
    truth = -20 * CASES[case][0]
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9


def test_speakers_who_happen_to_agree_do_not_make_the_interval_narrow():
    low, high = share_interval([5, 5], [200, 200])
    assert low < 1.2
    assert high > 4.6
