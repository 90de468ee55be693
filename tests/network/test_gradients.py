from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.network.architecture import Architecture
from pipeline.network.layers import ACTIVATIONS, Dropout, Tape
from pipeline.network.loss import cross_entropy
from pipeline.network.stacking import RMS_EPSILON
from pipeline.phones import IGNORED
from tests.builders import differentiate, normal, random_network

SHAPES = {
    "plain": {},
    "no hidden layer": {"hidden": ()},
    "bottlenecks": {"bottlenecks": (2, 3, 2)},
    "stride": {"stride": 2},
    "stacked": {"stack": (1, 2), "stack_width": 2, "stride": 3},
    "stacked first": {"hidden": (), "stack": (1,), "stack_width": 2},
    "stacked wider than a run": {"stack": (7,), "stack_width": 2, "bottlenecks": (0, 0, 2)},
}
INPUTS = normal(2, 5, 3)


def problem(activation, shape):
    architecture = replace(Architecture(3, (4, 3), 3, activation), **SHAPES[shape])
    return random_network(architecture), np.resize([0, 2, IGNORED, 1], 10 * architecture.stride)


@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_match_central_differences(activation, shape, dropout):
    network, targets = problem(activation, shape)
    _, sums = differentiate(network, INPUTS, targets, dropout)

    def loss_with(layer, index, change):
        original = layer[index]
        layer[index] += change
        loss, _ = differentiate(network, INPUTS, targets, dropout)
        layer[index] = original
        return loss

    for layer, layer_sums in zip(network.parameters, sums, strict=True):
        slopes = [(loss_with(layer, i, 1e-6) - loss_with(layer, i, -1e-6)) / 2e-6 for i in np.ndindex(layer.shape)]
        assert_allclose(layer_sums.gradient.ravel(), slopes, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("shape", ["plain", "stride", "stacked"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_loss_and_gradients_match_pytorch_autograd(activation, shape):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    network, targets = problem(activation, shape)
    layers = [torch.tensor(layer, requires_grad=True) for layer in network.parameters]
    unused, activate = iter(layers), getattr(functional, activation)

    def affine(x):
        layer = next(unused)
        return x @ layer[:-1] + layer[-1]

    def normalize(x):
        return functional.rms_norm(x, x.shape[-1:], eps=RMS_EPSILON)

    x = activate(affine(activate(affine(torch.tensor(INPUTS)))))
    for distance in network.architecture.stack:
        padded = functional.pad(affine(normalize(x)), (0, 0, distance, distance))
        x = x + activate(affine(torch.cat([padded[:, n * distance :][:, :5] for n in range(3)], dim=-1)))
    logits = affine(normalize(x) if network.architecture.stack else x).reshape(-1, 3)
    expected = functional.cross_entropy(logits, torch.tensor(targets), ignore_index=IGNORED, reduction="sum")
    expected.backward()

    loss, sums = differentiate(network, INPUTS, targets)
    assert loss == pytest.approx(expected.item())
    for layer, layer_sums in zip(layers, sums, strict=True):
        assert_allclose(layer_sums.gradient, layer.grad, atol=1e-10)


def test_the_sums_of_a_batchs_parts_add_up():
    network, targets = problem("silu", "stacked")
    whole, first, second = (
        differentiate(network, INPUTS[runs], targets.reshape(2, -1)[runs].ravel())[1][0] for runs in ([0, 1], [0], [1])
    )
    first.add(second)
    assert first.rows == whole.rows == 10
    assert_allclose(first.gradient, whole.gradient)
    assert_allclose(first.inputs, INPUTS.sum(axis=(0, 1)))


def test_cross_entropy_is_in_nats_per_labelled_row_and_does_not_overflow():
    fit, delta = cross_entropy(np.log([[3, 1], [3, 1], [3, 1]]) + 1000, np.array([0, 1, IGNORED]))
    assert (fit.loss, fit.accuracy) == pytest.approx((-np.log(0.75 * 0.25) / 2, 50))
    assert_allclose(delta, [[-0.25, 0.25], [0.75, -0.75], [0, 0]])


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    dropped = Dropout().forward(np.ones((100, 1, 100)), Tape([], np.random.default_rng(0), 0.25))
    assert ((dropped == 0).mean(), dropped.mean()) == pytest.approx((0.25, 1), abs=0.02)
    assert Dropout().forward(np.ones((1, 1, 100)), None).all()
