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
from pipeline.network.sequence import (
    ATTENTION_AHEAD,
    ATTENTION_BACK,
    FILTER_AHEAD,
    FILTER_BACK,
    FILTER_TAPS,
    HEAD_SLOPES,
    Attention,
    Filter,
    Gate,
)

ActivationName = Literal["sigmoid", "tanh", "relu", "silu"]
_BranchRole = Literal["gate", "filter", "attention", "expanding", "closing"]
_EXPANSION = 3


class LayerShape(NamedTuple):
    """The size and the role of one affine layer.

    A stacked block is a `narrowing` layer followed by a `widening` one. A `feedback` layer links hidden units.
    Each branch of a gated block opens with a `gate`, `attention` or `expanding` layer, and has a `closing` one.
    """

    inputs: int
    outputs: int
    role: Literal["hidden", "feedback", "bottleneck", "narrowing", "widening", "output", _BranchRole]


@dataclass(frozen=True)
class Architecture:
    """The shape of a network: hidden layers, then any blocks stacked over time, then the output layer.

    Args:
        inputs: The number of features at each position.
        hidden: The width of each hidden layer.
        outputs: The number of classes.
        activation: That of the hidden layers and the blocks.
        bottlenecks: Entry `i` is the width of a linear layer before hidden layer `i`, or 0 for none. An
            entry past the last hidden layer puts one before the output.
        stack: One block per entry `d`. It narrows its input to `stack_width`, joins positions t - d, t
            and t + d, widens them again, and adds the result to its input.
        stack_width: The width to which a block narrows.
        stride: The network runs on every `stride`-th frame and gives the outputs of that many frames.
        output: Sigmoid outputs give posteriors when they are scaled to add up to 1.
        quadratic: The first layer also takes the square of each input.
        recurrent: The units of the last hidden layer feed each other.
        blocks: The number of gated blocks, which follow any stacked ones. Each adds to its input a filter over time
            of gated units, then perhaps attention, and then an MLP.
        attention_every: Every such gated block has attention; with 0, none has.

    Example:
        >>> architecture = Architecture(640, (1024, 1024), 135, "sigmoid", bottlenecks=(0, 0, 80))
        >>> print(architecture)
        640-1024-1024-80-135, sigmoid
        >>> architecture.layer_shapes()[2]
        LayerShape(inputs=1024, outputs=80, role='bottleneck')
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
    blocks: int = 0
    attention_every: int = 0

    @property
    def reach(self) -> tuple[int, int]:
        """How many positions before and after its own an output depends on."""
        stacked, attending = sum(self.stack), self.attention_every and self.blocks // self.attention_every
        return (
            stacked + self.blocks * FILTER_BACK + attending * ATTENTION_BACK,
            stacked + self.blocks * FILTER_AHEAD + attending * ATTENTION_AHEAD,
        )

    def _gated_block(self, number: int, width: int) -> list[LayerShape]:
        shapes = [LayerShape(width, 2 * width, "gate"), LayerShape(FILTER_TAPS, width, "filter")]
        shapes.append(LayerShape(width, width, "closing"))
        if self.attention_every and number % self.attention_every == 0:
            attended = len(HEAD_SLOPES) * max(width // 4, 1)
            shapes += [LayerShape(width, 3 * attended, "attention"), LayerShape(attended, width, "closing")]
        inner = _EXPANSION * width
        return [*shapes, LayerShape(width, inner, "expanding"), LayerShape(inner, width, "closing")]

    def layer_shapes(self) -> list[LayerShape]:
        """List the affine layers, in the order of a network's parameters."""
        shapes = []
        width = 2 * self.inputs if self.quadratic else self.inputs
        for index, outputs in enumerate([*self.hidden, self.stride * self.outputs]):
            is_output = index == len(self.hidden)
            if is_output:
                narrowing = LayerShape(width, self.stack_width, "narrowing")
                widening = LayerShape(JOINED_POSITIONS * self.stack_width, width, "widening")
                shapes += [narrowing, widening] * len(self.stack)
                shapes += [shape for number in range(self.blocks) for shape in self._gated_block(number + 1, width)]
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
        text += f", {len(self.stack)} blocks stacked over time" * bool(self.stack)
        return text + f", {self.blocks} gated blocks" * bool(self.blocks)


