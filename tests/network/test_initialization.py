import numpy as np
import pytest

from pipeline.network.initialization import SUITED_TO, initial_parameters
from pipeline.network.mlp import Architecture


def published(activation):
    architecture = Architecture(300, (200, 200), 100, activation, bottlenecks=(0, 50))
    return initial_parameters(architecture, SUITED_TO[activation], np.random.default_rng(0))


def test_sigmoid_networks_start_with_only_their_hidden_units_almost_off():
    first, bottleneck, second, output = layers = published("sigmoid")
    assert [layer[:-1].std() for layer in layers] == pytest.approx([0.1] * 4, rel=0.03)
    for hidden in (first, second):
        assert (hidden[-1].min(), hidden[-1].max()) == pytest.approx((-4.1, -3.9), abs=0.01)
    assert not bottleneck[-1].any()
    assert not output[-1].any()


def test_tanh_networks_start_with_glorot_weights_and_no_biases():
    for layer in published("tanh"):
        assert layer.dtype == np.float32
        assert layer[:-1].std() == pytest.approx(np.sqrt(2 / sum(layer[:-1].shape)), rel=0.03)
        assert not layer[-1].any()


def test_the_published_networks_have_the_published_sizes():
    def weights(width, bottleneck=0):
        shapes = Architecture(368, (width,) * 3, 135, "sigmoid", (0, bottleneck, bottleneck)).layer_shapes()
        return sum(shape.inputs * shape.outputs for shape in shapes)

    assert weights(1024) == 2_612_224
    others = [weights(256), weights(1536), weights(2048), weights(1024, 128), weights(1024, 64)]
    assert [round(100 * count / weights(1024), 1) for count in others] == [9.9, 210.2, 360.6, 39.8, 29.8]
