"""What an update rule learns about a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Floats


@dataclass
class Sums:
    """Sums over a batch's rows for one affine layer, so the parts of a batch simply add up.

    `gradient` is that of the summed loss, laid out like the parameters. `inputs` is the sum of the
    layer's inputs and `energy` that of their squares, where the rule asks for them.

    A rule that sees the whole network also gets the batch's summed loss as `cost`, and `cost_after`, which
    gives that of the same batch if a change were added to the parameters.
    """

    gradient: Floats
    inputs: Floats | None
    rows: int = 0
    energy: float | None = None
    cost: float = 0.0
    cost_after: Callable[[Floats], float] | None = None

    @classmethod
    def for_layer(cls, parameters: Floats, *, with_inputs: bool = False, with_energy: bool = False) -> "Sums":
        inputs = np.zeros(len(parameters) - 1, parameters.dtype) if with_inputs else None
        return cls(np.zeros_like(parameters), inputs, energy=0.0 if with_energy else None)

    def record(self, inputs: Floats, delta: Floats) -> None:
        self.rows = len(inputs)
        if self.energy is not None:
            self.energy = float(np.vdot(inputs, inputs))
        if self.inputs is not None:
            np.matmul(np.ones(self.rows, delta.dtype), inputs, out=self.inputs)
        if self.rows == 1:
            # For a single row, matmul does not use the BLAS and is several times slower.
            np.dot(inputs.T, delta, out=self.gradient[:-1])
            self.gradient[-1] = delta[0]
        else:
            np.matmul(inputs.T, delta, out=self.gradient[:-1])
            np.matmul(np.ones(self.rows, delta.dtype), delta, out=self.gradient[-1])

    def add(self, other: "Sums") -> None:
        self.rows += other.rows
        self.gradient += other.gradient
        if self.inputs is not None and other.inputs is not None:
            self.inputs += other.inputs
        if self.energy is not None and other.energy is not None:
            self.energy += other.energy

    def shrink_to(self, rows: int) -> None:
        """Become the sums of a smaller batch with the same means."""
        share, self.rows = rows / self.rows, rows
        self.gradient *= share
        if self.inputs is not None:
            self.inputs *= share
        if self.energy is not None:
            self.energy *= share
