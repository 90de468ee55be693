"""The shape of a network."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

ActivationName = Literal["sigmoid", "tanh", "relu", "silu"]


class LayerShape(NamedTuple):
    inputs: int
    outputs: int
    role: Literal["hidden", "bottleneck", "output"]


@dataclass(frozen=True)
class Architecture:
    """`bottlenecks[i]` is the width of a linear layer before hidden layer `i`, or 0 for none.

    An entry past the last hidden layer puts one before the output.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: ActivationName
    bottlenecks: tuple[int, ...] = ()

    def layer_shapes(self) -> list[LayerShape]:
        shapes = []
        inputs = self.inputs
        for index, width in enumerate([*self.hidden, self.outputs]):
            if index < len(self.bottlenecks) and self.bottlenecks[index]:
                shapes.append(LayerShape(inputs, self.bottlenecks[index], "bottleneck"))
                inputs = self.bottlenecks[index]
            shapes.append(LayerShape(inputs, width, "hidden" if index < len(self.hidden) else "output"))
            inputs = width
        return shapes

    def __str__(self) -> str:
        widths = [self.inputs, *(shape.outputs for shape in self.layer_shapes())]
        return f"{'-'.join(map(str, widths))}, {self.activation}"