_SIGMOID_SLOPE = 0.25
"""Among sigmoid layers, a linear bottleneck only trains if it is no steeper than they are."""


class Network:
    """A multilayer perceptron with its weights. Its inputs are (runs, positions, features).

    Args:
        architecture: Its shape.
        parameters: One (inputs + 1, outputs) array per affine layer, with the biases as the last row. Training
            changes them in place.
        units: A layer to use for the architecture's activation, if not the usual one.

    Example:
        >>> weights = np.array([[1.0, 0.0], [0.0, 0.0]])
        >>> network = Network(Architecture(1, (), 2, "relu"), [weights])
        >>> np.exp(network.log_posteriors(np.log([[[1.0], [3.0]]])))
        array([[0.5 , 0.5 ],
               [0.75, 0.25]])
    """

    def __init__(self, architecture: Architecture, parameters: list[Floats], units: Layer | None = None) -> None:
        self.architecture = architecture
        self.parameters = parameters
        self.layers: list[Layer] = [Squares()] if architecture.quadratic else []
        activation = [units or ACTIVATIONS[architecture.activation], Dropout()]
        distances = list(architecture.stack)
        branch: list[Layer] = []
        for index, shape in enumerate(shapes := architecture.layer_shapes()):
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
                case "gate":
                    branch = [affine, Gate()]
                case "filter":
                    branch += [Filter(parameters[index], index), activation[0]]
                case "attention":
                    branch = [affine, Attention()]
                case "expanding":
                    branch = [affine, activation[0]]
                case "closing":
                    self.layers.append(Residual([RmsNorm(), *branch, affine, Dropout()]))
                    self.layers += [RmsNorm()] if shapes[index + 1].role in ("bottleneck", "output") else []
                case _:
                    self.layers.append(affine)

    def on(self, device: Device) -> Network:
        """Return the network with its weights on `device`."""
        return Network(self.architecture, [device.put(layer) for layer in self.parameters])

    def logits(self, inputs: Floats, tape: Tape | None = None) -> Floats:
        """Compute the logits (runs * positions * stride, outputs), in time order within each run.

        With a `tape`, the pass is one of training, which `backward` can follow.
        """
        x = inputs
        for layer in self.layers:
            x = layer.forward(x, tape)
        return x.reshape(-1, self.architecture.outputs)

    def hidden_features(self, inputs: Floats) -> Floats:
        """Compute what the output layer takes: (runs * positions, units)."""
        x = inputs
        for layer in self.layers[:-1]:
            x = layer.forward(x, None)
        return x.reshape(-1, x.shape[-1])

    def log_posteriors(self, inputs: Floats) -> Floats:
        """Compute the log posteriors of the classes, laid out like `logits`."""
        return self.normalized(self.logits(inputs))

    def normalized(self, logits: Floats) -> Floats:
        """Turn logits, which may be overwritten, into log posteriors. Sigmoid outputs are scaled to add up to 1."""
        return log_softmax(_log_sigmoid(logits) if self.architecture.output == "sigmoid" else logits)

    def largest_errors(self, inputs: Floats, targets: Ints) -> Floats:
        """Measure how far each row's worst output is from its target of 0 or 1. Rows without a class get 0."""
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
    """Return a network's weights under their names in a model file."""
    precision = np.float16 if half_precision else np.float32
    return {f"layer.{number}": layer.astype(precision) for number, layer in enumerate(network.parameters)}


def read_network(arrays: Arrays, shape: Mapping[str, Any]) -> Network:
    """Build a network from a model file's arrays. `shape` holds the fields of its Architecture."""
    fields: dict[str, Any] = {key: tuple(value) if isinstance(value, list) else value for key, value in shape.items()}
    architecture = Architecture(**fields)
    count = len(architecture.layer_shapes())
    return Network(architecture, [arrays[f"layer.{number}"].astype(np.float32) for number in range(count)])
