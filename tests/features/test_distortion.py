import numpy as np
import pytest

from pipeline.features import distortion
from tests.builders import normal

RATE = 16000
HISS = normal(RATE, dtype=np.float32) / 5


def band_db(samples, low_hz, high_hz):
    return 10 * np.log10(np.mean(np.abs(np.fft.rfft(samples)[low_hz:high_hz]) ** 2))


@pytest.mark.parametrize("channel", [distortion.in_room, distortion.through_microphone, distortion.by_telephone])
def test_no_channel_shifts_the_time(channel):
    for seed in range(8):
        heard = channel(HISS, RATE, np.random.default_rng(seed))
        assert np.fft.irfft(np.fft.rfft(heard) * np.fft.rfft(HISS).conj()).argmax() == 0


def test_a_telephone_passes_nothing_above_4_khz():
    for seed in range(8):
        heard = distortion.by_telephone(HISS, RATE, np.random.default_rng(seed))
        assert band_db(heard, 4200, 8000) < band_db(heard, 500, 3000) - 40


def test_noise_is_mixed_in_at_the_ratio():
    added = distortion.mixed(HISS, normal(RATE, seed=1, dtype=np.float32), 15) - HISS
    assert 20 * np.log10(HISS.std() / added.std()) == pytest.approx(15, abs=0.05)


@pytest.mark.parametrize("rate", [4000, 16000])
@pytest.mark.parametrize("speech", [HISS[:1], HISS[:160], HISS[:3000] * 1e-9, np.zeros(900, np.float32)], ids=len)
def test_odd_speech_and_silent_noises_give_finite_samples(speech, rate):
    sounds = [np.zeros(1, np.float32), HISS[:70]]
    for seed in range(40):
        heard = distortion.distorted(speech, rate, sounds, sounds, np.random.default_rng(seed))
        assert (heard.shape, heard.dtype) == (speech.shape, np.float32)
        assert np.abs(heard).max() <= 1
