import numpy as np
import pytest
from numpy.testing import assert_allclose

from pipeline.network import kernels
from pipeline.network.layers import Silu, Tape
from pipeline.network.mlp import Architecture, Network
from tests.builders import random_network


@pytest.mark.parametrize("length", [1, 3, 48, 49, 170])
def test_compiled_inference_equals_that_of_numpy_in_double_precision(length):
    architecture = Architecture(6, (20,), 5, "silu", stride=2, blocks=2, attention_every=1)
    single = random_network(architecture, np.float32)
    double = Network(architecture, [layer.astype(np.float64) for layer in single.parameters])
    inputs = np.random.default_rng(0).standard_normal((2, length, 6), np.float32)
    assert_allclose(single.log_posteriors(inputs), double.log_posteriors(inputs.astype(np.float64)), atol=1e-4)


def test_silu_is_exact_to_rounding_at_any_magnitude_and_keeps_nan():
    x = np.array([*np.linspace(-100, 100, 20001), -1e9, 1e30, np.nan], np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        expected = x / (1 + np.exp(-x.astype(np.float64)))
    kernels.silu(x)
    assert_allclose(x, expected, rtol=1e-6, atol=1e-8)


def test_a_large_silu_trains_as_a_float64_one_does():
    x, tapes = (
        np.random.default_rng(0).normal(0, 8, (300, 1, 300)),
        [Tape([], np.random.default_rng(0)) for _ in range(2)],
    )
    assert_allclose(Silu().forward(x.astype(np.float32), tapes[0]), Silu().forward(x, tapes[1]), atol=1e-5)
    assert_allclose(tapes[0].saved[0], tapes[1].saved[0], atol=1e-5)
