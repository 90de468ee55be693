"""What an update rule learns about a batch."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.base.arrays import Floats, filled, namespace


@dataclass
class Sums:
    """Sums over a batch's rows for one affine layer, so the parts of a batch simply add up.

    `gradient` is that of the summed loss, laid out like the parameters. `inputs` is the sum of the
    layer's inputs and `energy`, of shape (1,), that of their squares, where the rule asks for them.

    A rule that sees the whole network also gets the batch's summed loss as `cost`, and `cost_after`, which
    gives that of the same batch if a change were added to the parameters.
    """

    gradient: Floats
    inputs: Floats | None
    rows: int = 0
    energy: Floats | None = None
    cost: float = 0.0
    cost_after: Callable[[Floats], float] | None = None

    @classmethod
    def for_layer(cls, parameters: Floats, *, with_inputs: bool = False, with_energy: bool = False) -> "Sums":
        inputs = filled(parameters, len(parameters) - 1, 0) if with_inputs else None
        energy = filled(parameters, 1, 0) if with_energy else None
        return cls(namespace(parameters).zeros_like(parameters), inputs, energy=energy)

    def arrays(self) -> list[Floats]:
        return [array for array in (self.gradient, self.inputs, self.energy) if array is not None]

    def record(self, inputs: Floats, delta: Floats) -> None:
        xp, self.rows = namespace(inputs), len(inputs)
        if self.energy is not None:
            flat = inputs.reshape(-1)
            self.energy[0] = flat @ flat
        if self.inputs is not None:
            _sum_rows(inputs, self.inputs)
        if self.rows == 1:
            # For a single row, matmul does not use the BLAS and is several times slower.
            xp.multiply(inputs.T, delta, out=self.gradient[:-1])
            self.gradient[-1] = delta[0]
        else:
            xp.matmul(inputs.T, delta, out=self.gradient[:-1])
            _sum_rows(delta, self.gradient[-1])

    def add(self, other: "Sums") -> None:
        self.rows += other.rows
        for total, part in zip(self.arrays(), other.arrays(), strict=True):
            total += part

    def shrink_to(self, rows: int) -> None:
        """Become the sums of a smaller batch with the same means."""
        share, self.rows = rows / self.rows, rows
        for total in self.arrays():
            total *= share


def _sum_rows(rows: Floats, out: Floats) -> None:
    """The BLAS is faster than `sum`. The ones are a matrix, as PyTorch would resize `out` for a vector."""
    namespace(rows).matmul(filled(rows, (1, len(rows)), 1), rows, out=out[None])
