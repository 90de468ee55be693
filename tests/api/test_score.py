import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from pipeline import prepare, score
from pipeline.base.errors import CorpusError
from pipeline.base.phones import FrameLabels, Inventory
from pipeline.base.provenance import SpeechRecord
from pipeline.model.inference import recognize
from pipeline.scoring.evaluation import evaluate
from pipeline.scoring.held_out import record_in
from pipeline.text.transcripts import Word


@pytest.fixture(scope="module")
def one_speaker(tiny_store, tiny_model):
    return tiny_store.only(u for u in tiny_store.utterances if u.speaker == tiny_model.provenance.train.speakers[0])


@pytest.fixture(scope="module")
def stranger(tiny_model):
    """The same model, as if it had heard other people."""
    heard = SpeechRecord(["someone else"], [], [], 1)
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
    store = prepare(tmp_path / "corpus", tmp_path / "store", speakers="1").store
    scores = score(tiny_model, store.path, report=tmp_path / "report.html")
    assert not scores.held_out
    assert "trained on 1 of these speakers: alias" in caveats(scores)
    assert "trained on 1 of these speakers: alias" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_other_cuts_of_a_training_recording_are_not_held_out(tiny_model, one_speaker):
    cuts = one_speaker.only(replace(each, fingerprint=0, speaker="alias") for each in one_speaker.utterances)
    scores = evaluate(tiny_model, cuts).scores
    assert not scores.held_out
    assert "other cuts of 8 of these recordings" in caveats(scores)


@pytest.mark.parametrize(
    ("corpus", "held_out"),
    [
        ("/a/cv_train", False),
        ("/a/cv_test", False),
        ("/a/cv_train/more", False),
        ("/a/mine", True),
        ("/b/cv_test", True),
    ],
)
def test_a_name_counts_only_within_its_corpus_and_in_any_case(stranger, one_speaker, corpus, held_out):
    heard = record_in("/a/cv_train", SpeechRecord(["Ann"], [], [], 1))
    model = replace(stranger, provenance=replace(stranger.provenance, train=heard))
    store = replace(one_speaker, corpus=corpus, utterances=[replace(one_speaker.utterances[0], speaker="ANN")])
    scores = evaluate(model, store).scores
    assert scores.held_out == held_out
    assert ("If they are the same people" in caveats(scores)) == held_out


def test_a_stranger_called_19_is_held_out_for_the_bundled_model(bundled_model, one_speaker):
    scores = evaluate(bundled_model, one_speaker.only([replace(one_speaker.utterances[0], speaker="19")])).scores
    assert scores.held_out
    assert "speakers named 19" in caveats(scores)


def untimed(store):
    return store.only(replace(each, labels=None, detail="none") for each in store.utterances)


def test_all_models_get_one_reference_from_transcripts(tiny_model, bundled_model, one_speaker):
    first, *others = untimed(one_speaker).utterances
    store = one_speaker.only([replace(first, words=first.words * 20), *others])
    phones = sum(len(word.pronunciations[0]) for each in store.utterances for word in each.words)
    for model, protocol in ((tiny_model, "default"), (bundled_model, "timit")):
        scores = evaluate(model, store, protocol=protocol).scores
        assert (scores.reference_phones, scores.protocol) == (phones, "default")
        assert (scores.phone_accuracy, scores.state_accuracy, scores.cross_entropy) == (None, None, None)
        assert "frame figures are withheld" in caveats(scores)


def test_words_without_a_reading_are_the_unscored_share(tiny_model, one_speaker):
    first = untimed(one_speaker).utterances[0]
    words = (*first.words[:3], Word("zzyzx", ()), Word("[laughter]", ()))
    scores = evaluate(tiny_model, one_speaker.only([replace(first, words=words)])).scores
    assert (scores.unscored_share, scores.unscored_description) == (pytest.approx(40), "2 of 5 transcribed words")


