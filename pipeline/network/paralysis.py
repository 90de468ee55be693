"""Starting weights free of paralysis (after Drago and Ridella; the thresholds are a reconstruction).

A unit is paralysed if it is saturated on a pattern that the network gets wrong, for it then cannot learn
from that pattern. Only sigmoid and tanh units saturate.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.network.layers import Affine, Sigmoid, Tanh
from pipeline.network.mlp import Network

_THRESHOLD = 0.9
"""For a unit's output and the network's error alike, with outputs on a scale from -1 to 1."""
_SATURATED_BEYOND: dict[type, float] = {Tanh: np.arctanh(_THRESHOLD), Sigmoid: 2 * np.arctanh(_THRESHOLD)}
_SHRINK, _DRAWS_PER_SHRINK = 0.9, 10


def paralysed_units(network: Network, inputs: Floats, targets: Ints) -> dict[int, list[int]]:
    """By the number of their affine layer."""
    layers = _saturating_layers(network, inputs, targets)
    found = {layer.index: _saturated(layer.parameters, rows, limit).tolist() for layer, rows, limit in layers}
    return {index: units for index, units in found.items() if units}


def cure_paralysis(
    network: Network, inputs: Floats, targets: Ints, weight_range: float, random: np.random.Generator
) -> None:
    """Redraw the weights of paralysed units, first layer first, from a range that shrinks as draws fail."""
    draws = [np.zeros(parameters.shape[1], int) for parameters in network.parameters]
    # New weights change which patterns are wrong, so one pass may not be enough.
    while paralysed_units(network, inputs, targets):
        for layer, rows, limit in _saturating_layers(network, inputs, targets):
            parameters, drawn = layer.parameters, draws[layer.index]
            units = _saturated(parameters, rows, limit)
            while len(units):
                drawn[units] += 1
                ranges = weight_range * _SHRINK ** (drawn[units] // _DRAWS_PER_SHRINK)
                parameters[:, units] = random.uniform(-ranges, ranges, (len(parameters), len(units)))
                units = units[_saturated(parameters[:, units], rows, limit)]


def _saturating_layers(network: Network, inputs: Floats, targets: Ints) -> Iterator[tuple[Affine, Floats, float]]:
    """Each with its inputs on the wrong patterns, and the size of a sum that saturates its units."""
    is_wrong = 2 * network.largest_errors(inputs, targets) > _THRESHOLD
    output = Sigmoid() if network.architecture.output == "sigmoid" else None
    x = inputs
    for layer, following in pairwise([*network.layers, output]):
        if isinstance(layer, Affine) and type(following) in _SATURATED_BEYOND:
            rows = x[is_wrong.reshape(*x.shape[:2], -1).any(axis=2)]
            yield layer, rows, _SATURATED_BEYOND[type(following)]
        if layer:
            x = layer.forward(x, None)


def _saturated(parameters: Floats, rows: Floats, limit: float) -> Ints:
    return np.flatnonzero((np.abs(rows @ parameters[:-1] + parameters[-1]) > limit).any(axis=0))
