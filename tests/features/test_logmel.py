import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pipeline.features.config import DEFAULT_FRONT_END, FrontEndConfig
from pipeline.features.logmel import log_mel, mel_filters, mel_power
from tests.builders import normal, peak_bytes

NOISE = 0.1 * normal(48000, dtype=np.float32)


def librosa_filters(bands):
    return librosa.filters.mel(sr=16000, n_fft=512, n_mels=bands, htk=True, norm=None).T


@pytest.mark.parametrize("bands", [23, 40])
def test_filters_are_librosas_htk_triangles(bands):
    assert_allclose(mel_filters(FrontEndConfig(bands=bands)), librosa_filters(bands), atol=1e-6)


def test_band_powers_agree_with_librosa():
    mirrored = np.pad(NOISE.astype(float), 120, mode="symmetric")
    frames = librosa.util.frame(mirrored, frame_length=400, hop_length=160, axis=0)
    frames = frames - frames.mean(axis=1, keepdims=True)
    spectra = np.fft.rfft(frames * librosa.filters.get_window("hamming", 400, fftbins=False), 512)
    assert_allclose(mel_power([NOISE], DEFAULT_FRONT_END), np.abs(spectra) ** 2 @ librosa_filters(40), rtol=1e-3)


@pytest.mark.parametrize("samples", [0, 1, 79, 80, 239, 240, 399, 400, 799, 800, 879, 880, 16000])
def test_there_is_a_finite_frame_for_every_10_ms(samples):
    frames = log_mel([NOISE[:samples]], DEFAULT_FRONT_END)
    assert frames.shape == ((samples + 80) // 160, 40)
    assert frames.dtype == np.float32
    assert np.isfinite(frames).all()


def test_a_window_is_centred_on_its_frames_interval():
    click = np.zeros(3200, np.float32)
    click[1679:1681] = 1
    power = mel_power([click], DEFAULT_FRONT_END).sum(axis=1)
    assert power.argmax() == 10
    assert power[9] == pytest.approx(power[11], rel=1e-3)


@given(st.integers(80, 4000), st.lists(st.integers(0, 4000), max_size=12))
def test_any_blocks_give_the_same_frames(length, cuts):
    signal = NOISE[:length]
    assert_allclose(
        log_mel(np.split(signal, sorted(cuts)), DEFAULT_FRONT_END), log_mel([signal], DEFAULT_FRONT_END), atol=1e-4
    )


@pytest.mark.parametrize(("gain", "offset"), [(10**-1.5, 0), (30, 0), (1, 0.2)])
def test_gain_and_dc_offset_change_nothing(gain, offset):
    assert_allclose(log_mel([gain * NOISE + offset], DEFAULT_FRONT_END), log_mel([NOISE], DEFAULT_FRONT_END), atol=1e-3)


def test_digital_silence_does_not_move_the_level():
    padded = log_mel([NOISE, np.zeros(480000, np.float32)], DEFAULT_FRONT_END)
    assert_allclose(padded[:290], log_mel([NOISE], DEFAULT_FRONT_END)[:290], atol=0.02)


def test_a_short_word_in_digital_silence_keeps_its_level():
    word = NOISE[:3200]
    assert_allclose(
        log_mel([word, np.zeros(48000, np.float32)], DEFAULT_FRONT_END)[:15],
        log_mel([word], DEFAULT_FRONT_END)[:15],
        atol=0.1,
    )


def test_all_zeros_lie_on_a_finite_floor():
    (floor,) = np.unique(log_mel([np.zeros(1600, np.float32)], DEFAULT_FRONT_END))
    assert -30 < floor < -5


def test_memory_follows_the_features_and_not_the_samples():
    feature_bytes = 60 * 300 * 40 * 4
    assert peak_bytes(lambda: log_mel((NOISE.copy() for _ in range(60)), DEFAULT_FRONT_END)) < 3 * feature_bytes
