import os
import shutil

import pytest
from numpy.testing import assert_allclose

from pipeline import audio
from pipeline.corpus.store import INDEX, STORE_FILES, STORE_VERSION, open_store
from pipeline.errors import CorpusError, SettingError
from pipeline.features.logmel import log_mel, mel_filters
from pipeline.phones import ENGLISH, IGNORED
from pipeline.workflows.prepare import prepare
from tests.builders import cut_short, edit_json, files_in, rows_of
from tests.corpus.builders import CAT, htk, labelled, wav, write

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
    assert_allclose(last.frames, log_mel([audio.read(tiny_corpus / f"{last.name}.wav")], mel_filters()), atol=1e-4)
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
@pytest.mark.parametrize("name", STORE_FILES)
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
