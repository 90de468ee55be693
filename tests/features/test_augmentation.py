import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.features.augmentation import Corrupter, band_masks, frequency_warps, tempo_changes
from pipeline.features.config import DEFAULT_FRONT_END
from tests.builders import normal

LOG_MEL = normal(200, 40, dtype=np.float32)


@pytest.fixture(scope="module")
def corrupter():
    return Corrupter(DEFAULT_FRONT_END)


def test_a_tempo_change_plays_the_window_faster_about_its_centre():
    factors, ramp = np.array([0.5, 1, 2]), np.arange(-15, 16)
    assert_allclose(tempo_changes(factors, 31) @ ramp, np.clip(factors[:, None] * ramp, -15, 15), atol=1e-5)


@pytest.mark.parametrize("factor", [0.9, 1, 1.1])
def test_a_warp_reads_each_band_at_a_multiple_of_its_frequency(factor):
    centres_hz = DEFAULT_FRONT_END.corners_hz[1:-1]
    (warp,) = frequency_warps(np.array([factor]), DEFAULT_FRONT_END)
    assert_allclose(centres_hz @ warp, np.clip(factor * centres_hz, *centres_hz[[0, -1]]), rtol=1e-5)


def test_a_mask_is_one_run_of_at_most_the_given_width():
    masks = band_masks(200, 10, 3, np.random.default_rng(0))
    assert set((masks == 0).sum(axis=1)) == {0, 1, 2, 3}
    assert ((np.diff(masks, prepend=1) < 0).sum(axis=1) <= 1).all()


@pytest.mark.parametrize("method", ["reverberate", "add_noise", "add_babble", "colour", "narrow"])
def test_a_corruption_gives_other_positive_float32_powers(corrupter, method):
    talkers = [[LOG_MEL[:7], LOG_MEL[7:]]] if method == "add_babble" else []
    power = getattr(corrupter, method)(np.exp(LOG_MEL), *talkers, np.random.default_rng(0))
    assert (power.shape, power.dtype) == (LOG_MEL.shape, np.float32)
    assert (power > 0).all()
    assert not np.allclose(power, np.exp(LOG_MEL))


def test_reverberation_follows_a_sound_and_never_precedes_it(corrupter):
    click = np.zeros((50, 40), np.float32)
    click[10] = 1
    power = corrupter.reverberate(click, np.random.default_rng(0)).sum(axis=1)
    assert not power[:10].any()
    assert power[10] > power[12] > power[40] > 0
