"""The multilayer perceptron: its shape, its forward and backward passes, and its arrays in a file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Device, Floats, Ints, namespace
from pipeline.base.phones import IGNORED
from pipeline.network.layers import (
    ACTIVATIONS,
    JOINED_POSITIONS,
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
from pipeline.network.losses import OutputName, log_softmax

ActivationName = Literal["sigmoid", "tanh", "relu", "silu"]


class LayerShape(NamedTuple):
    """A stacked block is a `narrowing` layer followed by a `widening` one. A `feedback` layer links hidden units."""

    inputs: int
    outputs: int
    role: Literal["hidden", "feedback", "bottleneck", "narrowing", "widening", "output"]


@dataclass(frozen=True)
class Architecture:
    """Hidden layers, then any blocks stacked over time, then the output layer.

    Attributes:
        bottlenecks: Entry `i` is the width of a linear layer before hidden layer `i`, or 0 for none. An
            entry past the last hidden layer puts one before the output.
        stack: One block per entry `d`. It narrows its input to `stack_width`, joins positions t - d, t
            and t + d, widens them again, and adds the result to its input.
        stride: The network runs on every `stride`-th frame and gives the outputs of that many frames.
        output: Sigmoid outputs give posteriors when they are scaled to add up to 1.
        quadratic: The first layer also takes the square of each input.
        recurrent: The units of the last hidden layer feed each other.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: ActivationName
    bottlenecks: tuple[int, ...] = ()
    stack: tuple[int, ...] = ()
    stack_width: int = 0
    stride: int = 1
    output: OutputName = "softmax"
    quadratic: bool = False
    recurrent: bool = False

    def layer_shapes(self) -> list[LayerShape]:
        shapes = []
        width = 2 * self.inputs if self.quadratic else self.inputs
        for index, outputs in enumerate([*self.hidden, self.stride * self.outputs]):
            is_output = index == len(self.hidden)
            if is_output:
                narrowing = LayerShape(width, self.stack_width, "narrowing")
                widening = LayerShape(JOINED_POSITIONS * self.stack_width, width, "widening")
                shapes += [narrowing, widening] * len(self.stack)
            if index < len(self.bottlenecks) and self.bottlenecks[index]:
                shapes.append(LayerShape(width, self.bottlenecks[index], "bottleneck"))
                width = self.bottlenecks[index]
            shapes.append(LayerShape(width, outputs, "output" if is_output else "hidden"))
            if self.recurrent and index == len(self.hidden) - 1:
                shapes.append(LayerShape(outputs, outputs, "feedback"))
            width = outputs
        return shapes

    def __str__(self) -> str:
        inner = [shape.outputs for shape in self.layer_shapes() if shape.role in ("hidden", "bottleneck")]
        text = f"{'-'.join(map(str, [self.inputs, *inner, self.outputs]))}, {self.activation}"
        text += ", quadratic" * self.quadratic + ", recurrent" * self.recurrent
        text += ", sigmoid outputs" * (self.output == "sigmoid")
        return f"{text}, {len(self.stack)} blocks stacked over time" if self.stack else text


_SIGMOID_SLOPE = 0.25
"""Among sigmoid layers, a linear bottleneck only trains if it is no steeper than they are."""


class Network:
    """`parameters` has one (inputs + 1, outputs) array per affine layer; training changes them in place."""

    def __init__(self, architecture: Architecture, parameters: list[Floats], units: Layer | None = None) -> None:
        self.architecture = architecture
        self.parameters = parameters
        self.layers: list[Layer] = [Squares()] if architecture.quadratic else []
        activation = [units or ACTIVATIONS[architecture.activation], Dropout()]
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
        logits, targets = self.logits(inputs), targets.reshape(-1)
        errors = np.exp(_log_sigmoid(logits) if self.architecture.output == "sigmoid" else log_softmax(logits))
        errors[np.arange(len(targets)), targets] -= 1
        return np.where(targets != IGNORED, np.abs(errors).max(axis=1), 0)

    def warnings(self) -> list[str]:
        """Return a sentence for each layer that has had trouble in training."""
        return [layer.warning() for layer in self.layers if isinstance(layer, Recurrent) and layer.unsettled]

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
