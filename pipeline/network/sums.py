"""What an update rule learns about a batch."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Floats


@dataclass
class Sums:
    """Sums over a batch's rows for one affine layer, so the parts of a batch simply add up.

    `gradient` is that of the summed loss, laid out like the parameters. `inputs` is the sum of the
    layer's inputs, where the rule asks for it.
    """

    gradient: Floats
    inputs: Floats | None
    rows: int = 0

    @classmethod
    def for_layer(cls, parameters: Floats, *, with_inputs: bool = False) -> "Sums":
        inputs = np.zeros(len(parameters) - 1, parameters.dtype) if with_inputs else None
        return cls(np.zeros_like(parameters), inputs)

    def record(self, inputs: Floats, delta: Floats) -> None:
        self.rows = len(inputs)
        ones = np.ones(self.rows, delta.dtype)
        np.matmul(inputs.T, delta, out=self.gradient[:-1])
        np.matmul(ones, delta, out=self.gradient[-1])
        if self.inputs is not None:
            np.matmul(ones, inputs, out=self.inputs)

    def add(self, other: "Sums") -> None:
        self.rows += other.rows
        self.gradient += other.gradient
        if self.inputs is not None and other.inputs is not None:
            self.inputs += other.inputs
