"""Vogl's adaptive rate."""

from dataclasses import dataclass

from pipeline.base.arrays import Floats, filled
from pipeline.network.sums import Sums
from pipeline.optim.methods import AdaptiveRate
from pipeline.optim.rule import Decay, Growth, Shrinkage, State


@dataclass(frozen=True)
class Vogl(AdaptiveRate):
    """Tries `Δ = momentum Δ - eta G` (Vogl et al., 1988, with the constants of MATLAB's `traingdx`).

    If the loss falls, `eta *= growth`. If it rises more than `tolerance` times, the step is dropped,
    `eta *= shrinkage`, and momentum is off until the loss falls again. Every dropped step costs an epoch,
    and a first rate that is too high can saturate the units while still lowering the loss.
    """

    momentum: Decay = 0.9
    growth: Growth = 1.05
    shrinkage: Shrinkage = 0.7
    tolerance: Growth = 1.04

    def initial_state(self, parameters: Floats) -> State:
        return super().initial_state(parameters) | {"momentum": filled(parameters, 1, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        assert sums.cost_after is not None
        change = state["momentum"] * state["change"] - rate * state["gain"] * sums.gradient
        cost = sums.cost_after(change)
        if cost < sums.cost:
            state["gain"] *= self.growth
            state["momentum"][:] = self.momentum
        if cost <= self.tolerance * sums.cost:
            state["change"][:] = change
            parameters += change
        else:
            state["gain"] *= self.shrinkage
            state["momentum"][:] = 0
