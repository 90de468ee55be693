import numpy as np
import pytest
import scipy.fft
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.features.config import DEFAULT_FRONT_END
from pipeline.features.context import Windows, context_basis, context_features, with_mean_removal
from pipeline.features.front_end import Normalization
from tests.builders import normal


def features(frames, mean=0.0):
    """(frames, bases, bands) for an utterance of at most one block."""
    windows = Windows(frames, np.array([0]), np.array([len(frames)]), np.full((1, frames.shape[1]), mean), 31)
    flat = context_features(windows[np.arange(len(frames))], with_mean_removal(context_basis(DEFAULT_FRONT_END)))
    return flat.reshape(len(frames), 16, frames.shape[1])


def test_the_basis_has_the_known_entries():
    basis = context_basis(DEFAULT_FRONT_END)
    assert basis.shape == (16, 31)
    assert_allclose([basis[0, 15], basis[1, 0]], [0.254000, 0.020294], atol=1e-6)


@pytest.mark.parametrize("length", [1, 5, 40])
def test_a_constant_gives_the_known_coefficients_at_the_edges_too(length):
    expected = [[4.135124, 0, -1.837562, 0, 0.042253]] * length
    assert_allclose(features(np.ones((length, 1)))[:, :5, 0], expected, atol=2e-6)


def test_features_are_scipys_dct_of_the_weighted_context_less_the_mean():
    frames = normal(50, 4)
    padded = np.pad(frames - 0.7, ((15, 15), (0, 0)), mode="edge")
    contexts = np.stack([padded[t : t + 31] for t in range(50)]) * scipy.signal.windows.hamming(31)[:, None]
    expected = scipy.fft.dct(contexts, axis=1)[:, :16] * np.sqrt(2 / 31) / 2
    assert_allclose(features(frames, mean=0.7), expected, atol=1e-5)


def test_reversing_time_flips_the_odd_bases():
    frames = normal(40, 3)
    assert_allclose(features(frames[::-1])[::-1], features(frames) * (-1) ** np.arange(16)[:, None], atol=1e-5)


def test_windows_stay_in_their_utterance_and_end_with_its_blocks_mean():
    frames = np.arange(200.0)[:, None]
    windows = Windows(frames, np.array([50, 10]), np.array([120, 3]), np.array([[-1], [-2], [-3]]), 31)
    first, last_of_first, first_of_second = windows[np.array([0, 119, 120])][..., 0]
    assert len(windows) == 123
    assert_array_equal(first, [*[50] * 15, *range(50, 66), -1])
    assert_array_equal(last_of_first, [*range(154, 170), *[169] * 15, -2])
    assert_array_equal(first_of_second, [*[10] * 16, 11, *[12] * 14, -3])


def test_normalization_standardizes_and_survives_a_constant_column():
    columns = normal(100, 2) * [3, 0] + 5
    standardized = Normalization.fit(columns).apply_in_place(columns)
    assert_allclose(standardized.mean(axis=0), 0, atol=1e-9)
    assert_allclose(standardized.std(axis=0), [1, 0])
