import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.base.phones import IGNORED
from pipeline.network.losses import CrossEntropy, Fit, log_softmax
from pipeline.network.mlp import Architecture, Network
from pipeline.training.batches import Batch
from pipeline.training.heads import Head, OutputLayer, heads_for
from pipeline.training.phone_classifier import Inputs, SpeechExamples
from tests.builders import STACKED, normal, random_network, tiny_recipe

SHAPE = Architecture(4, (5,), 3, "tanh", stride=2)
ROWS = np.arange(12).reshape(2, 3, 2)
BATCH = Batch(normal(2, 3, 4), np.where(ROWS % 5, ROWS % 3, IGNORED), ROWS)
POSTERIORS = np.exp(log_softmax(normal(12, 3, seed=1)))


def soft_cross_entropy(logits, posteriors):
    logs = log_softmax(logits.reshape(-1, 3)).reshape(logits.shape)
    return Fit(cost=-(posteriors * logs).sum()), np.exp(logs) - posteriors


def loss_of_whole_runs(logits, totals):
    errors = logits.sum(axis=(1, 2)) - totals
    return Fit(cost=(errors**2).sum() / 2), np.broadcast_to(errors[:, None, None], logits.shape)


CLASSES = Head(lambda batch: batch.targets, CrossEntropy())
OTHERS = {
    "shared outputs": Head(lambda batch: POSTERIORS[batch.rows], soft_cross_entropy, 0.5),
    "own rows": Head(lambda batch: batch.rows[..., :1] % 3, CrossEntropy(), rows=1),
    "own columns": Head(lambda batch: batch.rows[:, 0, :1], loss_of_whole_runs, 0.1, rows=1, columns=4),
}
LAYERS = {name: OutputLayer(SHAPE, [CLASSES, head]) for name, head in OTHERS.items()}
LAYERS |= {"alone": OutputLayer(SHAPE, [CLASSES]), "all": OutputLayer(SHAPE, [CLASSES, *OTHERS.values()])}
every_layer = pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)


@every_layer
def test_the_gradient_is_that_of_the_weighted_cost(layer):
    logits = normal(6 * layer.architecture.stride, layer.architecture.outputs)
    steps = 1e-6 * np.eye(logits.size).reshape(-1, *logits.shape)
    costs = [[layer.loss(logits + sign * step, BATCH)[0].cost for step in steps] for sign in (1, -1)]
    assert_allclose(layer.loss(logits, BATCH)[1].ravel(), np.subtract(*costs) / 2e-6, atol=1e-6)


@every_layer
def test_further_heads_leave_the_classifier_and_its_figures_alone(layer):
    classifier = random_network(SHAPE)
    whole = Network(layer.architecture, layer.widened(classifier))
    expected, _ = CrossEntropy()(classifier.logits(BATCH.inputs), BATCH.targets)
    assert layer.loss(whole.logits(BATCH.inputs), BATCH)[0][:3] == pytest.approx(expected[:3])
    assert layer.measure(whole.logits(BATCH.inputs), BATCH) == pytest.approx(expected)
    assert_array_equal(layer.narrowed(whole).parameters[-1], classifier.parameters[-1])


def test_the_heads_of_speech_have_their_targets_and_the_layout_of_checkpoints(tiny_store):
    recipe = tiny_recipe(**STACKED, neighbour_targets=True, hints=0.5)
    examples = SpeechExamples(tiny_store, Inputs.fit(tiny_store, recipe).trained, recipe)
    _, neighbours, speakers = heads = heads_for(examples, recipe)
    first, last = tiny_store.utterances[0], tiny_store.utterances[-1]
    start, _, phones = first.labels.phones
    batch = examples.batch(np.array([start[1], len(examples.targets) - 30]))
    assert neighbours.target(batch)[0, 0].tolist() == [3 * phones[0] + 2, 3 * phones[2]]
    assert [tiny_store.speakers[n] for n in speakers.target(batch).ravel()] == [first.speaker, last.speaker]
    whole = OutputLayer(recipe.architecture(10, 135), heads).architecture
    assert (whole.stride, whole.outputs) == (5, 135 + len(tiny_store.speakers))
