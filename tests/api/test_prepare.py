import os
import shutil

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from pipeline import align, audio, prepare, train
from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.phones import ENGLISH, IGNORED
from pipeline.features.config import DEFAULT_FRONT_END
from pipeline.features.logmel import log_mel
from pipeline.store.store import FEATURES, INDEX, STORE_FILES, STORE_VERSION, open_store
from tests.builders import copy_corpus, cut_short, edit_json, files_in, rows_of, tiny_recipe
from tests.corpus.builders import CAT, LEXICON, ctm, evenly, htk, labelled, mlf, textgrid, transcribed, wav, write

K, AE = ENGLISH.index["k"], ENGLISH.index["ae"]


@pytest.fixture
def corpus(tmp_path):
    for speaker in ("ana", "bo"):
        labelled(tmp_path / "corpus" / speaker)
    return tmp_path / "corpus"


@pytest.fixture
def store(corpus, tmp_path):
    return prepare(corpus, tmp_path / "store").store.path


def first_labels(corpus, store, intervals):
    write(corpus / "ana/x.lab", htk(intervals))
    return prepare(corpus, store).store.utterances[0].labels


def test_a_store_holds_each_recordings_frames_and_words(tiny_corpus, tiny_store):
    last = tiny_store.utterances[-1]
    assert (len(tiny_store.utterances), len(tiny_store.speakers)) == (48, 6)
    assert_allclose(last.frames, log_mel([audio.read(tiny_corpus / f"{last.name}.wav")], DEFAULT_FRONT_END), atol=1e-4)
    assert len(last.words) == len((tiny_corpus / f"{last.name}.txt").read_text().split())


def test_a_frame_takes_the_label_at_its_centre(corpus, store):
    labels = first_labels(corpus, store, [(0, 0.034, "K"), (0.034, 0.066, "AE1"), (0.066, 1, "spn")])
    assert rows_of(labels.phones) == [(0, 3, K), (3, 7, AE), (7, 100, IGNORED)]


def test_state_labels_are_used_as_given(corpus, store):
    times = [0, 0.01, 0.02, 0.06, 0.08, 0.09, 1]
    labels = first_labels(corpus, store, zip(times, times[1:], ["K_s2", "K_s3", "K_s4"] * 2, strict=False))
    assert (labels.states[:10] - 3 * K).tolist() == [0, 1, 2, 2, 2, 2, 0, 0, 1, 2]
    assert rows_of(labels.phones) == [(0, 6, K), (6, 100, K)]


def test_a_store_that_is_up_to_date_is_not_written_again(corpus, store):
    os.utime(store / INDEX, (0, 0))
    os.utime(corpus / "ana/x.wav", (0, 0))
    prepare(corpus, store)
    assert (store / INDEX).stat().st_mtime == 0


def test_audio_replaced_under_the_same_name_makes_a_store_stale(corpus, store):
    wav(corpus / "ana/x.wav", 1.2)
    with pytest.raises(CorpusError, match=r"stale.*x\.wav"):
        open_store(store)
    assert prepare(corpus, store).store.frame_count == 220


def test_a_changed_front_end_setting_renews_a_store(corpus, store):
    assert prepare(corpus, store, bands=23).store.bands == 23


def test_a_store_travels_without_its_corpus(corpus, store):
    shutil.rmtree(corpus)
    assert open_store(store.rename(store.with_name("moved"))).speakers == ["ana", "bo"]


@pytest.mark.parametrize("damage", [cut_short, os.remove])
@pytest.mark.parametrize("name", sorted(set(STORE_FILES) - {FEATURES}))
def test_a_damaged_store_is_refused_and_prepare_mends_it(corpus, store, name, damage):
    intact = files_in(store)
    damage(store / name)
    with pytest.raises(CorpusError, match="phonepipe prepare"):
        open_store(store)
    prepare(corpus, store)
    assert files_in(store) == intact


@pytest.mark.parametrize(("change", "advice"), [(1, "Upgrade phonepipe"), (-STORE_VERSION, "phonepipe prepare")])
def test_a_store_of_another_format_is_refused(store, change, advice):
    edit_json(store / INDEX, version=STORE_VERSION + change)
    with pytest.raises(CorpusError, match=advice):
        open_store(store)


def test_what_cannot_be_used_is_listed_and_fails_only_strict_runs(corpus, store):
    write(corpus / "bo/broken.wav", "not audio")
    write(corpus / "bo/broken.lab", htk(CAT))
    with pytest.raises(CorpusError, match="broken"):
        prepare(corpus, store, strict=True)
    summary = "\n".join(prepare(corpus, store).summary())
    assert "2 utterances, 2 speakers" in summary
    assert "Left out: 1 item" in summary
    assert "broken.wav" in (store / "left-out.csv").read_text()


