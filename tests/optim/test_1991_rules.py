import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.network.layers import Sums
from pipeline.optim import Ambp, Franzini, Momentum, NormalizedBackpropagation, Quickprop, Vogl
from tests.builders import normal
from tests.optim.builders import Descent, Layer

ONE = np.ones((1, 1))
ROOT = normal(4, 4)
CURVATURE, PULL = ROOT @ ROOT.T + np.eye(4), normal(4, seed=1)


def test_nbp_gives_the_known_energies_and_steps():
    layer = Layer(NormalizedBackpropagation(), np.zeros((3, 1)))
    for inputs, energy, change in (([1.0, 2], 2.4, -0.416667), ([0.0, 1], 2.36, -0.694956)):
        layer.step(np.array([inputs]), ONE, rate=1)
        assert (layer.state["energy"].item(), layer.state["change"][-1, 0]) == pytest.approx((energy, change), abs=1e-6)


def test_nbps_energy_approaches_that_of_a_constant_input():
    layer = Layer(NormalizedBackpropagation(), np.zeros((3, 1)))
    for _ in range(12):
        layer.step(np.array([[1.0, 2]]), ONE, rate=1)
    assert layer.state["energy"].item() == pytest.approx(6 - 4 * 0.9**12)


def test_nbp_caps_its_momentum_when_the_input_is_silent():
    layer = Layer(NormalizedBackpropagation(), np.zeros((3, 1)))
    for _ in range(10_000):
        layer.step(np.zeros((1, 2)), ONE, rate=1)
    assert layer.state["change"][-1, 0] == pytest.approx(-1 / (1 - 0.9))


def test_nbp_without_memory_or_momentum_removes_one_patterns_error():
    layer = Layer(NormalizedBackpropagation(beta=1, momentum=0))
    targets = normal(1, 3, seed=5)
    assert_allclose(layer.regress(normal(1, 4), targets, 1, rate=1), targets)


def test_nbp_counts_a_large_batch_as_ten_patterns():
    def change(rows):
        return Layer(NormalizedBackpropagation(), np.zeros((3, 1))).step(np.ones((rows, 2)), np.ones((rows, 1)), 1)

    assert_allclose(change(50), 10 * change(1))


def test_momentum_sums_a_steady_gradient_geometrically():
    descent = Descent(Momentum(0.9), 0, -2, 0)
    changes = np.diff([[0], *(descent.step(0.1) for _ in range(6))], axis=0).ravel()
    assert_allclose(changes, -0.1 * 2 * (1 - 0.9 ** np.arange(1, 7)) / 0.1)


@pytest.mark.parametrize(("second", "gain"), [([2, 0], 1.1), ([0, 3], 0.777817), ([-1, 0], 0.5), ([0, 0], 1)])
def test_franzinis_rate_follows_the_angle_between_gradients(second, gain):
    rule, weights = Franzini(), np.zeros(2)
    state = rule.initial_state(weights)
    for gradient in ([1, 0], second):
        rule.update(weights, Sums(np.array(gradient, float), None), state, rate=1, step=1)
    assert state["gain"].item() == pytest.approx(gain, abs=1e-6)
    assert_allclose(weights, np.array([-1.5, 0]) - gain * np.array(second), atol=1e-5)


def test_quickprop_reaches_a_parabolas_bottom_by_the_known_steps():
    descent = Descent(Quickprop(weight_decay=0), 1, 3, 0)
    assert_allclose(np.ravel([descent.step(0.1) for _ in range(5)]), [0.3, 1.095, 2.67675, 3.032325, 3.0])


def test_vogl_rejects_twice_and_then_accepts():
    descent = Descent(Vogl(), 1, 0, 1)
    assert_allclose(np.ravel([descent.step(3) for _ in range(3)]), [1, 1, -0.47])
    assert 3 * descent.state["gain"].item() == pytest.approx(1.5435)


def test_ambp_only_ever_steps_downhill():
    descent, accepted = Descent(Ambp(), CURVATURE, PULL, np.zeros(4)), 0
    for _ in range(40):
        before, cost, gradient = descent.weights.copy(), descent.cost(), descent.gradient()
        if (change := descent.step(0.5) - before).any():
            accepted += 1
            assert descent.cost() < cost
            assert change @ gradient < 0
    assert 10 < accepted < 40


def test_ambp_with_exact_line_searches_solves_a_quadratic_in_as_many_steps_as_it_has_dimensions():
    descent = Descent(Ambp(growth=1), CURVATURE, PULL, np.zeros(4))
    for _ in range(4):
        probe = Descent(descent.rule, CURVATURE, PULL, descent.weights)
        probe.state = {name: array.copy() for name, array in descent.state.items()}
        probe.step(1e-4)
        direction = probe.state["direction"]
        descent.step(-(descent.gradient() @ direction) / (direction @ CURVATURE @ direction))
    assert_allclose(descent.weights, np.linalg.solve(CURVATURE, PULL))
