import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.network.layers import Sums
from pipeline.optim import RULES, AdamW, MeanNormalizedSgd, Sgd, Soap
from tests.builders import normal
from tests.optim.builders import START, Layer

Z, D = normal(8, 4) + 1, normal(8, 3, seed=1)
every_rule = pytest.mark.parametrize("rule", [rule() for rule in RULES.values()], ids=list(RULES))


@every_rule
def test_every_rule_stands_still_at_rate_zero(rule):
    assert_array_equal(Layer(rule).step(Z, D, rate=0), START)


@every_rule
def test_every_rule_stays_finite_without_a_gradient(rule):
    layer = Layer(rule)
    assert np.isfinite([layer.step(Z, 0 * D) for _ in range(3)]).all()


@every_rule
def test_every_rule_remembers_only_through_arrays_that_it_changes_in_place(rule):
    layer = Layer(rule)
    arrays = dict(layer.state)
    layer.regress(Z, D, 7)
    resumed = copy.deepcopy(layer)
    resumed.rule, resumed.state = type(rule)(), copy.deepcopy(arrays)
    assert_array_equal(resumed.regress(Z, D, 40), layer.regress(Z, D, 40))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Sgd(), [-0.25, 0.25, -0.25]),
        (MeanNormalizedSgd(), [0, 0.375, -0.4375]),
        (MeanNormalizedSgd(printed_sign=True), [-0.5, 0.125, -0.6875]),
    ],
)
def test_one_step_gives_the_known_answer(rule, expected):
    stepped = Layer(rule, np.zeros((3, 1))).step(np.array([[1.0, 0], [1, 1]]), np.array([[0.5], [-0.25]]), rate=1)
    assert_array_equal(stepped.ravel(), expected)


@pytest.mark.parametrize("rule", [Sgd(), MeanNormalizedSgd()])
def test_duplicating_each_row_doubles_the_step(rule):
    doubled = Layer(rule).step(np.vstack([Z, Z]), np.vstack([D, D]))
    assert_allclose(doubled - START, 2 * (Layer(rule).step(Z, D) - START))


@pytest.mark.parametrize("sign", [1, -1])
def test_mn_sgd_is_an_sgd_step_on_centred_inputs_and_the_printed_sign_doubles_the_offset(sign):
    earlier, inputs, start = normal(8, 150, seed=3) + 2, normal(8, 150), normal(151, 3)
    layer = Layer(MeanNormalizedSgd(printed_sign=sign < 0), start)
    layer.step(earlier, D, rate=0)
    mean = sign * np.vstack([earlier, inputs]).mean(axis=0)
    weights = start[:-1] - 0.01 * (inputs - mean).T @ D
    centred_biases = start[-1] + mean @ start[:-1] - 0.01 * D.sum(axis=0)
    assert_allclose(layer.step(inputs, D), np.vstack([weights, centred_biases - mean @ weights]), rtol=0, atol=1e-12)


def test_mn_sgd_is_sgd_on_inputs_of_mean_zero():
    centred = Z - Z.mean(axis=0)
    assert_allclose(Layer(MeanNormalizedSgd()).step(centred, D), Layer(Sgd()).step(centred, D))


@pytest.mark.parametrize(("mean_rate", "expected"), [(0, 4), (0.5, 5.25)])
def test_mn_sgd_keeps_a_running_mean_that_starts_unbiased(mean_rate, expected):
    layer = Layer(MeanNormalizedSgd(mean_rate))
    for value in (1, 2, 9):
        layer.step(np.full_like(Z, value), D)
    assert_allclose(layer.state["mean"], expected)


@pytest.mark.parametrize(("rule", "is_invariant"), [(MeanNormalizedSgd(), True), (Sgd(), False)])
def test_only_mn_sgd_ignores_a_shift_of_the_inputs(rule, is_invariant):
    shift = np.array([1.0, -2, 0.5, 1])
    shifted = Layer(rule, np.vstack([START[:-1], START[-1] - shift @ START[:-1]]))
    assert np.allclose(shifted.regress(Z + shift, D, 10), Layer(rule).regress(Z, D, 10)) == is_invariant


def test_adamw_matches_pytorch_and_spares_the_biases():
    torch = pytest.importorskip("torch")
    weights, biases = (torch.tensor(part, requires_grad=True) for part in (START[:-1], START[-1]))
    groups = [{"params": [weights]}, {"params": [biases], "weight_decay": 0}]
    oracle = torch.optim.AdamW(groups, lr=0.01, betas=(0.8, 0.95), weight_decay=0.3)
    for _ in range(20):
        oracle.zero_grad()
        ((torch.tensor(Z) @ weights + biases - torch.tensor(D)).square().sum() / 2).backward()
        oracle.step()
    layer = Layer(AdamW(beta1=0.8, beta2=0.95, weight_decay=0.3))
    layer.regress(Z, D, 20)
    assert_allclose(layer.parameters, torch.vstack([weights, biases]).detach(), atol=1e-7)


def test_soap_beats_adamw_on_correlated_inputs_and_keeps_its_basis_orthonormal():
    inputs = 0.1 * normal(64, 4) + normal(64, 1, seed=3)
    targets = inputs @ normal(4, 3, seed=4)
    soap, adamw = Layer(Soap(weight_decay=0)), Layer(AdamW(weight_decay=0))
    soap_error, adamw_error = (np.var(each.regress(inputs, targets, 200, 0.02) - targets) for each in (soap, adamw))
    assert soap_error < adamw_error / 2
    assert_allclose(soap.state["basis"].T @ soap.state["basis"], np.eye(5), atol=1e-9)


@pytest.mark.parametrize("rule", [AdamW(weight_decay=0), Soap(weight_decay=0)], ids=["adamw", "soap"])
def test_adaptive_steps_stay_near_the_rate_when_a_layer_has_more_inputs_than_outputs(rule):
    layer = Layer(rule, np.zeros((65, 8), np.float32))
    for step in range(12):
        before = layer.parameters.copy()
        after = layer.step(normal(128, 64, seed=step, dtype="f"), normal(128, 8, seed=99 + step, dtype="f"), rate=1)
        assert np.sqrt(np.mean((after - before) ** 2)) < 3


@pytest.mark.parametrize("shape", [(41, 24), (25, 60)])
def test_muon_steps_along_the_gradients_singular_vectors_and_evens_out_its_values(shape):
    gradient, parameters = normal(*shape) * np.linspace(0.1, 1, shape[1]), np.zeros(shape)
    rule = RULES["muon"]()
    rule.update(parameters, Sums(gradient.copy(), None), rule.initial_state(parameters), rate=0.5, step=1)
    left, _, right = np.linalg.svd(gradient[:-1], full_matrices=False)
    values = left.T @ -parameters[:-1] @ right.T / (0.5 * 0.2 * max(gradient[:-1].shape) ** 0.5)
    assert_allclose(values, np.diag(np.diag(values)), atol=1e-9)
    assert_allclose(np.diag(values), 0.93, atol=0.28)
    assert_allclose(parameters[-1], -0.5 * np.sign(gradient[-1]), rtol=1e-4)
