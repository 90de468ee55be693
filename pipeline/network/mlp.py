"""The multilayer perceptron."""

from pipeline.arrays import Floats
from pipeline.network.architecture import Architecture
from pipeline.network.layers import ACTIVATIONS, Affine, Dropout, Layer, Scale, Tape
from pipeline.network.loss import log_softmax
from pipeline.network.stacking import Join, Residual, RmsNorm

_SIGMOID_SLOPE = 0.25
"""Among sigmoid layers, a linear bottleneck only trains if it is no steeper than they are."""


class Network:
    """`parameters` has one (inputs + 1, outputs) array per affine layer; training changes them in place."""

    def __init__(self, architecture: Architecture, parameters: list[Floats]) -> None:
        self.architecture = architecture
        self.parameters = parameters
        self.layers: list[Layer] = []
        activation = [ACTIVATIONS[architecture.activation], Dropout()]
        distances = list(architecture.stack)
        for index, shape in enumerate(architecture.layer_shapes()):
            affine = Affine(parameters[index], index)
            match shape.role:
                case "hidden":
                    self.layers += [affine, *activation]
                case "bottleneck" if architecture.activation == "sigmoid":
                    self.layers += [affine, Scale(_SIGMOID_SLOPE)]
                case "widening":
                    narrowing = self.layers.pop()
                    self.layers.append(Residual([RmsNorm(), narrowing, Join(distances.pop(0)), affine, *activation]))
                    self.layers += [] if distances else [RmsNorm()]
                case _:
                    self.layers.append(affine)

    def logits(self, inputs: Floats, tape: Tape | None = None) -> Floats:
        """From (runs, positions, inputs) to (runs * positions * stride, outputs), in time order within each run."""
        x = inputs
        for layer in self.layers:
            x = layer.forward(x, tape)
        return x.reshape(-1, self.architecture.outputs)

    def log_posteriors(self, inputs: Floats) -> Floats:
        return log_softmax(self.logits(inputs))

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
