"""Starting weights."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Floats
from pipeline.network.architecture import ActivationName, Architecture, LayerShape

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


def initial_parameters(
    architecture: Architecture,
    initialization: Initialization,
    random: np.random.Generator,
    *,
    weight_range: float = 0.3,
    input_power: float = 1.0,
) -> list[Floats]:
    """Quadratic and feedback weights start at zero, so the network starts as it would without them.

    `paralysis-free` starts as `uniform`, within `weight_range`; `cure_paralysis` does the rest. `scawi`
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
    """Normal weights and zero biases, but for `negative-bias`, which starts hidden units almost off."""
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
            gain = {"hidden": 2, "output": 0.01}.get(shape.role, 1)
            return float(np.sqrt(gain / shape.inputs))