def test_the_store_of_another_corpus_is_replaced_only_on_request(corpus, store):
    with pytest.raises(SettingError, match="--overwrite"):
        prepare(corpus / "ana", store)
    assert len(prepare(corpus / "ana", store, overwrite=True).store.utterances) == 1


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_store_of_a_newer_format_is_never_replaced(corpus, store, overwrite):
    write(store / INDEX, f'{{"version": {STORE_VERSION + 1}}}')
    before = files_in(store)
    with pytest.raises(CorpusError, match="Upgrade phonepipe"):
        prepare(corpus, store, overwrite=overwrite)
    assert files_in(store) == before


def test_a_store_stays_when_its_replacement_is_refused(corpus, store):
    before = files_in(store)
    soundfile.write(corpus / "bo/x.wav", np.zeros(16000), 16000)
    with pytest.raises(CorpusError, match="no sound"):
        prepare(corpus, store, strict=True)
    assert files_in(store) == before


@pytest.mark.parametrize("name", ["corpus/m.csv", "corpus/a.lab", "corpus/b.txt", "my.dict", "map", "who", "b.ctm"])
def test_any_edited_input_makes_a_store_stale(tmp_path, name):
    labelled(tmp_path / "corpus", "a")
    transcribed(tmp_path / "corpus", "b")
    write(tmp_path / "corpus/m.csv", "file,text\na.wav,cat\nb.wav,\n")
    options = {
        "labels": (write(tmp_path / "b.ctm", ctm({"b": CAT})),),
        "lexicon": write(tmp_path / "my.dict", LEXICON),
        "symbol_map": write(tmp_path / "map", "breath sil\n"),
        "speakers": str(write(tmp_path / "who", "a ann\nb bob\n")),
    }
    prepare(tmp_path / "corpus", tmp_path / "earlier", **options)  # The lexicon is now cached.
    store = prepare(tmp_path / "corpus", tmp_path / "store", **options).store
    write(tmp_path / name, (tmp_path / name).read_text() + "\n")
    with pytest.raises(CorpusError, match=f"stale.*{name}"):
        open_store(store.path)

    os.utime(store.path / "frames.f32", (0, 0))
    prepare(tmp_path / "corpus", store.path, **options)
    assert (open_store(store.path).digest, (store.path / "frames.f32").stat().st_mtime) == (store.digest, 0)


@pytest.mark.parametrize("folder", ["ana", "textgrids/ana"])
def test_a_label_file_that_is_added_makes_a_store_stale(corpus, store, folder):
    write(corpus / "notes.txt", "Recorded in May.")
    open_store(store)
    textgrid(corpus / folder / "x.TextGrid", ("phones", CAT))
    with pytest.raises(CorpusError, match=r"x\.TextGrid has been added"):
        open_store(store)


@pytest.mark.parametrize(("level", "rate"), [(0, 16000), (0.25, 16000), (0, 44100), (-0.25, 44100), (0.25, 8000)])
def test_audio_without_sound_is_left_out_each_time(corpus, store, level, rate):
    soundfile.write(corpus / "bo/x.wav", np.full(rate, level, float), rate)
    prepare(corpus, store)
    os.utime(store / INDEX, (0, 0))
    again = prepare(corpus, store)
    assert (again.store.speakers, (store / INDEX).stat().st_mtime) == (["ana"], 0)
    assert "holds no sound" in (store / "left-out.csv").read_text()
    assert "Audio and label files: 2 used, 2 left out." in again.summary()


def speak(path, until_s):
    """Three seconds of faint noise, with loud syllables until that time."""
    time_s = np.arange(48000) / 16000
    is_loud = (time_s > 0.2) & (time_s < until_s) & (time_s % 0.25 < 0.2)
    soundfile.write(path, np.random.default_rng(0).normal(0, np.where(is_loud, 0.1, 0.001)), 16000)


