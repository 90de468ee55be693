from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.model.classifier import Classifier
from pipeline.network.losses import log_softmax
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from tests.builders import STACKED, random_network, tiny_recipe

GATED = {"blocks": 2, "attention_every": 2, "stride": 4, "run_length": 16}


@pytest.fixture(scope="module")
def inputs(tiny_store):
    return Inputs.fit(tiny_store, tiny_recipe())


def untrained(front_end, **settings):
    network = random_network(tiny_recipe(**settings).architecture(front_end.size, 12), np.float32)
    return Classifier(front_end, network, np.arange(12))


def log_posteriors(classifier, frames):
    return np.concatenate(list(classifier.log_posteriors(frames)))


@pytest.mark.parametrize("length", [1, 2, 1536, 1537, 4000])
@pytest.mark.parametrize("settings", [{}, STACKED, GATED], ids=["plain", "stacked", "gated"])
def test_posteriors_in_blocks_equal_a_single_pass(inputs, tiny_store, settings, length):
    classifier, frames = untrained(inputs.full, **settings), tiny_store.frames[:length]
    stride = classifier.network.architecture.stride
    centres = np.minimum(np.arange(0, length, stride) + stride // 2, length - 1)
    logits = classifier.network.logits(inputs.full.features(inputs.full.windows(frames)[centres[None]]))
    assert_allclose(log_posteriors(classifier, frames), log_softmax(logits)[:length], atol=1e-4)


@pytest.mark.parametrize("settings", [{}, STACKED, {"bottlenecks": [5]}])
def test_a_network_trained_on_cepstra_widens_exactly_to_640_inputs(inputs, tiny_store, settings):
    narrow, frames = untrained(inputs.trained, **settings), tiny_store.utterances[0].frames
    wide = inputs.widened(narrow)
    assert (narrow.front_end.size, wide.front_end.size, wide.front_end.band_basis) == (208, 640, None)
    assert_allclose(log_posteriors(wide, frames), log_posteriors(narrow, frames), atol=1e-3)


def test_training_sees_the_features_that_a_finished_model_sees(inputs, tiny_store):
    first, second = tiny_store.utterances[7], tiny_store.utterances[3]
    examples = SpeechExamples(tiny_store.only([first, second]), inputs.full, tiny_recipe())
    frames = np.arange(len(second.frames))
    features, targets, _ = examples.batch(len(first.frames) + frames)
    assert_allclose(features[:, 0], inputs.full.features(inputs.full.windows(second.frames)[frames]), atol=1e-5)
    assert_array_equal(targets.ravel(), second.labels.states)


def test_the_training_speech_is_standardized(inputs, tiny_store):
    examples = SpeechExamples(tiny_store, inputs.full, tiny_recipe())
    features = examples.batch(examples.labelled_rows[::3]).inputs
    assert_allclose(features.mean(axis=0), 0, atol=0.1)
    assert_allclose(features.std(axis=0), 1, atol=0.1)


def test_a_state_without_training_frames_gains_nothing_from_its_prior(inputs):
    classifier = replace(untrained(inputs.full), state_frames=np.array([0, 1, 3]))
    assert_allclose(np.exp(classifier.log_priors), [1, 0.25, 0.75], rtol=1e-6)
