"""The multilayer perceptron."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Device, Floats, Ints, namespace
from pipeline.base.phones import IGNORED
from pipeline.network.architecture import Architecture
from pipeline.network.layers import (
    ACTIVATIONS,
    Affine,
    Dropout,
    Join,
    Layer,
    Recurrent,
    Residual,
    RmsNorm,
    Scale,
    Squares,
    Tape,
)
from pipeline.network.losses import log_softmax

_SIGMOID_SLOPE = 0.25
"""Among sigmoid layers, a linear bottleneck only trains if it is no steeper than they are."""


class Network:
    """`parameters` has one (inputs + 1, outputs) array per affine layer; training changes them in place."""

    def __init__(self, architecture: Architecture, parameters: list[Floats]) -> None:
        self.architecture = architecture
        self.parameters = parameters
        self.layers: list[Layer] = [Squares()] if architecture.quadratic else []
        activation = [ACTIVATIONS[architecture.activation], Dropout()]
        distances = list(architecture.stack)
        for index, shape in enumerate(architecture.layer_shapes()):
            affine = Affine(parameters[index], index)
            match shape.role:
                case "hidden":
                    self.layers += [affine, *activation]
                case "feedback":
                    self.layers[-len(activation)] = Recurrent(affine, activation[0])
                case "bottleneck" if architecture.activation == "sigmoid":
                    self.layers += [affine, Scale(_SIGMOID_SLOPE)]
                case "widening":
                    narrowing = self.layers.pop()
                    self.layers.append(Residual([RmsNorm(), narrowing, Join(distances.pop(0)), affine, *activation]))
                    self.layers += [] if distances else [RmsNorm()]
                case _:
                    self.layers.append(affine)

    def on(self, device: Device) -> "Network":
        return Network(self.architecture, [device.put(layer) for layer in self.parameters])

    def logits(self, inputs: Floats, tape: Tape | None = None) -> Floats:
        """From (runs, positions, inputs) to (runs * positions * stride, outputs), in time order within each run."""
        x = inputs
        for layer in self.layers:
            x = layer.forward(x, tape)
        return x.reshape(-1, self.architecture.outputs)

    def hidden_features(self, inputs: Floats) -> Floats:
        """What the output layer takes, (runs * positions, units)."""
        x = inputs
        for layer in self.layers[:-1]:
            x = layer.forward(x, None)
        return x.reshape(-1, x.shape[-1])

    def log_posteriors(self, inputs: Floats) -> Floats:
        """The log posteriors of the classes, laid out like `logits`."""
        return self.normalized(self.logits(inputs))

    def normalized(self, logits: Floats) -> Floats:
        """Turn logits, which may be overwritten, into log posteriors. Sigmoid outputs are scaled to add up to 1."""
        return log_softmax(_log_sigmoid(logits) if self.architecture.output == "sigmoid" else logits)

    def largest_errors(self, inputs: Floats, targets: Ints) -> Floats:
        """For each row, how far the worst output is from its target of 0 or 1. Rows without a class get 0."""
        logits = self.logits(inputs)
        errors = np.exp(_log_sigmoid(logits) if self.architecture.output == "sigmoid" else log_softmax(logits))
        errors[np.arange(len(targets)), np.maximum(targets, 0)] -= 1
        return np.where(targets > IGNORED, np.abs(errors).max(axis=1), 0)

    def backward(self, delta: Floats, runs: int, tape: Tape) -> None:
        """Fill `tape.sums` from the loss's gradient at the logits."""
        delta = delta.reshape(runs, -1, self.parameters[-1].shape[1])
        first, *others = self.layers
        for layer in reversed(others):
            delta = layer.backward(delta, tape)
        if isinstance(first, Affine):
            first.record_sums(delta, tape)
        else:
            first.backward(delta, tape)


def _log_sigmoid(logits: Floats) -> Floats:
    xp = namespace(logits)
    logs: Floats = -xp.logaddexp(xp.zeros_like(logits), -logits)
    return logs


Arrays = dict[str, NDArray[Any]]


def network_arrays(network: Network, *, half_precision: bool = False) -> Arrays:
    precision = np.float16 if half_precision else np.float32
    return {f"layer.{number}": layer.astype(precision) for number, layer in enumerate(network.parameters)}


def read_network(arrays: Arrays, shape: Mapping[str, Any]) -> Network:
    """`shape` holds the fields of its Architecture."""
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in shape.items()}
    architecture = Architecture(**fields)
    count = len(architecture.layer_shapes())
    return Network(architecture, [arrays[f"layer.{number}"].astype(np.float32) for number in range(count)])
