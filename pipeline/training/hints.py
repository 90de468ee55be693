"""Hints (after Suddarth and Kergosien): outputs that name the training speakers, for training only."""

from dataclasses import replace

import numpy as np

from pipeline.arrays import Floats
from pipeline.network.mlp import Network


def with_hint_outputs(network: Network, count: int) -> Network:
    """They follow the classes and start at zero. All layers but the last are shared with `network`."""
    if not count:
        return network
    *inner, last = network.parameters
    widened = np.pad(_by_frame(network), [(0, 0), (0, 0), (0, count)]).reshape(len(last), -1)
    return Network(replace(network.architecture, outputs=network.architecture.outputs + count), [*inner, widened])


def copy_class_outputs(hinted: Network, network: Network) -> None:
    """Bring `network` up to date with the `hinted` one that was made from it."""
    last = network.parameters[-1]
    last[:] = _by_frame(hinted)[:, :, : network.architecture.outputs].reshape(last.shape)


def _by_frame(network: Network) -> Floats:
    return network.parameters[-1].reshape(-1, network.architecture.stride, network.architecture.outputs)
