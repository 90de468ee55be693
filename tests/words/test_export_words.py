import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import pipeline
from pipeline import audio
from pipeline.words import rejection
from tests.builders import TINY

RECIPES = {
    "lpc": {},
    "paper": {"recipe": "paper", "optimizer": "quickprop", "epochs": 20, "quadratic": True},
    "predictor": {"coefficients": "predictor", "alignment": "trace", "frequency_bases": 6, "joint_bases": 20},
    "hidden": {"front_end": "posteriors"},
    "output": {"front_end": "posteriors", "layer": "output", "spectrum_weight": 0, "frequency_bases": 0},
}


@pytest.fixture(scope="module")
def corpus(tiny_digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("four-digits")
    for clip in tiny_digits.glob("[0-3]_*_0.wav"):
        (folder / clip.name).write_bytes(clip.read_bytes())
    return folder


@pytest.fixture(autouse=True)
def few_sounds(monkeypatch):
    monkeypatch.setattr(rejection, "_SOUNDS_AND_COPIES", {"lpc": (20, 0), "posteriors": (10, 0)})


def waveforms(tiny_digits, rate):
    """Known and unknown words, a faint one in noise after a click, noise alone, and a scrap of under one frame."""
    words = [audio.read(clip, sample_rate=rate) for clip in sorted(tiny_digits.glob("*_1.wav"))[::5]]
    noise = np.random.default_rng(0).normal(size=3 * rate).astype(np.float32)
    noisy = 1e-4 * noise
    noisy[rate // 4 : rate // 4 + 80] *= 30
    noisy[rate : rate + len(words[0])] += words[0] / 20
    return [*words, noisy, np.pad(words[1], rate), noise[:rate] / 9, noise[:50] / 9]


def assert_same_words(file, model, tiny_digits):
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    words, rate = metadata["words"], metadata["sample_rate"]
    for waveform in waveforms(tiny_digits, rate):
        word, confidences = session.run(["word", "confidences"], {"waveform": waveform})
        ours = model.recognize(waveform, rate)
        assert words[word] == ours.word
        assert dict(zip(words, confidences, strict=True)) == pytest.approx(dict([ours, *ours.runners_up]), abs=2e-3)


@pytest.mark.parametrize("name", RECIPES)
def test_the_graph_gives_our_words_and_confidences(phonepipe, corpus, tiny_digits, tmp_path, name):
    model = pipeline.train_words(corpus, tmp_path / "model", **RECIPES[name])
    assert phonepipe("export", tmp_path / "model", "-o", tmp_path / "words.onnx").status == 0
    assert_same_words(tmp_path / "words.onnx", model, tiny_digits)


def test_the_phone_model_may_have_gated_blocks_and_attention(corpus, tiny_store, tiny_digits, tmp_path):
    gated = {"blocks": 2, "attention_every": 2, "stride": 4, "run_length": 12}
    pipeline.train(tiny_store.path, tmp_path / "phones", **TINY | gated)
    model = pipeline.train_words(corpus, tmp_path / "model", front_end="posteriors", phone_model=tmp_path / "phones")
    assert_same_words(pipeline.export_onnx(tmp_path / "words.onnx", model=model), model, tiny_digits)


def test_a_model_without_a_verifier_gives_its_posteriors(corpus, tiny_digits, tmp_path):
    model = pipeline.WordModel(replace(pipeline.train_words(corpus, tmp_path / "model").classifier, verifier=None))
    assert_same_words(pipeline.export_onnx(tmp_path / "words.onnx", model=model), model, tiny_digits)
