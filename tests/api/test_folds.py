import json

import pytest

from pipeline import load, run, score
from pipeline.base.errors import CorpusError, SettingError
from pipeline.datasets import synthetic
from pipeline.training.cross_validation import scored_in_turn
from tests.builders import TINY, TINY_OPTIONS

pytestmark = pytest.mark.usefixtures("_unrendered_plots")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    synthetic.generate(folder, speakers=4, sentences_per_speaker=3)
    return folder


def test_each_speaker_is_scored_once_by_a_model_that_never_heard_them_and_folds_resume(phonepipe, corpus, tmp_path):
    done = run(corpus, tmp_path, folds=2, **TINY)
    store, folds = tmp_path / "store", [tmp_path / "folds" / f"{number}-of-2" for number in (1, 2)]
    assert done.scores.held_out
    assert len(done.scores.utterances) == 12
    for number, fold in enumerate(folds):
        own, heard = done.scores.speakers[number::2], load(fold).provenance
        assert own == score(fold, store).speakers[number::2]
        assert {row.speaker for row in own}.isdisjoint((heard.train + heard.dev).speakers)
    assert json.loads((tmp_path / "scores.json").read_bytes()) == done.scores.to_json()
    assert "Cross-validated in 2 folds" in done.report.read_text(encoding="utf-8")

    kept, lost = (fold / "model.safetensors" for fold in folds)
    written = kept.stat().st_mtime_ns
    lost.unlink()
    again = phonepipe("run", corpus, "-o", tmp_path, "--folds", 2, "--json", *TINY_OPTIONS)
    assert json.loads(again.out) == done.scores.to_json()
    assert kept.stat().st_mtime_ns == written

    with pytest.raises(SettingError, match="other settings"):
        run(corpus, tmp_path, folds=2, **TINY | {"hidden": [8]})
    run(corpus, tmp_path, folds=2, overwrite=True, **TINY | {"hidden": [8]})
    assert [load(each).provenance.recipe["hidden"] for each in (tmp_path, *folds)] == [[8]] * 3


def test_a_teacher_that_heard_the_speakers_spoils_every_fold(tiny_corpus, tiny_model, tmp_path):
    scores = run(tiny_corpus, tmp_path, folds=2, teacher=tiny_model, **TINY).scores
    assert scores.held_out is False
    assert len(scores.speakers) == 6


def test_a_fold_that_cannot_train_is_named(corpus, tmp_path, monkeypatch):
    def fail(*_):
        raise CorpusError("Too little speech.")

    monkeypatch.setattr("pipeline.scoring.folds.parallel_map", lambda work, folds, **_: map(work, folds))
    monkeypatch.setattr("pipeline.training.cross_validation.train_together", fail)
    with pytest.raises(CorpusError, match=r"Fold 1-of-2, which trains without .*: Too little speech"):
        run(corpus, tmp_path, folds=2, **TINY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 5}, "5 folds need as many speakers, and the corpus has 4"),
        ({"folds": 0}, "a number from 2 up"),
        ({"folds": "each"}, "a number from 2 up"),
        ({"folds": 2, "test": "other"}, "does not go with --test"),
        ({"by": "height"}, "no utterance has that column"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(corpus, tmp_path, options, message):
    with pytest.raises(SettingError, match=message):
        run(corpus, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_folds_need_every_speaker_named():
    with pytest.raises(CorpusError, match="--speakers"):
        scored_in_turn(["ann", "bob", None], "speakers")
