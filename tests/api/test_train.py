import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w

from pipeline import prepare, score, train
from pipeline.base.errors import CorpusError, DivergedError, SettingError
from pipeline.base.phones import IGNORED
from pipeline.datasets import synthetic
from pipeline.formats.tensors import MODEL_FILE
from pipeline.model.model import Model
from pipeline.network.mlp import Network
from pipeline.scoring.evaluation import cross_entropy
from pipeline.store.splitting import train_and_dev
from pipeline.training import loop
from pipeline.training import recipe as recipes
from pipeline.training.adaptation import blended
from pipeline.training.recipe import choose_recipe, load_recipe
from pipeline.training.run_folder import RUN_FILE, RUN_VERSION, RunFolder
from pipeline.training.tuning import calibrated
from tests.builders import STACKED, TINY, Listener, copy_corpus, edit_json, files_in, normal, tiny_recipe
from tests.corpus.builders import labelled, write

CORRUPTIONS = dict.fromkeys(["noise", "babble", "reverberation", "narrowband"], 0.3)
EVERY_RANDOMNESS = tiny_recipe(epochs=1.5, dropout=0.1, tempo=0.1, warp=0.1, mask_bands=2, **STACKED, **CORRUPTIONS)

TRAIN_UNTIL_KILLED = """
import os, signal, sys
from pathlib import Path
import pipeline
from pipeline.training import loop

class Killer(pipeline.Progress):
    def advance(self, task, done, total, detail=""):
        if done > 0.8 * total:
            os.kill(os.getpid(), signal.SIGKILL)

loop.CHECKPOINT_SECONDS = -1
store, output, recipe = map(Path, sys.argv[1:])
pipeline.train(store, output, recipe=recipe, progress=Killer())
"""


