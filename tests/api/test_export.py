import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from pipeline.network.initialization import initial_parameters
from pipeline.network.mlp import Architecture, Network


def session_of(model, folder):
    model.export(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "model.onnx")


def assert_same_posteriors(session, model, waveform):
    by_state, by_phone = session.run(["posteriors", "phone_posteriors"], {"waveform": waveform})
    np.testing.assert_allclose(by_state, model.posteriors(waveform, 16000), atol=1e-3, strict=True)
    np.testing.assert_allclose(by_phone, model.posteriors(waveform, 16000, per="phone"), atol=1e-3, strict=True)


@pytest.fixture(scope="module")
def session(model, tmp_path_factory):
    return session_of(model, tmp_path_factory.mktemp("onnx"))


@pytest.mark.parametrize("length", [1, 79, 80, 119, 240, 399, 801, 16_000, 16_081, 30_000])
def test_any_length_gives_our_posteriors(session, model, samples, length):
    assert_same_posteriors(session, model, samples[8000 : 8000 + length])


def test_a_long_recording_whose_channel_changes(session, model, samples):
    waveform = np.resize(samples, 40 * 16000)
    waveform[300_000:] = 0.5 * np.diff(waveform[299_999:])
    waveform[100_000:150_000] = 0
    assert_same_posteriors(session, model, 0.05 * waveform + 0.01)


def test_a_beep_a_quiet_talker_and_room_tone(session, model, samples):
    beep = 0.5 * np.sin(0.4 * np.arange(8000))
    waveform = np.concatenate([beep, samples, 0.05 * samples, np.zeros(20 * 16000)], dtype=np.float32)
    waveform += np.random.default_rng(0).normal(0, 1e-4, len(waveform))
    assert_same_posteriors(session, model, waveform)


def test_silence_and_nothing(session, model):
    assert_same_posteriors(session, model, np.zeros(4000, np.float32))
    assert session.run(["posteriors"], {"waveform": np.empty(0, np.float32)})[0].shape == (0, 135)


@pytest.mark.parametrize(
    "shape",
    [
        {"activation": "sigmoid", "bottlenecks": (0, 8, 8)},
        {"activation": "tanh", "stride": 2},
        {"activation": "relu", "bottlenecks": (8,)},
        {"activation": "silu", "stack": (1, 3), "stack_width": 8, "stride": 3},
        {"activation": "silu", "blocks": 2, "attention_every": 1, "stride": 2},
    ],
)
def test_every_kind_of_network(model, samples, tmp_path, shape):
    classifier = model.classifier
    architecture = Architecture(classifier.front_end.size, (24, 16), 135, **shape)
    random = np.random.default_rng(0)
    parameters = initial_parameters(architecture, "glorot", random)
    parameters = [3 * layer + random.normal(0, 0.05, layer.shape).astype(np.float32) for layer in parameters]
    other = replace(model, classifier=replace(classifier, network=Network(architecture, parameters)))
    session = session_of(other, tmp_path)
    for waveform in (np.tile(samples, 7), samples[8000:8300]):
        assert_same_posteriors(session, other, waveform)


def test_the_metadata_names_the_phones(session, model):
    assert json.loads(session.get_modelmeta().custom_metadata_map["phones"]) == model.phones


def test_the_command_never_replaces_a_foreign_file(phonepipe, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("mine")
    assert "--overwrite" not in phonepipe("export", "-o", path).err
    assert (phonepipe("export", "-o", path, "--overwrite").status, path.read_text()) == (1, "mine")


def test_a_missing_extra_gives_the_install_command(phonepipe, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert 'pip install ".[onnx]"' in phonepipe("export", "-o", tmp_path / "model.onnx").err
