import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pipeline.words import lpc
from pipeline.words.front_ends import word_front_end
from pipeline.words.model import KlTransform
from pipeline.words.recipe import load_word_recipe
from pipeline.words.time_axis import find_word, interpolate, step_lengths
from tests.builders import normal

TEMPLATES = normal(40, 6, 3) * np.arange(1, 7)[:, None]


def test_levinson_gives_the_known_answer():
    predictor, reflections, error = lpc.levinson(np.array([1, 0.5, 0.25]))
    assert_allclose([*predictor, *reflections, error], [0.5, 0, 0.5, 0, 0.75], atol=1e-8)
    assert lpc.log_area_ratios(reflections)[0] == pytest.approx(-1.098612)
    assert_allclose(lpc.cepstra(np.array([0.5, 0, 0, 0])), 0.5 ** np.arange(1, 5) / np.arange(1, 5))


@given(st.integers(0, 1000), st.integers(1, lpc.HIGHEST_ORDER))
def test_lpc_from_the_spectrum_is_a_toeplitz_solve_on_the_windowed_samples(seed, order):
    samples = normal(240, seed=seed)
    samples -= samples.mean()
    frame = np.append(samples[0], samples[1:] - 0.95 * samples[:-1]) * np.hamming(240)
    lags = np.correlate(frame, frame, "full")[239:][: order + 1]
    (predictor,) = lpc.lpc_vectors(lpc.power_spectra(samples) @ lpc.lag_cosines(order), "predictor")
    assert_allclose(predictor, scipy.linalg.solve_toeplitz(lags[:-1], lags[1:]), atol=1e-5)


def test_silence_gives_zeros():
    assert not lpc.lpc_vectors(np.zeros((2, 9)), "log-area").any()


def template(recipe, samples):
    front_end, random = word_front_end(load_word_recipe(recipe).features, None), np.random.default_rng(0)
    return front_end.templates(front_end.frames(samples.astype(np.float32), 0, random), random)


@pytest.mark.parametrize("recipe", ["lpc", "paper"])
def test_templates_ignore_gain_and_offset(recipe):
    word = normal(4000) * np.hanning(4000)
    assert_allclose(template(recipe, 0.01 * word + 0.003), template(recipe, word), atol=1e-3)


@pytest.mark.parametrize("recipe", ["lpc", "paper"])
@pytest.mark.parametrize("length", [2, 100, 240, 8000])
def test_a_pure_sine_of_any_length_gives_a_finite_template(recipe, length):
    assert np.isfinite(template(recipe, np.sin(np.arange(length) * np.pi / 4))).all()


def aligned(frames, alignment, count):
    return interpolate(frames, step_lengths(frames, np.zeros(len(frames)), alignment), np.linspace(0, 1, count))


def test_linear_alignment_to_the_same_length_changes_nothing():
    assert_allclose(aligned(TEMPLATES[0], "linear", 6), TEMPLATES[0])


def test_trace_segmentation_ignores_duplicated_frames_and_repeats_a_lone_one():
    frames = TEMPLATES[0]
    assert_allclose(aligned(frames.repeat([3, 1, 4, 1, 1, 2], axis=0), "trace", 9), aligned(frames, "trace", 9))
    assert_allclose(aligned(frames[[0, 0]], "trace", 3), frames[[0, 0, 0]])


def test_temporal_kl_is_orthonormal_and_loses_the_dropped_eigenvalues():
    kl = KlTransform.fit(TEMPLATES, temporal=4)
    centred = TEMPLATES - kl.mean
    eigenvalues = np.linalg.eigvalsh((centred @ centred.swapaxes(1, 2)).mean(axis=0) / 3)
    lost = centred - kl.temporal @ kl.apply(TEMPLATES).reshape(40, 4, 3)
    assert_allclose(kl.temporal.T @ kl.temporal, np.eye(4), atol=1e-12)
    assert (lost**2).sum(axis=(1, 2)).mean() == pytest.approx(3 * eigenvalues[:2].sum())
    assert (kl.temporal.max(axis=0) > -kl.temporal.min(axis=0)).all()


def test_joint_kl_gives_uncorrelated_features_by_falling_variance():
    covariance = np.cov(KlTransform.fit(TEMPLATES, frequency=2, joint=5).apply(TEMPLATES).T)
    assert_allclose(covariance, np.diag(np.sort(np.diag(covariance))[::-1]), atol=1e-9)


WORD = np.array([-20, -5, 0, -3, -28, -28, -10, -15, -25.0]).repeat(4)


@pytest.mark.parametrize("noise_db", [-200, -50, -34])
def test_a_word_is_found_in_noise_without_a_distant_click(noise_db):
    levels = np.concatenate([[-8], np.full(59, noise_db), WORD, np.full(60, noise_db)])
    assert find_word(levels, 0.015) == slice(60, 96)


def test_a_tightly_trimmed_word_loses_nothing():
    assert find_word(WORD, 0.015) == slice(0, 36)