@pytest.mark.parametrize("kind", ["lab", "ctm", "mlf"])
@pytest.mark.parametrize("end_s", [1.0, 2.4])
def test_labels_that_end_before_the_speech_are_left_out(corpus, tmp_path, kind, end_s):
    rows = evenly("K AE1 T S " * 5, end_s / 20)
    for speaker, until_s in (("ana", 2.9), ("bo", end_s)):
        speak(corpus / speaker / "x.wav", until_s)
        write(corpus / speaker / "x.lab", htk(rows))
    options = {}
    if kind != "lab":
        text = {"ctm": ctm, "mlf": mlf}[kind]({"ana/x": rows, "bo/x": rows})
        options = {"labels": (write(tmp_path / f"all.{kind}", text),)}
    prepared = prepare(corpus, tmp_path / "store", **options)
    [(item, reason)] = prepared.findings.left_out
    assert (item, prepared.store.speakers) == ("ana/x", ["bo"])
    assert f"end at {end_s:g} s" in reason
    assert "ends at 3 s" in reason


def test_a_closing_pause_does_not_hide_that_labels_are_too_short(corpus, store):
    speak(corpus / "ana/x.wav", 2.4)
    write(corpus / "ana/x.lab", htk([*evenly("K AE1 T S " * 5, 0.096), (1.92, 2.4, "sil")]))
    assert prepare(corpus, store).store.speakers == ["bo"]


@pytest.mark.parametrize(("until_s", "speakers"), [(2.9, ["bo"]), (1.5, ["ana", "bo"])])
def test_speech_under_the_empty_end_of_a_textgrid_is_not_silence(corpus, store, until_s, speakers):
    speak(corpus / "ana/x.wav", until_s)
    textgrid(corpus / "ana/x.TextGrid", ("phones", [*evenly("K AE1 T S " * 5, 0.075), (1.5, 3, "")]), seconds=3)
    prepared = prepare(corpus, store)
    assert prepared.store.speakers == speakers
    assert all("end at 1.5 s" in reason and "ends at 3 s" in reason for _, reason in prepared.findings.left_out)


def test_background_sound_under_the_empty_end_of_a_textgrid_is_silence(corpus, store):
    speak(corpus / "ana/x.wav", 2.9)
    samples, rate = soundfile.read(corpus / "ana/x.wav")
    samples[24000:] *= 10 ** (-16 / 20)
    soundfile.write(corpus / "ana/x.wav", samples, rate)
    textgrid(corpus / "ana/x.TextGrid", ("phones", [*evenly("K AE1 T S " * 5, 0.075), (1.5, 3, "")]), seconds=3)
    assert prepare(corpus, store).store.speakers == ["ana", "bo"]


def test_a_textgrid_that_ends_before_the_speech_is_named_and_used_as_far_as_it_goes(corpus, store):
    speak(corpus / "ana/x.wav", 2.9)
    textgrid(corpus / "ana/x.TextGrid", ("phones", CAT))
    for _ in range(2):
        prepared = prepare(corpus, store)
        assert [item for item, _ in prepared.findings.left_out] == ["ana/x"]
        assert set(prepared.store.utterances[0].labels.states[100:]) == {IGNORED}


def test_align_correct_and_adapt(bundled_model, tiny_corpus, tmp_path):
    corpus, store = tmp_path / "corpus", tmp_path / "store"
    for speaker in sorted(path for path in tiny_corpus.iterdir() if path.is_dir())[:3]:
        copy_corpus(speaker, corpus / speaker.name, without=["*.TextGrid"])
    text = min(corpus.rglob("*.txt"))
    words = text.read_text().split()
    write(text, " ".join([words[0], "[laughter]", *words[2:]]))
    prepare(corpus, store)
    align(corpus, corpus / "aligned", model=bundled_model)
    open_store(store)
    assert {utterance.detail for utterance in prepare(corpus, store).store.utterances} == {"none"}

    grid = corpus / "aligned" / text.relative_to(corpus).with_suffix(".TextGrid")
    write(grid, grid.read_text().replace('"sil"', '"sp"', 1))
    with pytest.raises(CorpusError, match="corrected"):
        open_store(store)
    [corrected] = prepare(corpus, store).store.labelled().utterances
    assert not corrected.model_labelled
    assert IGNORED in corrected.labels.phones.phone

    for transcript in list(corpus.rglob("*.txt")):
        transcript.unlink()
    utterances = prepare(corpus, store).store.utterances
    assert [utterance.name for utterance in utterances if not utterance.model_labelled] == [corrected.name]
    assert all(utterance.words and utterance.labels for utterance in utterances)
    recipe = tiny_recipe(hidden=list(bundled_model.provenance.recipe["hidden"]))
    adapted = train(store, tmp_path / "run", recipe=recipe, start_from=bundled_model)
    assert set(adapted.provenance.train.fingerprints) & {utterance.fingerprint for utterance in utterances}
