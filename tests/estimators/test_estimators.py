import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from pipeline import audio
from pipeline.estimators import ContextDct, LogMel, MlpClassifier
from pipeline.features.config import FrontEndConfig
from pipeline.formats import textgrid
from pipeline.optim import RULES


@parametrize_with_checks([LogMel(), ContextDct(), MlpClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("optimizer", RULES)
def test_every_optimizer_learns_small_data_at_its_default_rate(optimizer):
    inputs, labels = make_moons(300, noise=0.1, random_state=0)
    classifier = MlpClassifier(optimizer=optimizer).fit(inputs[:200], labels[:200])
    assert classifier.score(inputs[200:], labels[200:]) > 0.8


def test_log_mel_follows_a_tone_through_the_clip():
    low, high = np.sin(2 * np.pi * FrontEndConfig(bands=40).corners_hz[[11, 21], None] * np.arange(2000) / 8000)
    spectra = LogMel(points=2, sample_rate=8000).fit_transform([np.r_[low, high]])
    assert spectra.reshape(2, 40).argmax(axis=1).tolist() == [10, 20]


@pytest.mark.parametrize("transformer", [LogMel(), ContextDct(points=2)])
def test_files_lists_and_arrays_give_the_same_rows(transformer, sentence, samples):
    rows = transformer.fit_transform([sentence, str(sentence)])
    assert rows.shape == (2, len(transformer.get_feature_names_out()))
    np.testing.assert_array_equal(transformer.transform([samples, samples[:50]])[0], rows[0])
    np.testing.assert_array_equal(transformer.transform(np.stack([samples, samples])), rows)


@pytest.mark.parametrize("front_end", [LogMel(), ContextDct(bases=3)])
def test_a_search_over_held_out_speakers_tells_phones_apart(front_end, tiny_corpus):
    clips, labels, speakers = [], [], []
    for folder in sorted(tiny_corpus.iterdir())[:3]:
        for path in sorted(folder.glob("*.wav")):
            samples = audio.read(path)
            for start_s, end_s, label, _ in textgrid.read(path.with_suffix(".TextGrid")).tiers[-1].segments:
                if label in ("s", "n", "iy"):
                    clips.append(samples[round(16000 * start_s) : round(16000 * end_s)])
                    labels.append(label)
                    speakers.append(folder.name)
    grid = {"mlpclassifier__optimizer": ["adamw", "sgd"]}
    search = GridSearchCV(make_pipeline(front_end, MlpClassifier()), grid, cv=LeaveOneGroupOut(), error_score="raise")
    assert search.fit(clips, labels, groups=speakers).best_score_ > 0.7
