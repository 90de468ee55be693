"""Starting weights."""

from typing import Literal

import numpy as np

from pipeline.arrays import Floats
from pipeline.network.architecture import ActivationName, Architecture, LayerShape

Initialization = Literal["negative-bias", "zero-bias", "glorot", "he"]

SUITED_TO: dict[ActivationName, Initialization] = {
    "sigmoid": "negative-bias",
    "tanh": "glorot",
    "relu": "he",
    "silu": "he",
}


def initial_parameters(
    architecture: Architecture, initialization: Initialization, random: np.random.Generator
) -> list[Floats]:
    """Normal weights and zero biases, but for `negative-bias`, which starts hidden units almost off."""
    parameters = []
    for shape in architecture.layer_shapes():
        weights = random.normal(0, _weight_std(shape, initialization), (shape.inputs, shape.outputs))
        biases = np.zeros(shape.outputs)
        if initialization == "negative-bias" and shape.role == "hidden":
            biases = random.uniform(-4.1, -3.9, shape.outputs)
        parameters.append(np.vstack([weights, biases], dtype=np.float32))
    return parameters


def _weight_std(shape: LayerShape, initialization: Initialization) -> float:
    match initialization:
        case "negative-bias" | "zero-bias":
            return 0.1
        case "glorot":
            return float(np.sqrt(2 / (shape.inputs + shape.outputs)))
        case "he":
            # A small output layer starts from nearly even posteriors.
            gain = {"hidden": 2, "output": 0.01}.get(shape.role, 1)
            return float(np.sqrt(gain / shape.inputs))
