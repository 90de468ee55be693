import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.base.phones import IGNORED
from pipeline.network.ctc import ctc_loss
from pipeline.network.layers import Sums, Tape
from pipeline.network.mlp import Architecture
from pipeline.network.sequence import ATTENTION_AHEAD, ATTENTION_BACK, HEAD_SLOPES, Attention, Filter
from tests.builders import normal, random_network


def test_attention_matches_pytorchs_within_its_band():
    torch = pytest.importorskip("torch")
    x, delta = normal(2, 70, 24), normal(2, 70, 8)
    given = torch.tensor(x, requires_grad=True)
    offsets = np.arange(70) - np.arange(70)[:, None]
    is_near = (offsets >= -ATTENTION_BACK) & (offsets <= ATTENTION_AHEAD)
    bias = torch.tensor(np.where(is_near, -np.multiply.outer(HEAD_SLOPES, abs(offsets)), -np.inf))
    parts = given.reshape(2, 70, 3, 2, 4).permute(2, 0, 3, 1, 4)
    expected = torch.nn.functional.scaled_dot_product_attention(*parts, attn_mask=bias).transpose(1, 2).flatten(2)
    expected.backward(torch.tensor(delta))
    tape = Tape([], np.random.default_rng(0))
    assert_allclose(Attention().forward(x, tape), expected.detach(), atol=1e-6)
    assert_allclose(Attention().backward(delta, tape), given.grad, atol=1e-6)


def test_a_filter_is_a_convolution_of_each_unit():
    x, parameters = normal(1, 20, 3), normal(10, 3)
    y = Filter(parameters, 0).forward(x, Tape([Sums.for_layer(parameters)], np.random.default_rng(0)))
    for unit in range(3):
        expected = np.correlate(np.pad(x[0, :, unit], (6, 2)), parameters[:-1, unit]) + parameters[-1, unit]
        assert_allclose(y[0, :, unit], expected)


def test_an_output_depends_on_exactly_the_architectures_reach():
    architecture = Architecture(3, (8,), 2, "tanh", blocks=2, attention_every=2)
    network, inputs, (back, ahead) = random_network(architecture), normal(1, 120, 3), architecture.reach
    changed = inputs.copy()
    changed[0, 30] += 3
    differs = np.flatnonzero((network.logits(inputs) != network.logits(changed)).any(axis=1))
    assert (differs[0], differs[-1]) == (30 - ahead, 30 + back)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_ctc_matches_pytorchs_and_skips_a_run_with_too_many_phones(library):
    torch = pytest.importorskip("torch")
    states = np.array(
        [
            [0, 1, 2, 0, 1, 2, 3, 4, 5, 5],
            [4, 5, IGNORED, IGNORED, 6, 7, 8, 8, 8, 8],
            [1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
            [0, 3, 0, 3, 0, 3, 0, 3, 0, 3],
        ]
    )
    logits = 3 * normal(4, 8, 5)
    given = torch.tensor(logits, requires_grad=True)
    strings, logs = torch.tensor([0, 0, 1, 1, 3, 2, 0]), given[:3].log_softmax(2).transpose(0, 1)
    expected = torch.nn.functional.ctc_loss(logs, strings, [8] * 3, [3, 3, 1], blank=4, reduction="sum")
    expected.backward()
    fit, gradient = ctc_loss(*map(np.asarray if library == "numpy" else torch.tensor, (logits, states)))
    assert float(fit.cost) == pytest.approx(expected.item())
    assert_allclose(gradient, given.grad, atol=1e-9)
