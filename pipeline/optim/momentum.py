"""Backpropagation with momentum."""

from dataclasses import dataclass

from pipeline.base.arrays import Floats, filled
from pipeline.network.architecture import Architecture
from pipeline.network.sums import Sums
from pipeline.optim.methods import ON_LINE, adapted_rate
from pipeline.optim.rule import Decay, Rule, State


@dataclass(frozen=True)
class Momentum(Rule):
    """`Δ = momentum Δ - rate G;  W += Δ` (Rumelhart, Hinton and Williams, 1986).

    A steady gradient moves the weights `1 / (1 - momentum)` times as far as the rate says, so the two
    have to be tuned together, anew for each task.
    """

    sigmoid_initialization = "uniform"
    recipe_settings = ON_LINE

    momentum: Decay = 0.9

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        return adapted_rate(0.1, architecture) * min(1, 4 / batch_size)

    def initial_state(self, parameters: Floats) -> State:
        return {"change": filled(parameters, parameters.shape, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        momentum_step(parameters, sums.gradient, state["change"], rate, self.momentum)


def momentum_step(parameters: Floats, gradient: Floats, change: Floats, rate: float, momentum: float) -> None:
    """Overwrites `gradient`, and replaces the last `change` with this one."""
    gradient *= rate
    change *= momentum
    change -= gradient
    parameters += change
