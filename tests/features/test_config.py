import json
import shutil

import numpy as np
import onnxruntime
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pipeline
from pipeline.base.errors import SettingError
from pipeline.features.config import FrontEndConfig
from pipeline.features.logmel import mel_filters, mel_power
from pipeline.store.building import with_front_end
from tests.builders import TINY, TINY_OPTIONS, normal

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

TELEPHONE = {"sample_rate": 8000, "bands": 23, "low_hz": 100, "high_hz": 3800}


@pytest.fixture(scope="module")
def telephone_run(tiny_corpus, tmp_path_factory):
    output = tmp_path_factory.mktemp("telephone")
    return pipeline.run(tiny_corpus, output, **TELEPHONE, **TINY | {"context": 11, "epochs": 4, "hidden": [64]})


@given(
    st.sampled_from([8000, 16000, 44100]),
    st.sampled_from([(10, 10), (25, 10), (32, 10), (50, 10), (40, 20)]),
    st.integers(1, 3000),
    st.lists(st.integers(0, 3000), max_size=4),
)
def test_every_window_is_centred_on_its_frame(rate, timing, length, cuts):
    config, signal = FrontEndConfig(rate, *timing, bands=10), normal(length, dtype=np.float32)
    mirrored = np.pad(signal, (config.lead, config.window), "symmetric")
    starts = config.step * np.arange((length + config.step // 2) // config.step)
    windows = mirrored[starts[:, None] + np.arange(config.window)]
    tapered = (windows - windows.mean(axis=1, keepdims=True)) * np.hamming(config.window)
    expected = np.abs(np.fft.rfft(tapered, config.fft_size)) ** 2 @ mel_filters(config)
    assert_allclose(mel_power(np.split(signal, sorted(cuts)), config), expected, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"sample_rate": 22050}, "Take 22000"),
        ({"sample_rate": 100}, "--sample-rate must be from"),
        ({"sample_rate": 8000, "high_hz": 5000}, "above half of --sample-rate 8000"),
        ({"low_hz": 9000}, "must be below --high-hz"),
        ({"low_hz": 300, "high_hz": 500}, "too many"),
        ({"bands": 81}, "from 1 to 80"),
        ({"bands": "many"}, "--bands takes a whole number"),
        ({"low_hz": float("nan")}, "--low-hz takes a number"),
        ({"context": 20}, "odd"),
        ({"context": 5}, "bases must be from 1 to the context of 5"),
    ],
)
def test_unusable_settings_are_named(settings, said):
    with pytest.raises(SettingError, match=said):
        FrontEndConfig(**settings)


def test_the_thesis_front_end_is_one_flag(phonepipe, tiny_corpus, tmp_path):
    assert "Network 368-24-135" in phonepipe("run", tiny_corpus, "-o", tmp_path, "--bands", 23, *TINY_OPTIONS).err


def test_a_model_carries_its_front_end_into_every_use(telephone_run, tiny_corpus, tmp_path):
    model, path = pipeline.load(telephone_run.model), min(tiny_corpus.rglob("*.wav"))
    samples, rate = soundfile.read(path, dtype="float32")
    assert "253-64-135" in repr(model)
    assert telephone_run.scores.phone_accuracy > 40
    assert model.transcribe(path)[-1].end_s == pytest.approx(len(samples) / rate, abs=1e-3)
    assert model.align(path, path.with_suffix(".txt").read_text()).words[-1].end_s > len(samples) / rate / 2

    model.export(tmp_path / "model.onnx")
    session, waveform = onnxruntime.InferenceSession(tmp_path / "model.onnx"), soxr.resample(samples, rate, 8000)
    assert json.loads(session.get_modelmeta().custom_metadata_map["sample_rate"]) == 8000
    assert_allclose(session.run(["posteriors"], {"waveform": waveform})[0], model.posteriors(waveform, 8000), atol=1e-3)


def test_a_mismatch_names_both_front_ends(telephone_run, tiny_store):
    with pytest.raises(pipeline.PhonepipeError, match=r"--sample-rate 16000 --bands 40 .* --sample-rate 8000 --bands"):
        pipeline.load(telephone_run.model).score(tiny_store.path)


def test_adapting_takes_the_models_front_end(telephone_run, tiny_corpus, tmp_path):
    adapted = pipeline.run(tiny_corpus, tmp_path, start_from=telephone_run.model, epochs=0.2, realignments=0)
    assert "253-64-135" in repr(pipeline.load(adapted.model))


def test_other_frames_from_the_audio_are_those_of_a_store_prepared_so(tiny_corpus, tmp_path):
    path = min(tiny_corpus.rglob("*.wav"))
    (tmp_path / "m.csv").write_text(f"audio,start,end,text\n{path},0.2,1.1,one\n{path},1.2,1.9,two\n")
    usual = pipeline.prepare(tmp_path / "m.csv", tmp_path / "usual").store
    narrow = pipeline.prepare(tmp_path / "m.csv", tmp_path / "narrow", **TELEPHONE).store
    assert_allclose(with_front_end(usual, narrow.config).frames, narrow.frames)


def test_models_with_different_front_ends_are_compared(phonepipe, telephone_run, tiny_run):
    store = telephone_run.model.parent / "store"
    compared = json.loads(phonepipe("score", tiny_run, store, "--against", telephone_run.model, "--json").out)
    assert compared["against"]["phone_error_rate"] == telephone_run.scores.phone_error_rate
    assert compared["reference_phones"] == compared["against"]["reference_phones"]


def test_another_front_end_needs_the_audio(phonepipe, telephone_run, tiny_corpus, tmp_path):
    corpus = shutil.copytree(min(tiny_corpus.iterdir()), tmp_path / "corpus")
    pipeline.prepare(corpus, tmp_path / "store")
    shutil.rmtree(corpus)
    assert "needs its audio" in phonepipe("score", "english", tmp_path / "store", "--against", telephone_run.model).err


def test_a_study_varies_the_front_end(tiny_store, tmp_path):
    settings = {key: value for key, value in TINY.items() if key != "rate"} | {"rate": 0.003, "optimizer": "adamw"}
    vary = {"bands": [4, 40], "context": [1, 31]}
    results = pipeline.compare(tiny_store.path, tmp_path, vary=vary, seeds=1, **settings)
    losses = {cell.condition: cell.mean for cell in results.cells}
    assert len(set(losses.values())) == 4
    assert losses["bands 4, context 1"] > losses["bands 40, context 31"]
