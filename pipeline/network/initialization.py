"""Starting weights."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Floats, Ints
from pipeline.base.phones import IGNORED
from pipeline.network.layers import Affine, Sigmoid, Tanh
from pipeline.network.mlp import ActivationName, Architecture, LayerShape, Network

_Normal = Literal["negative-bias", "zero-bias", "glorot", "he"]
Initialization = Literal[_Normal, "uniform", "paralysis-free", "scawi"]

SUITED_TO: dict[ActivationName, Initialization] = {
    "sigmoid": "negative-bias",
    "tanh": "glorot",
    "relu": "he",
    "silu": "he",
}

_SCAWI_SCALE = 1.3
_SCAWI_HIDDEN_POWER = 0.3


def initial_network(
    architecture: Architecture,
    initialization: Initialization,
    random: np.random.Generator,
    weight_range: float,
    sample: Callable[[], tuple[Floats, Ints]],
) -> Network:
    """Draw a network's starting weights.

    `scawi` and `paralysis-free` weights depend on the data, so they call `sample` for some training inputs
    (runs, positions, features) and their classes (runs, positions, frames).
    """
    draw = partial(initial_parameters, architecture, initialization, random, weight_range=weight_range)
    if initialization not in ("scawi", "paralysis-free"):
        return Network(architecture, draw())
    inputs, targets = sample()
    network = Network(architecture, draw(input_power=float(np.mean(np.square(inputs)))))
    if initialization == "paralysis-free":
        # The rows of other heads have no class to get wrong.
        other_rows = [(0, 0), (0, 0), (0, architecture.stride - targets.shape[2])]
        _cure_paralysis(network, inputs, np.pad(targets, other_rows, constant_values=IGNORED), weight_range, random)
    return network


def initial_parameters(
    architecture: Architecture,
    initialization: Initialization,
    random: np.random.Generator,
    *,
    weight_range: float = 0.3,
    input_power: float = 1.0,
) -> list[Floats]:
    """Draw one (inputs + 1, outputs) array per affine layer.

    Quadratic and feedback weights start at zero, so the network starts as it would without them.
    `paralysis-free` starts as `uniform`, within `weight_range`; `initial_network` does the rest. `scawi`
    (Drago and Ridella, 1992) needs the inputs' mean square, `input_power`.
    """
    parameters = []
    for number, shape in enumerate(architecture.layer_shapes()):
        squares = architecture.inputs if architecture.quadratic and number == 0 else 0
        shape = shape._replace(inputs=shape.inputs - squares)
        size = (shape.inputs + 1, shape.outputs)
        if shape.role == "feedback":
            layer = np.zeros(size)
        elif initialization in ("uniform", "paralysis-free"):
            layer = random.uniform(-weight_range, weight_range, size)
        elif initialization == "scawi":
            power = input_power if number == 0 else _SCAWI_HIDDEN_POWER
            layer = random.uniform(-1, 1, size) * _SCAWI_SCALE / np.sqrt(1 + shape.inputs * power)
        else:
            layer = _normal_layer(shape, initialization, random)
        parameters.append(np.vstack([layer[:-1], np.zeros((squares, shape.outputs)), layer[-1]], dtype=np.float32))
    return parameters


def _normal_layer(shape: LayerShape, initialization: _Normal, random: np.random.Generator) -> NDArray[np.float64]:
    """Draw normal weights and zero biases, but for `negative-bias`, which starts hidden units almost off."""
    weights = random.normal(0, _weight_std(shape, initialization), (shape.inputs, shape.outputs))
    biases = np.zeros(shape.outputs)
    if initialization == "negative-bias" and shape.role == "hidden":
        biases = random.uniform(-4.1, -3.9, shape.outputs)
    return np.vstack([weights, biases])


def _weight_std(shape: LayerShape, initialization: _Normal) -> float:
    match initialization:
        case "negative-bias" | "zero-bias":
            return 0.1
        case "glorot":
            return float(np.sqrt(2 / (shape.inputs + shape.outputs)))
        case "he":
            # A small output layer starts from nearly even posteriors.
            gain = {"hidden": 2, "output": 0.01, "filter": 4, "closing": 0.1}.get(shape.role, 1)
            return float(np.sqrt(gain / shape.inputs))


_THRESHOLD = 0.9
"""For a unit's output and the network's error alike, with outputs on a scale from -1 to 1."""
_SATURATED_BEYOND: dict[type, float] = {Tanh: np.arctanh(_THRESHOLD), Sigmoid: 2 * np.arctanh(_THRESHOLD)}
_SHRINK, _DRAWS_PER_SHRINK = 0.9, 10


def paralysed_units(network: Network, inputs: Floats, targets: Ints) -> dict[int, list[int]]:
    """Find the units that are saturated on a pattern that the network gets wrong, by their affine layer's number."""
    layers = _saturating_layers(network, inputs, targets)
    found = {layer.index: _saturated(layer.parameters, rows, limit).tolist() for layer, rows, limit in layers}
    return {index: units for index, units in found.items() if units}


def _cure_paralysis(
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
    """Yield each layer that can saturate, its inputs on the wrong patterns, and the sum that saturates a unit."""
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
