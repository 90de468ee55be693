import numpy as np
import pytest
import soundfile
import soxr

from pipeline.features.config import DEFAULT_FRONT_END, FrontEndConfig
from pipeline.features.detection import is_narrowband
from pipeline.features.logmel import log_mel


@pytest.mark.parametrize("bands", [23, 40])
def test_speech_is_narrowband_once_it_has_been_through_8_khz(tiny_corpus, bands):
    for path in sorted(tiny_corpus.rglob("*-001.wav")):
        samples, rate = soundfile.read(path, dtype="float32")
        narrow = soxr.resample(soxr.resample(samples, rate, 8000), 8000, rate)
        assert not is_narrowband(log_mel([samples], FrontEndConfig(bands=bands)), FrontEndConfig(bands=bands))
        assert is_narrowband(log_mel([narrow], FrontEndConfig(bands=bands)), FrontEndConfig(bands=bands))


@pytest.mark.parametrize("length", [0, 16000])
def test_silence_is_not_narrowband(length):
    assert not is_narrowband(log_mel([np.zeros(length, np.float32)], DEFAULT_FRONT_END), DEFAULT_FRONT_END)
