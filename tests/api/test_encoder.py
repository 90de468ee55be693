"""The commands on a tiny random encoder. Whisper's is used, as its first layers still show the spectrum."""

import json
import shutil

import numpy as np
import pytest

import pipeline
from pipeline.base.arrays import Device
from pipeline.base.errors import CorpusError, FormatError, SettingError
from pipeline.features.encoder import Encoder
from pipeline.store.store import open_store
from tests.builders import TINY, Listener
from tests.encoders import WIDTH, tiny_encoder

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

SMALL = {"hidden": [64], "stack_width": 16, "batch_size": 512, "min_steps": 150, "realignments": 0, "ngram": 2}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    tiny_encoder(folder := tmp_path_factory.mktemp("encoder"), "whisper")
    return folder


@pytest.fixture(scope="module")
def run(encoder, tiny_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    pipeline.run(tiny_corpus, folder, encoder=encoder, encoder_layers=[1, 2], **SMALL)
    return folder


@pytest.fixture
def few(tiny_corpus, tmp_path):
    return shutil.copytree(min(path for path in tiny_corpus.iterdir() if path.is_dir()), tmp_path / "few")


@pytest.fixture
def encoded(monkeypatch):
    """Gets an entry each time that the encoder runs."""
    calls, rows = [], Encoder.rows
    monkeypatch.setattr(Encoder, "rows", lambda self, blocks: calls.append(1) or rows(self, blocks))
    return calls


def test_run_learns_from_the_encoder_with_its_own_recipe(run, encoder):
    model = pipeline.load(run)
    assert (model.config.source.encoder, model.config.source.layers) == (str(encoder), (1, 2))
    architecture = model.classifier.network.architecture
    assert (architecture.inputs, architecture.stride, len(architecture.stack)) == (2 * WIDTH, 2, 3)
    assert json.loads((run / "scores.json").read_text())["phone_accuracy"] > 20
    assert (run / "report.html").exists()


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_audio_gives_what_the_store_does(run, device):
    model, stored = pipeline.load(run, device=device), open_store(run / "store").utterances[5]
    from_store = np.exp(np.concatenate(list(model.classifier.log_posteriors(stored.frames))))
    assert len(from_store) == len(stored.frames)
    np.testing.assert_allclose(model.posteriors(stored.excerpt.path), from_store, atol=0.02)
    assert model.transcribe(np.zeros(8000), 16000)[0].label == "sil"


def test_align_transcribe_and_features_hear_audio(phonepipe, run, few, tmp_path):
    for grid in few.glob("*.TextGrid"):
        grid.unlink()
    for command in ("align", "transcribe"):
        assert phonepipe(command, few, "-m", run, "-o", tmp_path / command).status == 0
        assert len(list((tmp_path / command).glob("*.TextGrid"))) == 8
    written = pipeline.write_features(few, tmp_path / "inputs", model=run, kind="context")
    assert {np.load(file).shape[1] for file in written.results.values()} == {2 * WIDTH}


def test_training_from_transcripts_and_adapting(run, encoder, tiny_corpus, tmp_path):
    pipeline.prepare(tiny_corpus, tmp_path / "store", encoder=encoder, encoder_layers="1,2", ignore_times=True)
    model = pipeline.train(tmp_path / "store", tmp_path / "new", **SMALL | {"realignments": 1})
    assert model.score(run / "store").phone_accuracy > 20
    adapted = pipeline.train(tmp_path / "store", tmp_path / "adapted", start_from=run, epochs=0.3, device="torch-cpu")
    assert adapted.score(run / "store").phone_accuracy > 20


def test_it_is_compared_with_a_log_mel_model_on_either_store(run, tiny_run, tiny_store):
    alone = pipeline.score(tiny_run, tiny_store.path).cross_entropy
    assert pipeline.score(tiny_run, run / "store", split="all").cross_entropy == pytest.approx(alone)
    on_own, on_mel = (
        pipeline.score(run, store, against=tiny_run, split="all") for store in (run / "store", tiny_store.path)
    )
    assert on_own.first.cross_entropy == pytest.approx(on_mel.first.cross_entropy, 1e-3)
    with pytest.raises(CorpusError, match=r"Prepare it with --encoder .* --encoder-layers 1,2"):
        pipeline.score(run, tiny_store.path)


def test_a_study_runs_on_it(run, tmp_path, phonepipe):
    settings = [f"--set={key}={value}" for key, value in (SMALL | {"min_steps": 10, "epochs": 0.2}).items()]
    done = phonepipe(
        "compare",
        run / "store",
        "-o",
        tmp_path,
        "--optimizer=sgd",
        "--optimizer=adamw",
        "--tries=1",
        "--seeds=1",
        *settings,
    )
    assert done.status == 0, done.err
    assert {json.loads(file.read_text())["recipe"]["stride"] for file in tmp_path.glob("runs/*.json")} == {2}


def test_words_use_it(run, tiny_digits, tmp_path):
    model = pipeline.train_words(tiny_digits, tmp_path / "words", front_end="posteriors", phone_model=run, epochs=5)
    clips = sorted(tiny_digits.rglob("*.wav"))[::13]
    again = pipeline.load_words(tmp_path / "words")
    assert [again.recognize(clip) for clip in clips] == [model.recognize(clip) for clip in clips]
    assert len({again.recognize(clip)[0] for clip in clips}) > 3


def test_what_suits_only_mel_bands_is_off_or_refused(run, encoder, few, tmp_path):
    model = pipeline.train(run / "store", tmp_path / "fast", recipe="fast", **TINY, context=3, bases=2)
    assert (model.provenance.recipe["warp"], model.classifier.network.architecture.inputs) == (0, 4 * WIDTH)
    with pytest.raises(SettingError, match="warp, babble can only be set for log-Mel frames"):
        pipeline.train(run / "store", tmp_path / "noisy", babble=0.5, warp=0.1)
    with pytest.raises(SettingError, match="--sample-rate cannot be 8000"):
        pipeline.prepare(few, tmp_path / "store", encoder=encoder, sample_rate=8000)
    with pytest.raises(SettingError, match=r"layers 1,2 of .* cannot be exported"):
        pipeline.export_onnx(tmp_path / "model.onnx", model=run)


def test_a_log_mel_run_is_replaced_only_on_request(run, tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run, tmp_path / "run")
    with pytest.raises(SettingError, match="holds a run with other settings"):
        pipeline.train(run / "store", folder, **TINY)
    assert pipeline.train(run / "store", folder, overwrite=True, **TINY).config.source


def test_changed_weights_stop_a_command_before_any_output(encoder, run, few, tmp_path, monkeypatch):
    tiny_encoder(tmp_path / encoder.name, "whisper", seed=1)
    monkeypatch.setenv("PHONEPIPE_ENCODERS", str(tmp_path))
    with pytest.raises(FormatError, match="hash"):
        pipeline.transcribe(few, tmp_path / "out", model=run)
    assert not (tmp_path / "out").exists()


def test_features_are_computed_once(encoder, few, tmp_path, encoded):
    whole = pipeline.prepare(few, tmp_path / "whole", encoder=encoder).store
    expected = (whole.path / "features.bin").read_bytes()
    assert len(expected) == sum(-(-len(each.frames) // 2) for each in whole.utterances) * 2 * WIDTH
    listener = Listener("Running the encoder", len(expected) / 2)
    with pytest.raises(KeyboardInterrupt):
        pipeline.prepare(few, tmp_path / "store", encoder=encoder, progress=listener)
    assert f"take {len(expected) / 1e6:.1f} MB" in listener.notes
    with next(tmp_path.glob(".store.features-*")).open("ab") as partial:
        partial.write(b"half an utterance")

    encoded.clear()
    pipeline.prepare(few, tmp_path / "store", encoder=encoder)
    assert 0 < len(encoded) <= 4
    assert (tmp_path / "store/features.bin").read_bytes() == expected
    assert not list(tmp_path.glob(".store.features-*"))

    encoded.clear()
    for file in few.glob(f"{min(few.glob('*.wav')).stem}.*"):
        file.unlink()
    fewer = pipeline.prepare(few, tmp_path / "store", encoder=encoder).store
    assert not encoded
    np.testing.assert_array_equal(fewer.utterances[0].frames.own_rows, whole.utterances[1].frames.own_rows)


def test_the_batches_for_a_gpu_give_the_same_store(encoder, few, tmp_path, encoded, monkeypatch):
    alone = pipeline.prepare(few, tmp_path / "alone", encoder=encoder).store.utterances
    limit = sorted(len(each.frames) for each in alone)[-3]
    monkeypatch.setattr(Device, "is_cuda", property(lambda device: not device.of_torch))
    monkeypatch.setattr("pipeline.store.building._MOST_BATCHED_FRAMES", limit)
    encoded.clear()
    batched = pipeline.prepare(few, tmp_path / "batched", encoder=encoder).store.utterances
    assert len(encoded) == sum(len(each.frames) > limit for each in alone) > 0
    for first, second in zip(alone, batched, strict=True):
        np.testing.assert_allclose(first.frames.own_rows.astype(int), second.frames.own_rows, atol=2)


def test_a_disk_that_is_too_small_is_named_first(encoder, few, tmp_path, encoded, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(SettingError, match=r"The features need 0\.\d MB"):
        pipeline.prepare(few, tmp_path / "store", encoder=encoder)
    assert not encoded


def test_a_model_with_an_encoder_teaches_log_mel_and_learns_from_several_stores(run, encoder, few, encoded, tmp_path):
    quick = TINY | {"epochs": 3}
    bare = shutil.copytree(few, tmp_path / "bare", ignore=shutil.ignore_patterns("*.TextGrid", "*.txt", "*.lab"))
    plain = pipeline.prepare(bare, tmp_path / "plain", untranscribed=True).store
    student = pipeline.train(plain.path, tmp_path / "student", teacher=run, **quick)
    assert (student.config.source, len(encoded)) == (None, len(plain.utterances))
    pipeline.prepare(bare, tmp_path / "more", untranscribed=True, encoder=encoder, encoder_layers=[1, 2])
    stores = [run / "store", tmp_path / "more"]
    second = pipeline.train(stores, tmp_path / "second", teacher=student, device="torch-cpu", **quick)
    third = pipeline.train(stores, tmp_path / "third", teacher=student, **quick)
    losses = [each.provenance.history[-1]["dev_loss"] for each in (second, third)]
    assert losses[0] == pytest.approx(losses[1], rel=0.05)
