from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.base.phones import IGNORED
from pipeline.network.layers import ACTIVATIONS, RMS_EPSILON, Dropout, Tape
from pipeline.network.losses import SIGMOID_LOSSES, CrossEntropy, SigmoidLoss
from pipeline.network.mlp import Architecture, Network
from tests.builders import differentiate, normal, random_network

SHAPES = {
    "plain": {},
    "no hidden layer": {"hidden": ()},
    "bottlenecks": {"bottlenecks": (2, 3, 2)},
    "quadratic": {"quadratic": True},
    "recurrent": {"recurrent": True},
    "stride": {"stride": 2},
    "stacked": {"stack": (1, 2), "stack_width": 2, "stride": 3},
    "stacked first": {"hidden": (), "stack": (1,), "stack_width": 2},
    "stacked wider than a run": {"stack": (7,), "stack_width": 2, "bottlenecks": (0, 0, 2)},
    "gated": {"blocks": 2, "attention_every": 2, "stride": 2},
    "stacked and gated": {"stack": (1,), "stack_width": 2, "blocks": 1, "bottlenecks": (0, 0, 2)},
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
        fit, _ = CrossEntropy()(network.logits(INPUTS, Tape(sums, np.random.default_rng(0), dropout)), targets)
        layer[index] = original
        return fit.nats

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
    fit, delta = CrossEntropy()(np.log([[3, 1], [3, 1], [3, 1]]) + 1000, np.array([0, 1, IGNORED]))
    assert (fit.loss, fit.accuracy) == pytest.approx((-np.log(0.75 * 0.25) / 2, 50))
    assert_allclose(delta, [[-0.25, 0.25], [0.75, -0.75], [0, 0]])


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    dropped = Dropout().forward(np.ones((100, 1, 100)), Tape([], np.random.default_rng(0), 0.25))
    assert ((dropped == 0).mean(), dropped.mean()) == pytest.approx((0.25, 1), abs=0.02)
    assert Dropout().forward(np.ones((1, 1, 100)), None).all()


@pytest.mark.parametrize("name", SIGMOID_LOSSES)
def test_sigmoid_losses_match_central_differences(name):
    logits, targets = normal(4, 3), np.array([0, 2, IGNORED, 1])
    steps = 1e-6 * np.eye(12).reshape(12, 4, 3)
    costs = [[SigmoidLoss(name)(logits + sign * step, targets)[0].cost for step in steps] for sign in (1, -1)]
    assert_allclose(SigmoidLoss(name)(logits, targets)[1].ravel(), np.subtract(*costs) / 2e-6, atol=1e-7)


@pytest.mark.parametrize(("name", "slope"), [("squared", 0), ("franzini", -1)])
def test_only_franzinis_loss_keeps_a_gradient_on_a_saturated_wrong_output(name, slope):
    assert SigmoidLoss(name)(np.array([[-20.0]]), np.array([0]))[1].item() == pytest.approx(slope, abs=1e-6)


def test_quickprops_error_is_stretched_up_to_17_and_its_slope_is_offset():
    _, delta = SigmoidLoss("atanh", slope_offset=0.1)(np.array([[0.0], [-50]]), np.array([0, 0]))
    assert_allclose(delta.ravel(), [-np.log(3) * 0.35, -1.7])


def test_quadratic_units_are_ordinary_ones_on_the_inputs_and_their_squares():
    quadratic = random_network(Architecture(3, (4,), 2, "sigmoid", quadratic=True))
    plain = Network(Architecture(6, (4,), 2, "sigmoid"), quadratic.parameters)
    assert_allclose(quadratic.logits(INPUTS), plain.logits(np.concatenate([INPUTS, INPUTS**2], axis=-1)))


def test_strictly_triangular_feedback_is_ordinary_backpropagation():
    recurrent = random_network(Architecture(3, (2,), 3, "sigmoid", recurrent=True))
    first, feedback, last = recurrent.parameters
    feedback[:] = [[0, 1.5], [0, 0], [0, 0]]
    first[:, 1], last[0] = 0, 0
    chain = Network(Architecture(3, (1, 1), 3, "sigmoid"), [first[:, :1], np.array([[1.5], [0]]), last[1:]])
    targets = np.arange(10) % 3
    (loss, sums), (chain_loss, chain_sums) = (differentiate(each, INPUTS, targets) for each in (recurrent, chain))
    assert loss == pytest.approx(chain_loss)
    assert_allclose(sums[0].gradient[:, :1], chain_sums[0].gradient)
    assert sums[1].gradient[0, 1] == pytest.approx(chain_sums[1].gradient[0, 0])
