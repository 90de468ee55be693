"""Confidences and boundaries, against the synthesizer's own phones and times."""

import kaldialign
import numpy as np
import pytest

import pipeline
from pipeline.datasets import synthetic
from pipeline.formats import textgrid
from tests.builders import TINY


def spoken(segments):
    return [segment for segment in segments if segment.label not in ("", "sil", "spn")]


def labels(segments):
    return [segment.label for segment in segments]


def true_phones(corpus):
    """The phones of each recording."""
    return {
        grid.with_suffix(".wav"): spoken(textgrid.read(grid).tiers[1].segments)
        for grid in sorted(corpus.glob("*/*.TextGrid"))
    }


def fifths(model, corpus):
    """The mean confidence and the share of right phones in each fifth, from the least to the most confident."""
    judged = []
    for recording, truth in true_phones(corpus).items():
        phones = spoken(model.transcribe(recording))
        pairs = kaldialign.align(labels(truth), labels(phones), "*")
        is_right = [true == found for true, found in pairs if found != "*"]
        judged += zip([phone.confidence for phone in phones], is_right, strict=True)
    return np.transpose([fifth.mean(axis=0) for fifth in np.array_split(np.array(sorted(judged)), 5)])


def test_confidences_are_calibrated_on_new_sentences_of_the_dev_voices(tiny_store, tmp_path, monkeypatch):
    synthetic.generate(tmp_path / "dev", speakers=6, sentences_per_speaker=16, seed=1)
    (tmp_path / "test").mkdir()
    for voice in (tmp_path / "dev").iterdir():
        (tmp_path / "test" / voice.name).mkdir()
        for file in sorted(voice.iterdir())[24:]:
            file.rename(tmp_path / "test" / voice.name / file.name)
    pipeline.prepare(tmp_path / "dev", tmp_path / "dev-store")
    model = pipeline.train(tiny_store.path, tmp_path / "run", dev=tmp_path / "dev-store", **TINY | {"epochs": 2})

    confidence, right = fifths(model, tmp_path / "test")
    assert np.abs(confidence - right).mean() < 0.05
    monkeypatch.setattr("pipeline.decode.confidence.Calibration.confidences", lambda _, spans, posteriors: posteriors)
    posterior, right = fifths(model, tmp_path / "test")
    assert np.abs(posterior - right).mean() > 0.1


def test_the_bundled_models_confidences_single_out_its_errors_on_voices_unlike_its_own(tiny_corpus):
    confidence, right = fifths(pipeline.load(), tiny_corpus)
    assert right[0] + 0.3 < right[-1]
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.15)


def test_moving_boundaries_to_the_spectral_change_brings_them_nearer_the_truth(tiny_corpus, monkeypatch):
    model, truths = pipeline.load(), true_phones(tiny_corpus)

    def mean_error_s():
        errors = []
        for recording, truth in truths.items():
            phones = spoken(model.align(recording, " ".join(labels(truth)), transcripts="phones").phones)
            errors += [found.start_s - true.start_s for found, true in zip(phones, truth, strict=True)]
        return np.abs(errors).mean()

    moved = mean_error_s()
    monkeypatch.setattr("pipeline.model.inference.refined_starts", lambda spans, *_: spans.start)
    assert moved < min(0.012, 0.9 * mean_error_s())
