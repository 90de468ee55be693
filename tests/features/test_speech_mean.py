import numpy as np
from numpy.testing import assert_allclose

from pipeline.features.config import DEFAULT_FRONT_END
from pipeline.features.context import block_means, overall_mean, speech_sums

TRAINING_MEAN = np.array([-2, -2], np.float32)
SILENCE = [-12, -12]


def frames(*stretches):
    return np.concatenate([np.full((length, 2), bands, np.float32) for length, bands in stretches])


def means(*stretches):
    return block_means(speech_sums(frames(*stretches)), TRAINING_MEAN, DEFAULT_FRONT_END)


def test_silence_has_no_say_in_the_mean():
    assert_allclose(overall_mean(speech_sums(frames((150, [0, -1]), (5000, SILENCE)))), [0, -1])


def test_without_speech_the_training_mean_stands():
    assert_allclose(means((100, SILENCE)), [TRAINING_MEAN])


def test_a_short_clip_leans_more_on_the_training_mean_than_a_long_one():
    assert TRAINING_MEAN[0] < means((20, [0, 0]))[0, 0] < means((1000, [0, 0]))[0, 0] < 0


def test_the_mean_follows_a_change_of_microphone():
    assert_allclose(means((10000, [0, -3]), (10000, [-3, 0]))[[0, -1]], [[0, -3], [-3, 0]], atol=0.2)
