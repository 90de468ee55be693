"""Franzini's adaptive rate."""

import math
from dataclasses import dataclass

from pydantic import PositiveFloat

from pipeline.base.arrays import Floats, filled
from pipeline.network.sums import Sums
from pipeline.optim.methods import FULL_BATCH, AdaptiveRate
from pipeline.optim.momentum import momentum_step
from pipeline.optim.rule import Decay, State

_LEAST_FACTOR = 0.5


@dataclass(frozen=True)
class Franzini(AdaptiveRate):
    """The rate follows the cosine `c` between this gradient and the last (a reconstruction of Franzini, 1987).

        eta *= max(0.5, growth sqrt((1 + c) / 2));   Δ = momentum Δ - eta G;   W += Δ

    The gradients of small batches are nearly orthogonal, so on them the rate dwindles to nothing.
    """

    recipe_settings = FULL_BATCH | {"loss": "franzini"}

    growth: PositiveFloat = 1.1
    momentum: Decay = 0.5

    def initial_state(self, parameters: Floats) -> State:
        return super().initial_state(parameters) | {"gradient": filled(parameters, parameters.shape, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        gradient, earlier = sums.gradient, state["gradient"]
        if norms := math.sqrt(float(gradient @ gradient) * float(earlier @ earlier)):
            cosine = max(-1, min(float(gradient @ earlier) / norms, 1))
            state["gain"] *= max(_LEAST_FACTOR, self.growth * math.sqrt((1 + cosine) / 2))
        earlier[:] = gradient
        momentum_step(parameters, gradient, state["change"], rate * state["gain"].item(), self.momentum)
