"""Distorted copies of the audio: what they hold, how batches draw on them, and training with them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from pipeline import prepare, train
from pipeline.base.arrays import Device
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.provenance import SpeechRecord
from pipeline.features import distortion
from pipeline.features.config import FeatureSource
from pipeline.store.store import Excerpt
from pipeline.training import copies, joining, tuning
from pipeline.training.batches import step_random
from pipeline.training.copies import Copy, distorted_copies, encoder_rows
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from tests.builders import Listener, normal, tiny_recipe
from tests.encoders import tiny_encoder


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(tuning, "_SWEEPS", 0)
    monkeypatch.setattr(tuning, "_TUNING_FRAMES", 300)
    monkeypatch.setattr(copies, "parallel_map", lambda function, items, **_: map(function, items))


@pytest.fixture
def few(tiny_store):
    return tiny_store.only(tiny_store.utterances[::8])


@pytest.fixture
def noises(tmp_path):
    (tmp_path / "noises").mkdir()
    soundfile.write(tmp_path / "noises/hiss.wav", normal(8000) / 9, 8000)
    soundfile.write(tmp_path / "noises/nothing.wav", np.zeros(50), 8000)
    return tmp_path / "noises"


def test_copies_differ_but_are_loud_when_the_speech_is(few, tmp_path):
    made = distorted_copies(few, 4, 0, (), tmp_path)
    for utterance in few.utterances:
        loudness = np.exp(utterance.frames).mean(axis=1) ** 0.3
        assert len({copy.rows.tobytes() for copy in made[utterance.name]}) == 4
        for copy in made[utterance.name]:
            own = np.exp(copy.rows.astype(np.float32)).mean(axis=1) ** 0.3
            likeness = [np.diff(loudness) @ np.roll(np.diff(own), lag) for lag in range(-5, 6)]
            assert copy.rows.shape == utterance.frames.shape
            assert np.argmax(likeness) == 5


def test_a_live_copy_has_heard_only_the_past():
    frames = np.zeros((350, 40), np.float32)
    assert copies._heard_sums(frames, 1, is_live=False)[:, -1].tolist() == [200, 300, 250, 150]
    assert copies._heard_sums(frames, 1, is_live=True)[:, -1].tolist() == [80, 180, 200, 170]


def test_only_missing_copies_are_made_again(few, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "_CHUNK_FRAMES", few.frame_count // 3)
    first = {
        name: [copy.rows.copy() for copy in own] for name, own in distorted_copies(few, 2, 0, (), tmp_path).items()
    }
    lost, *kept = tmp_path.glob("*.npy")
    lost.unlink()
    files = [file.stat().st_ino for file in kept]
    for name, own in distorted_copies(few, 2, 0, (), tmp_path).items():
        assert_array_equal([copy.rows for copy in own], first[name])
    assert kept
    assert [file.stat().st_ino for file in kept] == files


def test_a_distortion_that_is_not_finite_gives_way_to_the_speech(few, tmp_path, monkeypatch):
    monkeypatch.setattr(distortion, "distorted", lambda samples, *_: samples * np.nan)
    assert all(np.isfinite(copy.rows).all() for [copy] in distorted_copies(few, 1, 0, (), tmp_path).values())


def test_audio_that_is_gone_or_shorter_is_named(few, tmp_path):
    first = few.utterances[0]
    for excerpt, cause in [
        (Excerpt(str(tmp_path / "gone.wav")), r"gone\.wav: no such file"),
        (first.excerpt._replace(end_s=0.5), f"{first.name} is not as long"),
    ]:
        with pytest.raises(CorpusError, match=cause):
            distorted_copies(few.only([replace(first, excerpt=excerpt)]), 1, 0, (), tmp_path)


def test_the_users_own_features_have_no_copies(few, tmp_path):
    with pytest.raises(SettingError, match="copies=0"):
        distorted_copies(replace(few, config=few.config.changed(source=FeatureSource(8, 1))), 1, 0, (), tmp_path)


@pytest.mark.parametrize("device", [Device(), Device("cpu")], ids=["numpy", "torch"])
def test_runs_come_from_every_version_with_the_same_labels(few, device):
    if device.of_torch:
        pytest.importorskip("torch")
    recipe, versions = tiny_recipe(tempo=0, warp=0, mask_bands=0), [few]
    front_end = Inputs.fit(few, recipe).trained
    versions.append(replace(few, frames=few.frames / 2).only(replace(u, frames=u.frames / 2) for u in few.utterances))
    made = {
        u.name: [Copy(u.frames.astype(np.float16), copies._heard_sums(u.frames, 100, is_live=False))]
        for u in versions[1].utterances
    }
    examples = SpeechExamples(few, front_end, recipe, device, copies=made)
    runs = examples.spread(200)
    drawn = examples.training_batch(runs, step_random(device, 0, "step"))
    expected = [SpeechExamples(each, front_end, recipe, device).batch(runs) for each in versions]
    is_of = [np.abs(np.asarray(drawn.inputs - each.inputs)).max(axis=(1, 2)) < 0.05 for each in expected]
    assert (is_of[0] | is_of[1]).all()
    assert 0.3 < is_of[1].mean() < 0.7
    assert_array_equal(drawn.targets, expected[0].targets)


def test_training_with_copies_resumes_and_belongs_to_its_noises(tiny_store, noises, tmp_path):
    def trained(name, **options):
        train(tiny_store.path, tmp_path / name, recipe=tiny_recipe(copies=1), **options)
        return (tmp_path / name / "model.safetensors").read_bytes()

    with pytest.raises(KeyboardInterrupt):
        trained("stopped", noises=noises, progress=Listener(stop_at=0))
    assert any((tmp_path / "stopped/.copies").iterdir())
    moved = shutil.move(noises, tmp_path / "moved")
    assert trained("stopped", noises=moved) == trained("whole", noises=moved) != trained("without")
    assert not (tmp_path / "stopped/.copies").exists()
    with pytest.raises(SettingError, match="other --noises"):
        trained("whole")


def test_noises_need_copies_and_recordings(tiny_store, noises, tmp_path):
    with pytest.raises(SettingError, match="copies=4"):
        train(tiny_store.path, tmp_path / "run", recipe=tiny_recipe(), noises=noises)
    with pytest.raises(CorpusError, match="nowhere has none"):
        train(tiny_store.path, tmp_path / "run", recipe=tiny_recipe(copies=1), noises=tmp_path / "nowhere")
    (noises / "text.wav").write_text("not a sound")
    with pytest.raises(CorpusError, match=r"--noises.*text\.wav"):
        train(tiny_store.path, tmp_path / "run", recipe=tiny_recipe(copies=1), noises=noises)
    assert not (tmp_path / "run/run.json").exists()


def test_an_encoder_hears_the_copies(tiny_corpus, tmp_path, monkeypatch):
    tiny_encoder(tmp_path / "encoder")
    store = prepare(min(tiny_corpus.rglob("*.wav")).parent, tmp_path / "store", encoder=tmp_path / "encoder").store
    monkeypatch.setattr(joining, "_CHUNK_FRAMES", 100)
    plain, made = encoder_rows(store, tmp_path / "rows"), distorted_copies(store, 2, 0, (), tmp_path / "rows")
    for each in store.utterances:
        assert np.abs(plain[each.name] - each.frames.own_rows.astype(float)).mean() < 1
        assert [copy.rows.shape for copy in made[each.name]] == [each.frames.own_rows.shape] * 2
    assert {file.suffix for file in (tmp_path / "rows").iterdir()} == {".npy"}
    model = train(store.path, tmp_path / "run", copies=1, hidden=[8], epochs=1, realignments=0, device="torch-cpu")
    assert model.provenance.recipe["copies"] == 1


def test_speech_that_two_records_have_counts_once():
    both = SpeechRecord(["a"], [1, 2], [7], 2.0) + SpeechRecord(["a", "b"], [2, 3], [7, 8], 4.0)
    assert both == SpeechRecord(["a", "b"], [1, 2, 3], [7, 8], 4.0)
