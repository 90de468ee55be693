"""Hints (after Suddarth and Kergosien): outputs that name the training speakers, for training only."""

from dataclasses import replace

import numpy as np

from pipeline.arrays import Floats, to_host
from pipeline.network.mlp import Network


def with_hint_outputs(network: Network, count: int) -> Network:
    """They follow the classes and start at zero."""
    if not count:
        return network
    *inner, last = network.parameters
    widened = np.pad(_by_frame(network), [(0, 0), (0, 0), (0, count)]).reshape(len(last), -1)
    return Network(replace(network.architecture, outputs=network.architecture.outputs + count), [*inner, widened])


def copy_without_hints(trained: Network, network: Network) -> None:
    """Bring `network` up to date with the one that was `trained` in its place, on whatever device."""
    class_outputs = _by_frame(trained)[:, :, : network.architecture.outputs]
    for layer, source in zip(network.parameters, [*trained.parameters[:-1], class_outputs], strict=True):
        layer[:] = to_host(source).reshape(layer.shape)


def _by_frame(network: Network) -> Floats:
    return network.parameters[-1].reshape(-1, network.architecture.stride, network.architecture.outputs)
