"""A second head for training only: each position also names the phones before and after its own.

The hidden layers must then tell contexts apart, as with triphone targets, and the model keeps its outputs.
"""

from dataclasses import replace

import numpy as np

from pipeline.arrays import Ints
from pipeline.labels import Labels
from pipeline.network.loss import as_side_targets
from pipeline.network.mlp import Network
from pipeline.phones import IGNORED, STATES_PER_PHONE

NEIGHBOURS = 2
"""The head is laid out as this many more frames of output per position."""


def neighbour_targets(labels: Labels) -> Ints:
    """(frames, 2): the last state of the phone before, and the first state of the phone after."""
    spans = labels.phones.index_of_frames(len(labels.states))
    padded = np.pad(labels.phones.phone, 1, constant_values=IGNORED)
    phones = np.where(spans[:, None] == IGNORED, IGNORED, padded[np.stack([spans, spans + 2], axis=1)])
    states = np.where(phones == IGNORED, IGNORED, STATES_PER_PHONE * phones + [STATES_PER_PHONE - 1, 0])
    return as_side_targets(states.astype(np.int16))


def without_neighbour_head(network: Network) -> Network:
    architecture = replace(network.architecture, stride=network.architecture.stride - NEIGHBOURS)
    *inner, last = network.parameters
    return Network(architecture, [*inner, last[:, : architecture.stride * architecture.outputs].copy()])
