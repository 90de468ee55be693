"""Adaptive momentum backpropagation."""

from dataclasses import dataclass

from pipeline.base.arrays import Floats, filled
from pipeline.network.sums import Sums
from pipeline.optim.methods import FULL_BATCH, AdaptiveRate
from pipeline.optim.rule import Growth, Shrinkage, State


@dataclass(frozen=True)
class Ambp(AdaptiveRate):
    """Conjugate gradients with an adaptive rate for a line search (a reconstruction of Drago and Ridella).

        beta = max(0, G·(G - G_last) / |G_last|²);   Δ = beta (eta / eta_last) Δ - eta G

    A `Δ` that points uphill becomes `-eta G`. If the loss falls, `eta *= growth`; otherwise the step and
    the momentum are dropped, and `eta *= shrinkage`. It never climbs, so only a restart gets it out of a
    local minimum.
    """

    sigmoid_initialization = "paralysis-free"
    recipe_settings = FULL_BATCH | {"schedule": "restarts"}

    growth: Growth = 1.05
    shrinkage: Shrinkage = 0.7

    def initial_state(self, parameters: Floats) -> State:
        # A direction is a change over its rate, which spares keeping the last rate.
        arrays = {
            "direction": filled(parameters, parameters.shape, 0),
            "gradient": filled(parameters, parameters.shape, 0),
        }
        return {"gain": filled(parameters, 1, 1), **arrays}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        assert sums.cost_after is not None
        gradient, earlier, direction = sums.gradient, state["gradient"], state["direction"]
        energy = float(earlier @ earlier)
        direction *= max(0, float(gradient @ (gradient - earlier)) / energy) if energy else 0
        direction -= gradient
        if not direction @ gradient < 0:
            direction[:] = -gradient
        earlier[:] = gradient
        change = rate * state["gain"] * direction
        if sums.cost_after(change) < sums.cost:
            parameters += change
            state["gain"] *= self.growth
        else:
            direction[:] = 0
            state["gain"] *= self.shrinkage
