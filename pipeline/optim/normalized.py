"""Normalized backpropagation."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from pipeline.base.arrays import Floats, filled, number
from pipeline.network.architecture import Architecture
from pipeline.network.sums import Sums
from pipeline.optim.methods import ON_LINE
from pipeline.optim.momentum import momentum_step
from pipeline.optim.rule import Decay, Rule, State

_MOST_MOMENTUM = 0.9


@dataclass(frozen=True)
class NormalizedBackpropagation(Rule):
    """Each layer's rate follows the energy `s` of its inputs `z` (Monte, Arcusa, Mariño and Lleida, 1991).

        s += beta (1 + |z|² - s);   eta = rate / s;   Δ = sqrt(eta) Δ - eta G;   W += Δ

    The 1 is the bias's input. It and a cap of 0.9 on the momentum are additions, without which quiet
    inputs make the weights grow without bound. So is the use of batches: `s` takes the batch's mean, and
    the gradient counts as that of at most `most_rows` patterns. It needs standardized inputs, and no
    tuning only while batches are small.
    """

    needs_input_energy = True
    sigmoid_initialization = "uniform"
    recipe_settings = ON_LINE

    beta: Annotated[float, Field(gt=0, le=1)] = 0.1
    initial_energy: PositiveFloat = 2.0
    momentum: Literal["sqrt-eta", "eta"] | Decay = "sqrt-eta"
    most_rows: PositiveInt = 10

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        return 1.0

    def initial_state(self, parameters: Floats) -> State:
        return {"energy": filled(parameters, 1, self.initial_energy), "change": filled(parameters, parameters.shape, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        assert sums.energy is not None
        energy = (1 - self.beta) * number(state["energy"]) + self.beta * (1 + number(sums.energy) / sums.rows)
        state["energy"][:] = energy
        eta = rate / energy
        share = min(1, self.most_rows / sums.rows)
        momentum_step(parameters, sums.gradient, state["change"], share * eta, self._momentum(eta))

    def _momentum(self, eta: float) -> float:
        if isinstance(self.momentum, str):
            free: float = eta if self.momentum == "eta" else eta**0.5
            # Not `min`, which would wait for a device.
            return free - (free - _MOST_MOMENTUM) * (free > _MOST_MOMENTUM)
        return self.momentum
