import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pipeline
from pipeline.features.config import DEFAULT_FRONT_END, FrontEndConfig
from pipeline.features.level import DECIBEL
from pipeline.features.logmel import log_mel
from tests.builders import normal

RATE = 16000


@pytest.fixture(scope="module")
def sentences(tiny_corpus):
    """One of each voice, equally loud, in whole blocks of frames."""
    read = (soundfile.read(path, dtype="float32")[0] for path in sorted(tiny_corpus.rglob("*-001.wav")))
    return [0.1 * samples[: len(samples) // 2400 * 2400] / samples.std() for samples in read]


@pytest.fixture(scope="module")
def model():
    return pipeline.load()


def speech_db(frames):
    return np.percentile(np.log(np.exp(frames).mean(axis=1)), 90) / DECIBEL


def spoken(model, samples, start=0, end=np.inf):
    phones = model.transcribe(samples, RATE)
    return [p.label for p in phones if p.label != "sil" and start <= (p.start_s + p.end_s) / 2 * RATE < end]


def beep(seconds, hz):
    return np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE)) / RATE).astype(np.float32)


@pytest.mark.parametrize("bands", [23, 40])
@pytest.mark.parametrize("down_db", [20, 30])
def test_a_quiet_talker_between_loud_ones_gets_a_level_of_their_own(sentences, down_db, bands):
    before, quiet, after = sentences[:3]
    frames = log_mel([before, quiet * 10 ** (-down_db / 20), after], FrontEndConfig(bands=bands))
    turn = frames[len(before) // 160 :][: len(quiet) // 160]
    assert speech_db(turn) == pytest.approx(speech_db(log_mel([quiet], FrontEndConfig(bands=bands))), abs=5)


def test_a_quiet_talker_is_recognized(sentences, model):
    first, second = sentences[:2]
    equal, quiet = (spoken(model, np.append(first, gain * second), len(first)) for gain in (1, 0.03))
    assert len(quiet) == pytest.approx(len(equal), rel=0.15)


@pytest.mark.parametrize(("seconds", "hz"), [(0.3, 440), (1.5, 1000)])
def test_a_beep_is_silence_and_leaves_the_speech_as_it_is(sentences, model, seconds, hz):
    tone, quiet = beep(seconds, hz), 0.03 * sentences[0]
    frames = log_mel([tone, quiet], DEFAULT_FRONT_END)
    assert_allclose(frames[len(tone) // 160 + 15 :], log_mel([quiet], DEFAULT_FRONT_END)[15:], atol=0.3)
    assert spoken(model, np.append(tone, quiet), end=len(tone)) == []


@pytest.mark.parametrize("hum", [0, 0.003])
def test_a_minute_of_room_tone_stays_silence(sentences, model, hum):
    samples = np.pad(sentences[0], 60 * RATE)
    samples += 0.002 * normal(len(samples), dtype=np.float32) + hum * np.sign(beep(len(samples) / RATE, 60))
    samples[-RATE:] = 0
    assert spoken(model, samples, end=59.5 * RATE) == spoken(model, samples, len(samples) - 59.5 * RATE) == []
    assert len(spoken(model, samples)) > 10


def test_a_breath_in_a_pause_is_not_raised(sentences):
    breath = 0.003 * normal(8000, dtype=np.float32) * np.hanning(8000).astype(np.float32)
    frames = log_mel([sentences[0], np.pad(breath, 16000), sentences[0]], DEFAULT_FRONT_END)
    assert speech_db(frames[len(sentences[0]) // 160 + 100 :][:50]) < -25


def test_a_clap_40_db_above_the_speech_leaves_its_level_alone(sentences):
    sentence, clap = sentences[0], np.pad(10 * normal(1600, dtype=np.float32), 800)
    assert_allclose(
        log_mel([sentence, clap], DEFAULT_FRONT_END)[:100], log_mel([sentence], DEFAULT_FRONT_END)[:100], atol=0.1
    )


@given(st.integers(0, 5), st.floats(-30, 30))
def test_a_frame_needs_only_the_sound_within_reach(sentences, number, later_db):
    reach = 23 * RATE
    so_far = np.resize(sentences[number], RATE + reach)
    with_more = log_mel([so_far, sentences[0] * 10 ** (later_db / 20)], DEFAULT_FRONT_END)
    assert_allclose(with_more[:100], log_mel([so_far], DEFAULT_FRONT_END)[:100], atol=1e-4)


def test_a_hum_that_is_cut_off_is_no_talker(sentences):
    hum = 0.002 * np.sign(beep(2, 100))
    frames = log_mel([sentences[0], hum, np.zeros(3200, np.float32)], DEFAULT_FRONT_END)
    assert speech_db(frames[-120:-25]) < -25