@pytest.fixture(scope="module")
def finished(tiny_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    train(tiny_store.path, folder, recipe=EVERY_RANDOMNESS)
    return folder


@pytest.fixture
def train_here(tiny_store, tmp_path):
    """Trains into `tmp_path`, and returns the notes."""

    def run(recipe=EVERY_RANDOMNESS, stop_at=np.inf, **options):
        listener = Listener(stop_at=stop_at)
        train(tiny_store.path, tmp_path, recipe=recipe, progress=listener, **options)
        return listener.notes

    return run


def model_bytes(folder):
    return (folder / MODEL_FILE).read_bytes()


def test_a_model_is_tuned_on_speakers_that_it_was_not_trained_on(tiny_model, tiny_store):
    heard = tiny_model.provenance
    assert heard.dev.speakers
    assert sorted(heard.train.speakers + heard.dev.speakers) == tiny_store.speakers
    assert heard.history[-1]["dev_loss"] < 0.7 * np.log(135)


def test_phones_without_training_frames_cannot_be_decoded(tmp_path):
    labelled(tmp_path / "corpus", intervals=[(0, 0.5, "sil"), (0.5, 0.502, "T"), (0.502, 1, "AE1")])
    store = prepare(tmp_path / "corpus", tmp_path / "store").store
    model = train(
        store.path, tmp_path / "run", recipe=tiny_recipe(optimizer="adamw", epochs=20, tempo=0, warp=0, mask_bands=0)
    )
    assert store.inventory.index["t"] in store.utterances[0].labels.phones.phone
    decodable = np.flatnonzero(np.isfinite(model.recognizer.language_model).any(axis=0))
    assert [model.inventory.phones[phone] for phone in decodable] == ["ae", "sil"]


def test_a_runs_saved_recipe_repeats_it_byte_for_byte(train_here, finished, tmp_path):
    train_here(load_recipe(finished / "recipe.toml"))
    assert model_bytes(tmp_path) == model_bytes(finished)


@pytest.mark.parametrize("overwrite", [False, True])
def test_after_ctrl_c_the_same_call_resumes_to_the_same_model(train_here, finished, tmp_path, monkeypatch, overwrite):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            train_here(stop_at=10, overwrite=overwrite)
    assert not (tmp_path / MODEL_FILE).exists()
    assert "Resuming after step 9" in train_here(overwrite=overwrite)
    assert model_bytes(tmp_path) == model_bytes(finished)


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGKILL")
def test_after_kill_9_the_same_call_resumes_to_the_same_model(train_here, tiny_store, finished, tmp_path):
    command = [sys.executable, "-c", TRAIN_UNTIL_KILLED, tiny_store.path, tmp_path, finished / "recipe.toml"]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert "Resuming" in train_here()
    assert model_bytes(tmp_path) == model_bytes(finished)
    assert files_in(tmp_path).keys() == files_in(finished).keys()


def test_a_finished_run_is_kept_and_replaced_only_on_request(train_here, finished, tmp_path):
    train_here(tiny_recipe())
    before = files_in(tmp_path)
    assert "already finished" in train_here(tiny_recipe())
    with pytest.raises(SettingError, match=r"seed was 0.*--overwrite"):
        train_here(tiny_recipe(seed=1))
    assert files_in(tmp_path) == before
    train_here(overwrite=True)
    assert model_bytes(tmp_path) == model_bytes(finished)


def test_a_run_on_other_speech_is_not_taken_for_finished(tiny_store, finished):
    with pytest.raises(SettingError, match="other speech"):
        train(tiny_store.path, finished, dev=tiny_store.path, recipe=EVERY_RANDOMNESS)


def test_a_model_is_not_adapted_onto_itself(tiny_store, tiny_model, tiny_run):
    before = files_in(tiny_run)
    with pytest.raises(SettingError, match="would be lost"):
        train(tiny_store.path, tiny_run, start_from=tiny_model, overwrite=True)
    assert files_in(tiny_run) == before


def test_little_dev_speech_leaves_an_adapted_models_decoder_as_it_was(tiny_store, tiny_model, tmp_path):
    adapted = train(tiny_store.path, tmp_path, start_from=tiny_model, recipe=tiny_recipe(rate=1e-4))
    assert adapted.recognizer.weights == tiny_model.recognizer.weights
    assert (adapted.recognizer.calibration.weights == tiny_model.recognizer.calibration.weights).all()


def test_blending_drops_a_change_that_only_harms(tiny_store, tiny_model):
    start = tiny_model.classifier
    noisy = [layer + normal(*layer.shape, dtype=np.float32) for layer in start.network.parameters]
    harmed = replace(start, network=Network(start.network.architecture, noisy))
    assert blended(start, harmed, tiny_store)[1] == 0
    assert blended(harmed, start, tiny_store)[1] == 1


def test_a_corpus_of_pauses_and_noise_is_refused(tmp_path):
    labelled(tmp_path / "corpus", intervals=[(0, 0.5, "sil"), (0.5, 1, "spn")])
    store = prepare(tmp_path / "corpus", tmp_path / "store", phones="english").store
    with pytest.raises(CorpusError, match="nothing but pauses"):
        train(store.path, tmp_path / "run", recipe=tiny_recipe())


def test_the_run_of_a_newer_version_is_refused(train_here, tmp_path):
    RunFolder(tmp_path).claim()
    edit_json(tmp_path / RUN_FILE, version=RUN_VERSION + 1)
    with pytest.raises(SettingError, match="Upgrade"):
        train_here()


def test_after_diverging_a_lower_rate_needs_no_overwrite(train_here, tmp_path):
    with pytest.raises(DivergedError):
        train_here(tiny_recipe(rate=1000))
    train_here(tiny_recipe())
    assert (tmp_path / MODEL_FILE).exists()


def test_phone_strings_alone_give_labels_near_the_true_ones(tiny_corpus, tiny_store, tmp_path):
    corpus = copy_corpus(tiny_corpus, tmp_path / "corpus", without=["*.TextGrid"])
    for each in tiny_store.utterances:
        phones = [tiny_store.inventory.phones[phone] for phone in each.labels.phones.phone if phone != IGNORED]
        write(corpus / f"{each.name}.txt", " ".join(phone for phone in phones if phone != "sil"))
    store = prepare(corpus, tmp_path / "store").store
    model = train(store.path, tmp_path / "run", recipe=tiny_recipe(hidden=[96], epochs=5))
    assert {each.detail for each in store.utterances} == {"none"}
    assert score(model, tiny_store.path).phone_accuracy > 45


def test_transcripts_and_an_ipa_lexicon_train_another_language(tmp_path):
    corpus, run = tmp_path / "corpus", tmp_path / "run"
    synthetic.generate(corpus, language="catalan", speakers=4, sentences_per_speaker=8)
    too_long, with_unknown_word, *_ = sorted(corpus.glob("*/*.txt"))
    write(too_long, too_long.read_text(encoding="utf-8") * 20)
    write(with_unknown_word, "Xyzzy " + with_unknown_word.read_text(encoding="utf-8").split(maxsplit=1)[1])
    store = prepare(corpus, tmp_path / "store", lexicon=corpus / "lexicon.txt").store
    recipe = tiny_recipe(hidden=[96], epochs=8)
    with pytest.raises(KeyboardInterrupt):
        train(store.path, run, recipe=recipe, progress=Listener(stop_at=1))
    model = train(store.path, run, recipe=recipe, progress=Listener("Flat start", stop_at=1))
    assert "ə" in model.inventory.phones
    assert score(model, store.path).phone_error_rate < 50
    misfits = (run / "misfits.csv").read_text(encoding="utf-8")
    assert too_long.stem in misfits
    assert with_unknown_word.stem not in misfits


def test_a_replacement_that_diverges_or_is_interrupted_leaves_the_old_run(train_here, finished, tmp_path, monkeypatch):
    train_here(tiny_recipe())
    before = files_in(tmp_path)
    with pytest.raises(DivergedError):
        train_here(tiny_recipe(rate=1000), overwrite=True)
    assert files_in(tmp_path) == before
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            train_here(stop_at=10, overwrite=True)
    assert before.items() <= files_in(tmp_path).items()
    assert "Resuming after step 9" in train_here(overwrite=True)
    assert model_bytes(tmp_path) == model_bytes(finished)
    assert files_in(tmp_path).keys() == files_in(finished).keys()


@pytest.mark.parametrize("moves", range(4))
def test_a_replacement_that_is_stopped_while_it_moves_in_is_completed(train_here, tmp_path, monkeypatch, moves):
    train_here(tiny_recipe())
    move, moved = Path.replace, []

    def stopping(source, target):
        if source.parent.name == ".whole-replacement":
            if len(moved) == moves:
                raise KeyboardInterrupt
            moved.append(source)
        return move(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            train_here(tiny_recipe(seed=1), overwrite=True)
    assert "already finished" in train_here(tiny_recipe(seed=1))
    assert Model.load(tmp_path).provenance.recipe["seed"] == load_recipe(tmp_path / "recipe.toml").seed == 1
    assert (tmp_path / "history.csv").exists()


def test_an_edited_recipe_is_used_and_never_lost(train_here, tmp_path):
    train_here(tiny_recipe())
    file = tmp_path / "recipe.toml"
    edited = "# Mine.\n" + file.read_text(encoding="utf-8").replace("seed = 0", "seed = 7")
    write(file, edited)
    with pytest.raises(SettingError, match=r"recipe\.toml is an input"):
        train_here(choose_recipe(file, {"seed": 8}), overwrite=True)
    with pytest.raises(SettingError, match=r"recipe\.toml has been edited"):
        train_here(tiny_recipe(seed=8), overwrite=True)
    train_here(choose_recipe(file), overwrite=True)
    assert Model.load(tmp_path).provenance.recipe["seed"] == 7
    assert file.read_text(encoding="utf-8") == edited


def test_a_run_keeps_its_recipe_when_the_defaults_change(train_here, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            train_here(choose_recipe(None, TINY), stop_at=10)
    defaults = recipes.recipe_layers("fast")[0]
    monkeypatch.setitem(recipes.SHIPPED, "fast", tmp_path / "later.toml")
    write(tmp_path / "later.toml", tomli_w.dumps(defaults | {"seed": 5}))
    assert choose_recipe(None, TINY).recipe().seed == 5
    assert "Resuming" in train_here(choose_recipe(None, TINY))
    assert "already finished" in train_here(choose_recipe(None, TINY))
    assert Model.load(tmp_path).provenance.recipe["seed"] == 0
    with pytest.raises(SettingError, match="seed was 0"):
        train_here(choose_recipe(None, TINY | {"seed": 5}))


def test_calibration_undoes_overconfidence(tiny_model, tiny_store):
    dev, network = train_and_dev(tiny_store, None)[1], tiny_model.classifier.network
    sharp = Network(network.architecture, [*network.parameters[:-1], 3 * network.parameters[-1]])
    result = calibrated(replace(tiny_model.classifier, network=sharp), dev)
    assert result.temperature == pytest.approx(3, rel=0.03)
    assert result.loss == pytest.approx(cross_entropy(tiny_model.classifier, dev), abs=0.01)
    assert cross_entropy(result.classifier, dev) == pytest.approx(result.loss, abs=0.01)


def test_only_a_model_that_learnt_nothing_is_said_to_be_no_better_than_the_priors(train_here):
    assert "no better than the priors" in train_here(tiny_recipe(hidden=[2], rate=1e-3, epochs=0.3))
    assert "no better" not in train_here(tiny_recipe(hidden=[96], epochs=3), overwrite=True)
