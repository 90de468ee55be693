"""Several stores, untranscribed speech, teachers, and noisy copies in pools."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline import prepare, run, score, train
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import SILENT
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, IGNORED, Inventory
from pipeline.model.classifier import Classifier
from pipeline.network.losses import log_softmax
from pipeline.store.splitting import train_and_dev
from pipeline.training import loop, phone_classifier, teaching, tuning
from pipeline.training.batches import RowExamples, Shuffler, SoftTargets
from pipeline.training.heads import OutputLayer, heads_for
from pipeline.training.joining import join
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from pipeline.training.phone_model import TrainingSpeech
from pipeline.training.workers import ALONE
from tests.builders import ABC, STACKED, TINY_OPTIONS, Listener, normal, spans, store_of, tiny_recipe, utterance

TEXT = ("*.TextGrid", "*.txt", "*.lab")


@pytest.fixture(scope="module")
def stores(tiny_corpus, tmp_path_factory):
    """The tiny corpus in three: three voices with times, two with transcripts, and one with nothing."""
    root, voices = tmp_path_factory.mktemp("stores"), sorted(path for path in tiny_corpus.iterdir() if path.is_dir())
    parts = {"timed": (voices[:3], ()), "text": (voices[3:5], ()), "bare": (voices[5:], TEXT)}
    made = {}
    for name, (own, without) in parts.items():
        for voice in own:
            shutil.copytree(voice, root / name / voice.name, ignore=shutil.ignore_patterns(*without))
        options = {"ignore_times": name == "text", "untranscribed": name == "bare", "speakers": 1}
        made[name] = prepare(root / name, root / f"{name}-store", **options).store
    return made


@pytest.fixture(autouse=True)
def _quick_tuning(monkeypatch):
    monkeypatch.setattr(tuning, "_SWEEPS", 0)
    monkeypatch.setattr(tuning, "_TUNING_FRAMES", 300)


def named(store, name):
    return replace(store, path=store.path / name, digest=name)


def model_bytes(folder):
    return (folder / "model.safetensors").read_bytes()


def test_joined_stores_give_the_batches_of_each(tiny_store):
    recipe = tiny_recipe()
    front_end, (a, b) = Inputs.fit(tiny_store, recipe).trained, np.array_split(tiny_store.utterances, 2)
    other = named(tiny_store, "b").only(b)
    shifted = [replace(each, first_frame=each.first_frame - b[0].first_frame) for each in b]
    joined = join([tiny_store.only(a), replace(other, frames=other.frames[b[0].first_frame :], utterances=shifted)])
    order = np.random.default_rng(0).permutation(len(joined.utterances))
    whole, parted = (
        SpeechExamples(each.only(each.utterances[n] for n in order), front_end, recipe) for each in (tiny_store, joined)
    )
    for found, expected in zip(parted.batch(parted.spread(900)), whole.batch(whole.spread(900)), strict=True):
        assert_array_equal(found, expected)
    assert join([tiny_store]) is join([tiny_store], [1]) is tiny_store


@pytest.mark.parametrize("shape", [{}, STACKED], ids=["plain", "stacked"])
def test_an_epoch_has_each_store_as_often_as_its_weight_says(tiny_store, shape):
    recipe, one = tiny_recipe(**shape), tiny_store.only(tiny_store.utterances[:9])
    joined = join([one, named(one, "b")], [3, 0.5])
    examples = SpeechExamples(joined, Inputs.fit(one, recipe).trained, recipe, is_weighted=True)
    shuffler = Shuffler(examples, examples.run_rows, 0)
    first, second = np.reshape([shuffler.runs(step) for step in range(2 * shuffler.epoch_steps)], (2, -1))
    heard = np.bincount(first >= one.frame_count) * examples.run_rows
    assert_allclose(heard, np.array([3, 0.5]) * len(examples.labelled_rows) / 2, rtol=0.03)
    assert examples.class_counts(135).sum() == pytest.approx(heard.sum(), rel=0.03)
    assert first.tolist() != second.tolist()


def test_stores_are_joined_in_all_their_phones_and_a_name_is_one_speaker():
    first = Inventory((*"abcde", "sil"))
    second = Inventory(("x", *first.phones[1:]))
    spoken = spans((0, 50, 0), (50, 100, 1))
    a = store_of(utterance("u", "Ann", phones=spoken), inventory=first)
    joined = join([a, named(store_of(utterance("u", "ann", phones=spoken), inventory=second), "b")])
    phones = [[joined.inventory.phones[p] for p in each.labels.phones.phone] for each in joined.utterances]
    assert (phones, joined.speakers) == ([["a", "b"], ["x", "b"]], ["Ann"])


def test_stores_that_do_not_go_together_are_named(tiny_store):
    other = named(tiny_store, "other")
    with pytest.raises(CorpusError, match=r"other was prepared with --bands 23, and .*store has --bands 40"):
        join([tiny_store, replace(other, config=other.config.changed(bands=23))])
    with pytest.raises(CorpusError, match=r"2 of the 4 phones of .*other \(a, c\) are not among those of"):
        join([tiny_store, replace(other, inventory=ABC)])
    with pytest.raises(SettingError, match="hold the same speech"):
        join([tiny_store, tiny_store])
    for weights, message in (([1], "1 number for 2 stores"), ([1, 0], "other must be"), ([1, np.nan], "not nan")):
        with pytest.raises(SettingError, match=message):
            join([tiny_store, other], weights)


def test_audio_that_one_store_holds_out_is_not_trained_on_through_another():
    def heard(name, number, split=None):
        return replace(utterance(name, name, split=split), fingerprint=number)

    a = store_of(heard("train", 1), heard("dev", 2, "dev"), heard("test", 3, "test"))
    b = named(store_of(heard("as dev", 2), heard("as test", 3), heard("new", 4)), "b")
    assert [each.name for each in TrainingSpeech.of(join([a, b]), None).training.utterances] == ["1:train", "2:new"]


def test_dev_is_transcribed_and_its_speakers_other_speech_is_not_trained_on():
    said = [utterance(speaker, speaker) for speaker in "abcd"]
    bare = [replace(utterance(f"{speaker}?", speaker), detail="untranscribed") for speaker in "abcdefghijklmnop"]
    training, dev, _ = train_and_dev(store_of(*said, *bare), None, has_teacher=True)
    assert [each.detail for each in dev.utterances] == ["none"]
    assert len(training.speakers) == 15
    assert not {*training.speakers} & {*dev.speakers}


def test_a_run_of_several_stores_knows_them_all_and_their_weights(phonepipe, stores, tmp_path):
    other = prepare(stores["text"].corpus, tmp_path / "other", speakers=1).store
    command = ("train", stores["timed"].path, other.path, stores["bare"].path, "-o", tmp_path / "run", *TINY_OPTIONS)
    first = phonepipe(*command, "--weights", "2,1,1")
    assert "Without --teacher, untranscribed speech is not used: 8 utterances" in first.err
    for store in (stores["timed"], other):
        assert not score(tmp_path / "run", store.path).held_out
    assert "already finished" in phonepipe(*command, "--weights", "2,1,1").err
    assert "other --weights" in phonepipe(*command).err
    assert "takes a number for each store" in phonepipe(*command, "--weights", "a").err


def test_untranscribed_speech_is_kept_on_request_and_needs_a_teacher(stores, tiny_model, tmp_path):
    bare = stores["bare"]
    assert Counter((each.detail, each.labels) for each in bare.utterances) == {("untranscribed", None): 8}
    with pytest.raises(CorpusError, match="no labels and no transcript"):
        prepare(bare.corpus, tmp_path / "store")
    with pytest.raises(CorpusError, match="Only training with --teacher"):
        train(bare.path, tmp_path / "run")
    with pytest.raises(CorpusError, match="cannot be scored"):
        score(tiny_model, bare.path)
    with pytest.raises(CorpusError, match="where run needs them"):
        run(bare.corpus, tmp_path / "run", teacher=tiny_model)


def test_the_teachers_head_makes_the_loss_that_of_the_mixed_targets():
    classes, shares = np.array([[0, 2], [1, 0], [2, 1]]), np.array([0.5, 1, 0.25])
    examples = RowExamples(normal(3, 4), np.array([1, 1, 2]))
    examples.soft_targets = SoftTargets(classes, np.array([[255, 85], [255, 0], [255, 255]], np.uint8), shares)
    mixed = np.array([[0.375, 0.5, 0.125], [0, 1, 0], [0, 0.125, 0.875]])
    layer = OutputLayer(tiny_recipe().architecture(4, 3), heads_for(examples, tiny_recipe()))
    logs = log_softmax(normal(3, 3))
    fit, gradient = layer.loss(normal(3, 3), examples.batch(np.arange(3)))
    assert fit.cost == pytest.approx(-(mixed * logs).sum())
    assert_allclose(gradient.reshape(3, 3), np.exp(logs) - mixed, atol=1e-12)


def taught(teacher, speech, folder):
    both = {"train": speech, "dev": speech.only(speech.utterances[:1])}
    return teaching.teach(teacher, both, tiny_recipe(), folder, ALONE.device, SILENT)


def test_the_soft_targets_are_the_teachers_posteriors_whatever_its_front_end(stores, tiny_model, tmp_path):
    bare = stores["bare"]
    other = prepare(bare.corpus, tmp_path / "store", untranscribed=True, bands=23).store
    labelled, soft = taught(tiny_model, other, tmp_path / "outputs")
    posteriors = np.exp(np.vstack([b for u in bare.utterances for b in tiny_model.classifier.log_posteriors(u.frames)]))
    kept = np.take_along_axis(posteriors, soft.classes.astype(int), axis=1)
    assert_allclose(soft.posteriors / 255, kept / posteriors.max(axis=1, keepdims=True), atol=0.01)
    states = np.concatenate([u.labels.states for u in labelled.stores["train"].utterances])
    assert np.mean(states == soft.classes[:, 0]) > 0.8
    assert np.count_nonzero(np.diff(states // 3)) < np.count_nonzero(np.diff(soft.classes[:, 0] // 3))
    assert labelled.stores["train"].utterances[0].frames.shape[1] == 23
    assert (soft.shares == 1).all()


def test_a_teacher_serves_other_symbols_but_not_phones_that_it_lacks(stores, tiny_model, tmp_path):
    in_ipa = Inventory(tuple(ENGLISH_IPA[phone] for phone in ENGLISH.phones[::-1]))
    usual = taught(tiny_model, stores["bare"], tmp_path).soft_targets.classes[:, 0]
    found = taught(tiny_model, replace(stores["bare"], inventory=in_ipa), tmp_path).soft_targets.classes[:, 0]
    assert np.mean(found // 3 == 44 - usual // 3) > 0.99
    with pytest.raises(CorpusError, match=r"lacks 1 of the phones of here \(ʘ\)"):
        teaching.require_teachable(tiny_model, Inventory(("ʘ", "b", "sil")), "here")


def test_a_student_of_untranscribed_speech_learns_and_has_heard_what_its_teacher_has(stores, tiny_run, tmp_path):
    train(stores["bare"].path, tmp_path, teacher=tiny_run, recipe=tiny_recipe(epochs=15, hidden=[64]))
    scores = score(tmp_path, stores["timed"].path)
    assert scores.phone_accuracy > 30
    assert any("of these 24 utterances" in caveat for caveat in scores.caveats)
    with pytest.raises(SettingError, match="holds a run with a teacher"):
        train(stores["timed"].path, tmp_path, recipe=tiny_recipe(epochs=15, hidden=[64]))
    with pytest.raises(SettingError, match="holds the teacher, which would be lost"):
        train(stores["bare"].path, tmp_path, teacher=tmp_path, overwrite=True)


def test_the_teacher_hears_each_utterance_once_through_interruptions(stores, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr("pipeline.training.joining._CHUNK_FRAMES", 1000)
    monkeypatch.setattr(teaching, "_usual_confidence", lambda *_: 0.2)
    monkeypatch.setattr(phone_classifier, "NOISY_ROWS", 3000)
    recipe = tiny_recipe(epochs=2, noise=0.5, babble=0.5, **STACKED)
    options = {"weights": [1, 2, 0.5], "teacher": tiny_model, "recipe": recipe}
    paths, heard, log_posteriors = [each.path for each in stores.values()], Counter(), Classifier.log_posteriors
    train(paths, tmp_path / "whole", **options)

    def counting(classifier, frames):
        if classifier.network is tiny_model.classifier.network:
            heard[frames.tobytes()] += 1
        return log_posteriors(classifier, frames)

    monkeypatch.setattr(Classifier, "log_posteriors", counting)
    for task, stop_at in (("Running the teacher", 20), ("Training", 45)):
        with pytest.raises(KeyboardInterrupt):
            train(paths, tmp_path / "resumed", progress=Listener(task, stop_at), **options)
    train(paths, tmp_path / "resumed", **options)
    assert len(heard) >= 40
    assert set(heard.values()) == {1}
    assert model_bytes(tmp_path / "resumed") == model_bytes(tmp_path / "whole")
    assert not (tmp_path / "resumed" / ".teacher").exists()


def test_run_with_a_teacher_uses_untranscribed_speech_and_scores_the_rest(phonepipe, stores, tiny_run, tmp_path):
    for name in ("timed", "bare"):
        shutil.copytree(stores[name].corpus, tmp_path / "corpus", dirs_exist_ok=True)
    for pattern in TEXT:
        for path in (tmp_path / "corpus").glob(f"*/{pattern}"):
            if path.stem == min(path.parent.glob("*.wav")).stem:
                path.unlink()
    command = ("run", tmp_path / "corpus", "-o", tmp_path / "out", "--teacher", tiny_run, *TINY_OPTIONS)
    done = phonepipe(*command)
    assert done.status == 0, done.err
    assert "11 with no text" in done.err
    assert "Untranscribed speech is not scored: 1 utterance." in done.out + done.err
    assert "already finished" in phonepipe(*command).err


def test_noisy_copies_are_of_one_pool_and_keep_to_their_targets_at_any_tempo(tiny_store, monkeypatch):
    monkeypatch.setattr(phone_classifier, "NOISY_ROWS", 2000)
    monkeypatch.setattr(phone_classifier, "_NOISY_PIECE_ROWS", 150)
    recipe = tiny_recipe(noise=1e-9, tempo=0.3, **STACKED)
    examples = SpeechExamples(tiny_store, Inputs.fit(tiny_store, recipe).trained, recipe)
    shuffler, seen = Shuffler(examples, 240, 0), []
    for step in range(shuffler.epoch_steps):
        runs = shuffler.runs(step)
        windows, rows = examples._gather(runs, examples._noisy, np.full(len(runs), 1.3))
        assert len(examples._noisy.rows) < 2600
        assert_array_equal(rows[:, 0, 0], runs)
        centres, clean = windows[:, :, 15].mean(axis=-1), tiny_store.frames[rows[:, :, 1]].mean(axis=-1)
        assert np.corrcoef(centres.ravel(), clean.ravel())[0, 1] > 0.8
        seen += runs.tolist()
    assert len(set(seen)) == len(seen) > 0.95 * examples.run_count
    assert (examples.targets[seen] != IGNORED).all()
