import shutil
from dataclasses import replace

import pytest

from pipeline.corpus.options import CorpusOptions
from pipeline.errors import CorpusError
from pipeline.provenance import Heard
from pipeline.scoring.evaluation import evaluate
from pipeline.workflows.prepare import prepare
from pipeline.workflows.score import score


@pytest.fixture(scope="module")
def one_speaker(tiny_store, tiny_model):
    return tiny_store.only(u for u in tiny_store.utterances if u.speaker == tiny_model.provenance.train.speakers[0])


@pytest.fixture(scope="module")
def stranger(tiny_model):
    """The same model, as if it had heard other people."""
    heard = Heard(["someone else"], [], [], 1)
    return replace(tiny_model, provenance=replace(tiny_model.provenance, train=heard, dev=heard))


def caveats(scores):
    return "\n".join(scores.caveats)


def test_a_tiny_model_learns_its_training_speech_and_says_that_it_heard_it(tiny_model, tiny_store):
    scores = score(tiny_model, tiny_store.path)
    assert scores.phone_error_rate < 40
    assert scores.phone_accuracy > scores.state_accuracy > 40
    assert [row.speaker for row in scores.speakers] == tiny_store.speakers
    assert not scores.held_out
    assert "was trained on" in caveats(scores)
    assert "was tuned on" in caveats(scores)


def test_only_named_speakers_that_the_model_never_heard_are_held_out(stranger, one_speaker):
    assert evaluate(stranger, one_speaker).scores.held_out
    unnamed = evaluate(stranger, one_speaker.only(replace(u, speaker=None) for u in one_speaker.utterances)).scores
    assert not unnamed.held_out
    assert "--speakers" in caveats(unnamed)


def test_new_recordings_of_a_training_speaker_are_not_held_out(tiny_model, one_speaker):
    new = one_speaker.only(replace(each, fingerprint=0, file_fingerprint=0) for each in one_speaker.utterances)
    assert not evaluate(tiny_model, new).scores.held_out


def test_training_recordings_are_known_under_other_names(tiny_model, tiny_corpus, one_speaker, tmp_path):
    (tmp_path / "corpus/alias").mkdir(parents=True)
    for suffix in (".wav", ".TextGrid"):
        shutil.copy(tiny_corpus / f"{one_speaker.utterances[0].name}{suffix}", tmp_path / f"corpus/alias/x{suffix}")
    store = prepare(tmp_path / "corpus", tmp_path / "store", CorpusOptions(speakers="1")).store
    scores = score(tiny_model, store.path, report=tmp_path / "report.html")
    assert not scores.held_out
    assert "trained on 1 of these speakers: alias" in caveats(scores)
    assert "trained on 1 of these speakers: alias" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_other_cuts_of_a_training_recording_are_not_held_out(tiny_model, one_speaker):
    cuts = one_speaker.only(replace(each, fingerprint=0, speaker="alias") for each in one_speaker.utterances)
    scores = evaluate(tiny_model, cuts).scores
    assert not scores.held_out
    assert "other cuts of 8 of these recordings" in caveats(scores)


def test_transcripts_of_other_recordings_are_said_beside_the_score(tiny_model, one_speaker):
    short, *_, long = sorted(one_speaker.utterances, key=lambda each: len(each.frames))
    swapped = replace(long, labels=None, detail="none", words=short.words)
    assert "seems not to fit" in caveats(evaluate(tiny_model, one_speaker.only([swapped])).scores)


def test_transcripts_without_times_are_scored_on_the_models_own_alignment(tiny_model, one_speaker):
    first, *others = (replace(each, labels=None, detail="none") for each in one_speaker.utterances)
    too_long = replace(first, words=first.words * 20)
    scores = evaluate(tiny_model, one_speaker.only([too_long, *others])).scores
    assert scores.phone_error_rate < 50
    assert "own alignment" in caveats(scores)
    assert "1 utterance not scored" in caveats(scores)
    with pytest.raises(CorpusError, match="more phones than fit"):
        evaluate(tiny_model, one_speaker.only([too_long]))


def test_a_store_with_other_bands_is_refused(tiny_model, tiny_store):
    with pytest.raises(CorpusError, match="--bands 40"):
        evaluate(tiny_model, replace(tiny_store, frames=tiny_store.frames[:, :23]))


def test_the_bundled_model_scores_timit_with_closures_merged(bundled_model, real_data, tmp_path):
    scores = score(bundled_model, prepare(real_data / "timit-sample/DR7", tmp_path / "store").store.path)
    assert scores.held_out
    assert scores.phone_error_rate < 50
    assert "Closures are merged" in caveats(scores)
