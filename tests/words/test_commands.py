import json
import shutil

import numpy as np
import pytest
import soundfile

import pipeline
from pipeline.api import words as words_demo
from pipeline.formats.tensors import MODEL_FILE
from pipeline.optim import RULES
from tests.builders import cut_short
from tests.corpus.builders import write


@pytest.fixture(scope="module")
def model_folder(tiny_digits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("word-model")
    pipeline.train_words(tiny_digits, folder)
    return folder


def test_evaluate_leaves_out_each_speaker_and_reports(phonepipe, tiny_digits, tmp_path):
    scores = json.loads(phonepipe("words", "evaluate", tiny_digits, "--json", "--report", tmp_path / "r.html").out)
    assert (scores["protocol"], scores["held_out"], scores["clips"]) == ("leave-one-speaker-out", True, 120)
    assert scores["interval"]["low"] <= scores["error_rate"] < 40
    assert len(scores["speakers"]) == 4
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(heading in page for heading in ("Error against epoch", "Speakers", "Confusions"))


@pytest.mark.parametrize("optimizer", RULES)
def test_every_rule_learns_words(tiny_digits, optimizer):
    length = {"epochs": 1} if RULES[optimizer].recipe_settings.get("batch_size") == 1 else {}
    scores = pipeline.evaluate_words(tiny_digits, speaker_dependent=True, optimizer=optimizer, **length)
    assert scores.error_rate < 60
    assert not scores.held_out


@pytest.mark.parametrize("optimizer", [name for name, rule in RULES.items() if rule.recipe_settings])
def test_every_1991_rule_trains_on_phones(tiny_corpus, tiny_store, tmp_path, optimizer):
    epochs = 0.2 if RULES[optimizer].recipe_settings["batch_size"] else 4
    model = pipeline.train(tiny_store.path, tmp_path, optimizer=optimizer, hidden=[16], epochs=epochs, realignments=0)
    assert model.posteriors(next(tiny_corpus.glob("*/*.wav"))).sum(axis=1) == pytest.approx(1, abs=1e-3)


def test_dtw_is_a_yardstick(tiny_digits):
    assert pipeline.evaluate_words(tiny_digits, dtw=True, speaker_dependent=True).error_rate < 40


def test_recognize_names_the_good_files_in_order_and_reports_the_bad(phonepipe, tiny_digits, model_folder, tmp_path):
    nine, two = (next(tiny_digits.glob(f"{digit}_*")) for digit in (9, 2))
    soundfile.write(tmp_path / "zeros.wav", [0.0] * 16000, 16000)
    bad = [tmp_path / "zeros.wav", write(tmp_path / "text.wav", "text")]
    status, out, err = phonepipe("words", "recognize", nine, *bad, two, nine, "--model", model_folder, "--json")
    assert [(row["file"], row["word"]) for row in json.loads(out)] == [
        (str(nine), "9"),
        (str(two), "2"),
        (str(nine), "9"),
    ]
    assert all(0.5 < row["confidence"] <= 1 for row in json.loads(out))
    assert status == 1
    assert "zeros.wav: it is silent" in err
    assert "text.wav" in err


@pytest.mark.parametrize("front_end", ["lpc", "posteriors"])
def test_a_saved_model_recognizes_quiet_padded_arrays_as_it_does_files(tiny_digits, tmp_path, front_end):
    trained = pipeline.train_words(tiny_digits, tmp_path, front_end=front_end, copies=1)
    loaded = pipeline.load_words(tmp_path / MODEL_FILE)
    for path in sorted(tiny_digits.glob("*_0.wav"))[::4]:
        samples, rate = soundfile.read(path)
        assert loaded.recognize(path) == pytest.approx(trained.recognize(path))
        assert loaded.recognize(np.pad(samples / 100, 3 * rate), rate).word == path.name[0]


def test_a_model_says_that_it_has_heard_the_clips_even_under_other_names(
    phonepipe, tiny_digits, model_folder, tmp_path
):
    shutil.copy(next(tiny_digits.glob("3_*")), tmp_path / "3_alias_0.wav")
    shutil.copy(next(tiny_digits.glob("4_*")), tmp_path / "quatre_alias_0.wav")
    shown = phonepipe("words", "evaluate", tmp_path, "--model", model_folder).out
    assert all(text in shown for text in ("NOT held out", "speakers: alias", "lacks their words: quatre"))


def test_a_copied_clip_cannot_be_on_both_sides_of_a_fold(phonepipe, tiny_digits, tmp_path):
    corpus = shutil.copytree(tiny_digits, tmp_path / "corpus")
    shutil.copy(next(corpus.glob("3_*")), corpus / "3_twin_0.wav")
    assert "the same audio as" in phonepipe("words", "train", corpus, "-o", tmp_path / "out").err
    assert "3_twin_0" in (tmp_path / "out/left-out.csv").read_text()


def test_the_demo_compares_the_methods_and_says_that_it_is_synthetic(phonepipe, tmp_path, monkeypatch):
    monkeypatch.setattr(words_demo, "SPEAKERS", 3)
    monkeypatch.setattr(words_demo, "TAKES", 1)
    monkeypatch.setattr(words_demo, "MODEL_VOICES", 2)
    shown = phonepipe("words", "demo", "-o", tmp_path).out
    assert all(text in shown for text in ("synthetic", "quickprop", "normalized backpropagation"))
    assert pipeline.load_words(tmp_path).vocabulary == list("0123456789")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("words evaluate nowhere", "no such file"),
        ("words evaluate DIGITS --set frame=3", "Did you mean frames"),
        ("words evaluate DIGITS --set order=99", "order cannot be 99"),
        ("words evaluate DIGITS --model MODEL --epochs 3", "do not apply"),
        ("words evaluate DIGITS --device torch-cpu", "--device is for --front-end posteriors"),
        ("words train DIGITS -o MODEL", "--overwrite"),
        ("words recognize DIGITS --model PHONES", "holds a phone model"),
        ("words recognize DIGITS --model CUT", "cut short"),
        ("transcribe DIGITS --model MODEL", "holds a word model"),
    ],
)
def test_a_usual_mistake_gets_a_message(phonepipe, tiny_digits, model_folder, tiny_run, tmp_path, line, message):
    cut_short(shutil.copy(model_folder / MODEL_FILE, tmp_path / "cut"))
    samples = {"DIGITS": tiny_digits, "MODEL": model_folder, "PHONES": tiny_run, "CUT": tmp_path / "cut"}
    status, out, err = phonepipe(*(samples.get(word, word) for word in line.split()))
    assert (status, out) == (1, "")
    assert message in err


def test_real_digits_of_unheard_speakers_are_recognized(real_data):
    assert pipeline.evaluate_words(real_data / "digits/arabic").error_rate < 12


def test_python_takes_a_models_path_and_refuses_what_is_no_word_model(tiny_digits, model_folder):
    assert pipeline.evaluate_words(tiny_digits, model=model_folder).protocol == "saved model"
    with pytest.raises(pipeline.PhonepipeError, match="PhoneModel"):
        pipeline.evaluate_words(tiny_digits, model=pipeline.load())
    with pytest.raises(pipeline.PhonepipeError, match="finished model"):
        pipeline.evaluate_words(tiny_digits, model=model_folder, epochs=3)