def test_text_json_and_report_do_without_frame_figures(phonepipe, tiny_run, tiny_corpus, tmp_path):
    shutil.copytree(tiny_corpus, tmp_path / "corpus", ignore=shutil.ignore_patterns("*.TextGrid"))
    store = prepare(tmp_path / "corpus", tmp_path / "store").store.path
    text = phonepipe("score", tiny_run, store, "--report", tmp_path / "report.html").out
    for shown in (text, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "0.0% of the speech (0 of " in shown
        assert "are withheld" in shown
    compared = json.loads(phonepipe("score", tiny_run, store, "--against", "english", "--json").out)
    assert list(compared["differences"]) == ["phone_error_rate"]
    assert compared["reference_phones"] == compared["against"]["reference_phones"]


def test_a_phone_that_one_of_two_models_lacks_is_scored_for_neither(tiny_model, one_speaker):
    rival = replace(tiny_model, inventory=Inventory(tuple("S" if p == "s" else p for p in tiny_model.inventory.phones)))
    one, two = (evaluate(a, one_speaker, rivals=[b]).scores for a, b in ((tiny_model, rival), (rival, tiny_model)))
    assert (one.reference_phones, one.phone_error_rate) == (two.reference_phones, two.phone_error_rate)
    assert one.reference_phones < evaluate(tiny_model, one_speaker).scores.reference_phones
    assert one.unscored_share == two.unscored_share > 0


def test_model_labelled_times_are_no_reference(tiny_model, one_speaker):
    guessed = one_speaker.only(replace(each, model_labelled=True) for each in one_speaker.utterances)
    scores, on_words = (evaluate(tiny_model, store).scores for store in (guessed, untimed(one_speaker)))
    assert (scores.frames, scores.phone_error_rate) == (0, on_words.phone_error_rate)
    with pytest.raises(CorpusError, match="own unedited output"):
        evaluate(tiny_model, guessed.only(replace(each, words=None) for each in guessed.utterances))


def test_a_copy_of_the_models_own_output_is_noticed(stranger, one_speaker):
    def copied(utterance):
        spans = recognize(stranger.classifier, stranger.recognizer, utterance.frames).phones
        return replace(utterance, labels=FrameLabels(spans.even_states(len(utterance.frames)), spans))

    copies = list(map(copied, one_speaker.utterances))
    with pytest.raises(CorpusError, match="own output"):
        evaluate(stranger, one_speaker.only(copies))
    scores = evaluate(stranger, one_speaker.only([*copies[:4], *one_speaker.utterances[4:]])).scores
    assert not scores.held_out
    assert "labels of 4 utterances are this model's own output" in caveats(scores)


def test_a_model_no_better_than_the_priors_is_said_to_be_so(tiny_model, one_speaker):
    network = tiny_model.classifier.network
    blank = type(network)(network.architecture, [np.zeros_like(layer) for layer in network.parameters])
    model = replace(tiny_model, classifier=replace(tiny_model.classifier, network=blank))
    assert "no better than" in caveats(evaluate(model, one_speaker).scores)
    assert "no better than" not in caveats(evaluate(tiny_model, one_speaker).scores)


def test_narrow_band_audio_is_said_for_a_wide_band_model(tiny_model, bundled_model, tiny_corpus, one_speaker, tmp_path):
    name = one_speaker.utterances[0].name
    samples, rate = soundfile.read(tiny_corpus / f"{name}.wav")
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus/x.wav", resample_poly(samples, 8000, rate), 8000)
    shutil.copy(tiny_corpus / f"{name}.TextGrid", tmp_path / "corpus/x.TextGrid")
    store = prepare(tmp_path / "corpus", tmp_path / "store").store
    assert "narrow-band" in caveats(evaluate(tiny_model, store).scores)
    assert "narrow-band" not in caveats(evaluate(bundled_model, store).scores)
    assert "narrow-band" not in caveats(evaluate(tiny_model, one_speaker).scores)


def test_a_store_with_other_bands_is_refused(tiny_model, tiny_store):
    with pytest.raises(CorpusError, match="--bands 40"):
        evaluate(
            tiny_model,
            replace(tiny_store, frames=tiny_store.frames[:, :23], config=tiny_store.config.changed(bands=23)),
        )


def test_the_bundled_model_scores_timit_with_closures_merged(bundled_model, real_data, tmp_path):
    scores = score(bundled_model, prepare(real_data / "timit-sample/DR7", tmp_path / "store").store.path)
    assert scores.held_out
    assert scores.phone_error_rate < 50
    assert "Closures are merged" in caveats(scores)
