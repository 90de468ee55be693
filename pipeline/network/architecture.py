"""The shape of a network."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

ActivationName = Literal["sigmoid", "tanh", "relu", "silu"]
OutputName = Literal["softmax", "sigmoid"]
JOINED_POSITIONS = 3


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
