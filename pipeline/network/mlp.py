"""The multilayer perceptron."""

from pipeline.arrays import Floats
from pipeline.network.architecture import Architecture
from pipeline.network.layers import ACTIVATIONS, Affine, Dropout, Layer, Scale, Tape

_SIGMOID_SLOPE = 0.25
"""Among sigmoid layers, a linear bottleneck only trains if it is no steeper than they are."""


class Network:
    """`parameters` has one (inputs + 1, outputs) array per affine layer; training changes them in place."""

    def __init__(self, architecture: Architecture, parameters: list[Floats]) -> None:
        self.architecture = architecture
        self.parameters = parameters
        self._first = Affine(parameters[0], 0)
        self._others: list[Layer] = []
        for index, shape in enumerate(architecture.layer_shapes()):
            if index:
                self._others.append(Affine(parameters[index], index))
            if shape.role == "hidden":
                self._others += [ACTIVATIONS[architecture.activation], Dropout()]
            elif shape.role == "bottleneck" and architecture.activation == "sigmoid":
                self._others.append(Scale(_SIGMOID_SLOPE))

    def logits(self, inputs: Floats, tape: Tape | None = None) -> Floats:
        x = self._first.forward(inputs, tape)
        for layer in self._others:
            x = layer.forward(x, tape)
        return x

    def backward(self, delta: Floats, tape: Tape) -> None:
        """Fill `tape.sums` from the loss's gradient at the logits."""
        for layer in reversed(self._others):
            delta = layer.backward(delta, tape)
        self._first.record_sums(delta, tape)
