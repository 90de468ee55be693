import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.base.errors import SettingError
from pipeline.network.initialization import paralysed_units
from pipeline.network.mlp import Architecture, Network
from pipeline.studies.tasks import toy_problem
from pipeline.training import loop
from pipeline.training.batches import RowExamples
from pipeline.training.learner import new_network
from pipeline.training.loop import train_on_rows
from pipeline.words.recipe import load_word_recipe
from tests.builders import Listener, normal

INPUTS = normal(200, 4, dtype=np.float32)
TARGETS, SPEAKERS = INPUTS[:, :3].argmax(axis=1), 5 * (INPUTS[:, 3] > 0)


def paper(**settings):
    return load_word_recipe("paper", {"optimizer": "momentum", "epochs": 2} | settings).training


def weights(**settings):
    network, _ = train_on_rows(RowExamples(INPUTS, TARGETS, SPEAKERS), 3, paper(**settings))
    return np.concatenate(network.parameters, axis=None)


def test_hints_shape_the_hidden_layer_and_leave_no_outputs_behind():
    plain = weights()
    assert_allclose(weights(hints=1e-12), plain, atol=1e-4)
    assert weights(hints=1).shape == plain.shape
    assert not np.allclose(weights(hints=1), plain, atol=0.01)


def test_hints_need_speakers():
    with pytest.raises(SettingError, match="at least two"):
        train_on_rows(RowExamples(INPUTS, TARGETS), 3, paper(hints=1))


@pytest.mark.parametrize("extra", ["quadratic", "recurrent"])
def test_extra_weights_start_at_zero(extra):
    plain, extended = (
        new_network(each.architecture(4, 3), each, RowExamples(INPUTS, TARGETS))
        for each in (paper(), paper(**{extra: True}))
    )
    assert_allclose(extended.logits(INPUTS[:, None]), plain.logits(INPUTS[:, None]), atol=1e-6)


@pytest.mark.parametrize(("quadratic", "separates"), [(True, True), (False, False)])
def test_one_quadratic_unit_separates_a_disc_from_the_ring_around_it(quadratic, separates):
    directions = normal(200, 2) / np.linalg.norm(normal(200, 2), axis=1, keepdims=True)
    is_ring = np.arange(200) % 2
    points = (directions * (0.5 + is_ring[:, None])).astype(np.float32)
    _, history = train_on_rows(RowExamples(points, is_ring), 2, paper(hidden=[1], quadratic=quadratic, epochs=5))
    assert (history[-1]["dev_accuracy"] == 100) == separates


@pytest.mark.parametrize(("scale", "width"), [(1, 20), (30, 20), (1, 300)])
def test_scawi_gives_the_first_layer_the_same_spread_at_any_scale_and_fan_in(scale, width):
    inputs, recipe = scale * normal(300, width, dtype=np.float32), paper(initialization="scawi", hidden=[200])
    network = new_network(recipe.architecture(width, 2), recipe, RowExamples(inputs, np.arange(300) % 2))
    sums = inputs @ network.parameters[0][:-1] + network.parameters[0][-1]
    assert np.sqrt(np.mean(sums**2)) == pytest.approx(0.75, rel=0.05)


def test_a_saturated_unit_is_paralysed_only_on_a_pattern_that_is_wrong():
    layers = [np.array([[10.0, 0.1], [0, 0]]), np.array([[0.0, 0], [0, 0], [2, -2]])]
    network = Network(Architecture(1, (2,), 2, "sigmoid", output="sigmoid"), layers)
    assert paralysed_units(network, np.ones((1, 1, 1)), np.array([1])) == {0: [0]}
    assert paralysed_units(network, np.ones((1, 1, 1)), np.array([0])) == {}


@pytest.mark.parametrize(("initialization", "is_free"), [("uniform", False), ("paralysis-free", True)])
def test_paralysis_free_weights_are_free_of_it_on_loud_inputs(initialization, is_free):
    recipe = paper(initialization=initialization)
    network = new_network(recipe.architecture(4, 3), recipe, RowExamples(10 * INPUTS, TARGETS))
    assert (not paralysed_units(network, 10 * INPUTS[:, None], TARGETS)) == is_free


def test_ambp_restarts_until_a_trial_solves_the_problem():
    inputs, targets = toy_problem("xor")
    rows, listener = RowExamples(inputs, targets), Listener()
    recipe = paper(optimizer="ambp", hidden=[4], epochs=3000, trial_epochs=150, rate=0.1)
    stuck = new_network(recipe.architecture(2, 2), recipe, rows)
    for layer in stuck.parameters:
        layer[:] = 0
    solved, history = loop.fit(stuck, rows, rows, recipe, progress=listener)
    assert "restarting" in listener.notes
    assert history[-1]["epoch"] < 3000
    assert solved.largest_errors(inputs[:, None], targets).max() < 0.4


def test_a_recurrent_layer_that_does_not_settle_is_reported(monkeypatch):
    def notes():
        rows, recipe, listener = RowExamples(INPUTS, TARGETS), paper(recurrent=True, batch_size=20), Listener()
        loop.fit(recipe.architecture(4, 3), rows, rows, recipe, progress=listener)
        return listener.notes

    assert not notes()
    monkeypatch.setattr("pipeline.network.layers._MOST_SWEEPS", 2)
    assert "times to settle in 2 sweeps" in notes()
