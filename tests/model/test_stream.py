import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal

import pipeline
from pipeline import audio
from pipeline.base.errors import AudioError, SettingError
from pipeline.features.config import FeatureSource
from pipeline.model import stream as live

RATE = 16000


@pytest.fixture(scope="module")
def model(tiny_run):
    return pipeline.load(tiny_run)


def heard(model, pieces, rate=RATE, **options):
    return list(model.stream(rate, **options).phones_in(pieces))


def spoken(phones):
    return [phone.label for phone in phones if phone.label != "sil"]


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_nothing_depends_on_how_the_samples_are_cut(model, samples, rate):
    sound = soxr.resample(samples, RATE, rate)
    stereo = np.c_[sound, sound / 2]
    cuts = np.sort([0, 1, 2, 2, *np.random.default_rng(0).integers(len(sound), size=200)])
    whole, cut = (heard(model, pieces, rate) for pieces in ([stereo], np.split(stereo, cuts)))
    assert len(spoken(whole)) > 5
    assert [phone.segment for phone in cut] == [phone.segment for phone in whole]
    assert_array_equal(*(np.vstack([phone.posteriors for phone in phones]) for phones in (cut, whole)))
    assert [phone.start_s for phone in whole] == [0, *(phone.end_s for phone in whole[:-1])]
    assert all(
        phone.end_s - phone.start_s > 0.025 for phone in whole[:-1]
    )  # Three states: no phone comes in two parts.
    assert whole[-1].end_s == len(sound) / rate


@pytest.mark.parametrize("per", ["state", "phone"])
def test_a_stream_that_waits_for_the_end_gives_what_the_file_gives(model, samples, monkeypatch, per):
    monkeypatch.setattr(live, "LAG_S", 100)
    phones, of_file = heard(model, [samples], per=per, ipa=True), model.transcribe(samples, RATE, ipa=True)
    assert [phone[:3] for phone in phones] == [phone[:3] for phone in of_file]
    assert_allclose([phone.confidence for phone in phones], [phone.confidence for phone in of_file], atol=1e-3)
    rows = np.vstack([phone.posteriors for phone in phones])
    assert_allclose(rows, model.posteriors(samples, RATE, per=per), atol=1e-3)


def test_phones_come_promptly_and_the_noise_before_them_gives_none(samples):
    model, start_s = pipeline.load(), 2
    sound = np.pad(samples, (start_s * RATE, 2 * RATE))
    sound += np.random.default_rng(0).normal(0, samples.std() / 100, len(sound))
    stream, delays = model.stream(), []
    for end in range(320, len(sound), 320):
        settled = [phone for phone in stream.feed(sound[end - 320 : end]) if phone.label != "sil"]
        assert all(start_s - 0.1 < phone.start_s for phone in settled)
        delays += [end / RATE - phone.end_s for phone in settled]
    assert max(delays) < 1.5
    assert max(delays[5:]) <= 1  # The first phones also wait until there is enough of a talker.
    assert not spoken(stream.finish())
    assert len(delays) == pytest.approx(len(spoken(model.transcribe(sound, RATE))), abs=3)


def test_memory_stays_flat_in_speech_and_in_silence(model, samples):
    stream, held = model.stream(), []
    tracemalloc.start()
    try:
        for _ in range(3):
            for piece in (np.resize(samples, 6 * RATE), np.zeros(24 * RATE, np.float32)):
                assert max(len(phone.posteriors) for phone in stream.feed(piece)) < 200 * live.LONGEST_S
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[2] - held[1] < 300_000  # The band powers of 30 s alone take 480 kB.


@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.uint32])
def test_integers_are_read_and_the_caller_may_reuse_its_buffer(model, samples, dtype):
    integers = np.round(samples * 2**15).astype(int)

    def reused():
        buffer = np.empty(1000, dtype)
        for piece in np.split(integers + 2**15 * (dtype is np.uint32), range(1000, len(samples), 1000)):
            buffer[: len(piece)] = piece
            yield buffer[: len(piece)]

    assert spoken(heard(model, reused())) == spoken(heard(model, [samples]))


@pytest.mark.parametrize("count", [0, 1, 79, 80, 400, 4800])
def test_a_very_short_stream_has_the_frames_of_a_file(model, count):
    assert sum(len(phone.posteriors) for phone in heard(model, [np.zeros(count)])) == (count + 80) // 160


@pytest.mark.parametrize(
    ("piece", "cause"),
    [([np.nan], "NaN"), (np.zeros((9, 2)), "channels changes"), (np.zeros((2, 900)), "transpose"), (b"ab", "numbers")],
)
def test_a_refused_piece_changes_nothing(model, samples, piece, cause):
    stream = model.stream()
    phones = stream.feed(samples[:9000])
    with pytest.raises(AudioError, match=cause):
        stream.feed(piece)
    phones += stream.feed(samples[9000:]) + stream.finish()
    assert [phone.segment for phone in phones] == [phone.segment for phone in heard(model, [samples])]
    assert stream.finish() == []
    with pytest.raises(SettingError, match="finished"):
        stream.feed(samples)


def test_one_channel_can_be_picked(model, samples):
    stereo = np.c_[samples[::-1], samples]
    assert spoken(heard(model, [stereo], channel=2)) == spoken(heard(model, [samples]))


def test_a_model_of_other_features_is_refused_by_name(model):
    front_end = model.classifier.front_end
    front_end = replace(front_end, config=replace(front_end.config, source=FeatureSource(width=13, frames_per_row=1)))
    with pytest.raises(SettingError, match="takes 13 features every frame"):
        replace(model, classifier=replace(model.classifier, front_end=front_end)).stream()


def test_the_click_that_opens_a_recording_is_no_phone(real_data):
    model, sound = pipeline.load(), audio.read(next((real_data / "cases").rglob("mfa_uhum.flac")))
    assert heard(model, [sound])[0].label == model.transcribe(sound, RATE)[0].label == "sil"
