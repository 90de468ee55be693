import subprocess
import sys

import numpy as np
import pytest
import soxr

import pipeline
from pipeline.base.errors import AudioError, CorpusError, SettingError
from pipeline.formats import lexicon

QUICK = {"hidden": [16], "epochs": 0.5, "realignments": 0, "ngram": 2, "batch_size": 256}


def test_importing_is_lazy_and_using_a_model_stays_light(sentence):
    script = f"""
import sys, pipeline.cli
assert "numpy" not in sys.modules
model = pipeline.load()
model.transcribe({str(sentence)!r}), model.posteriors({str(sentence)!r})
assert not {{"librosa", "sklearn", "matplotlib"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_exported_name_exists():
    assert all(getattr(pipeline, name).__name__ == name for name in pipeline.__all__)
    assert not hasattr(pipeline, "lode")


def test_files_and_arrays_give_the_same_phones(model, sentence, samples):
    expected = model.transcribe(sentence)
    assert len(expected) > 10
    assert (expected[0].start_s, expected[-1].end_s) == (0, len(samples) / 16000)
    assert model.transcribe(str(sentence)) == expected
    integers = np.round(samples * 32768)
    for array in (samples, integers.astype(np.int16), integers.astype(int).tolist(), np.c_[samples, samples]):
        assert [phone[:3] for phone in model.transcribe(array, 16000)] == [phone[:3] for phone in expected]


def test_rate_and_channel_are_heeded(model, samples):
    resampled = soxr.resample(samples, 16000, 48000)
    posteriors = model.posteriors(np.c_[0 * resampled, resampled], 48000, channel=2)
    assert np.mean(posteriors.argmax(axis=1) == model.posteriors(samples, 16000).argmax(axis=1)) > 0.7


@pytest.mark.parametrize(
    ("array", "rate", "error", "cause"),
    [
        (np.full(800, np.nan), 16000, AudioError, "NaN"),
        (np.zeros((2, 800)), 16000, AudioError, "transpose"),
        (np.zeros((2, 2, 2)), 16000, AudioError, "shape"),
        (np.zeros(800, complex), 16000, AudioError, "complex"),
        (np.zeros(0), 16000, AudioError, "no samples"),
        (np.zeros(800), 16, AudioError, "16 Hz"),
        (np.zeros(800), None, SettingError, "sample_rate"),
    ],
)
def test_bad_arrays_are_refused(model, array, rate, error, cause):
    with pytest.raises(error, match=cause):
        model.transcribe(array, rate)


def test_align_keeps_the_spelling_and_reads_the_lexicon_once(model, sentence, samples, monkeypatch):
    text = sentence.with_suffix(".txt").read_text(encoding="utf-8")
    aligned = model.align(sentence, text)
    assert [word.label for word in aligned.words] == text.split()
    monkeypatch.delattr(lexicon, "read")
    assert model.align(samples, text, 16000) == aligned
    assert model.align(sentence, f"{text} Zxqy").missing_words == ["zxqy"]
    with pytest.raises(CorpusError, match="more phones"):
        model.align(samples[:800], text, 16000)
    with pytest.raises(CorpusError, match="no words"):
        model.align(sentence, " ")


def test_align_takes_a_lexicon_or_phones(model, sentence, tmp_path):
    lexicon = tmp_path / "lexicon.txt"
    lexicon.write_text("blick B L IH1 K\n")
    for aligned in (
        model.align(sentence, "Blick", lexicon=str(lexicon), ipa=True),
        model.align(sentence, "b l ih k", transcripts="phones", ipa=True),
    ):
        assert [phone.label for phone in aligned.phones if phone.label not in ("sil", "spn")] == ["b", "l", "ɪ", "k"]


def test_training_takes_strings_and_settings(tiny_corpus, tmp_path):
    outcome = pipeline.run(str(tiny_corpus), str(tmp_path / "run"), speakers=1, **QUICK)
    trained = pipeline.load(outcome.model)
    assert trained.classifier.network.architecture.hidden == (16,)
    store = str(tmp_path / "run/store")
    assert trained.score(store).phone_error_rate == outcome.scores.phone_error_rate
    adapted = pipeline.train(store, str(tmp_path / "adapted"), start_from=trained, epochs=0.5, realignments=0)
    assert adapted.classifier.network.architecture.hidden == (16,)
    with pytest.raises(SettingError, match="Did you mean epochs"):
        pipeline.train(store, tmp_path / "typo", epoch=1)


def test_transcribe_without_a_folder_returns_the_methods_phones(model, sentence):
    done = pipeline.transcribe(sentence, model=model)
    (tier,) = done.results[sentence.stem].tiers
    assert tier.segments == model.transcribe(sentence)
    assert done.text.startswith(sentence.stem)


def test_a_misspelt_corpus_option_is_refused(tiny_corpus, tmp_path):
    with pytest.raises(TypeError, match="lexikon"):
        pipeline.prepare(tiny_corpus, tmp_path, lexikon="words.dict")
