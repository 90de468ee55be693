"""Franzini's adaptive rate."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveFloat

from pipeline.arrays import Floats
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
        return super().initial_state(parameters) | {"gradient": np.zeros_like(parameters)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        gradient, earlier = sums.gradient, state["gradient"]
        if norms := np.linalg.norm(gradient) * np.linalg.norm(earlier):
            cosine = np.clip(np.vdot(gradient, earlier) / norms, -1, 1)
            state["gain"] *= max(_LEAST_FACTOR, self.growth * np.sqrt((1 + cosine) / 2))
        earlier[:] = gradient
        momentum_step(parameters, gradient, state["change"], rate * state["gain"].item(), self.momentum)
