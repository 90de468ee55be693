"""Quickprop."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat

from pipeline.base.arrays import Floats, filled, namespace
from pipeline.network.architecture import Architecture
from pipeline.network.sums import Sums
from pipeline.optim.methods import FULL_BATCH, adapted_rate
from pipeline.optim.rule import Rule, State


@dataclass(frozen=True)
class Quickprop(Rule):
    """Each weight jumps to the bottom of the parabola through its last two slopes (Fahlman, 1988).

        S = -G - weight_decay W;   Δ = Δ S / (S_last - S), but at most max_growth Δ;   W += Δ

    A plain step of `rate S / fan-in` is added unless the slope has turned against the last change. Each
    weight acts as if the others stood still, so the loss can leap, and batch noise ruins the parabolas.
    """

    sigmoid_initialization = "uniform"
    recipe_settings = FULL_BATCH | {"loss": "atanh", "slope_offset": 0.1, "weight_range": 0.7}

    max_growth: PositiveFloat = 1.75
    weight_decay: NonNegativeFloat = 1e-4

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        is_bounded = architecture.activation in ("sigmoid", "tanh")
        return adapted_rate(0.55 if is_bounded else 0.15, architecture)

    def initial_state(self, parameters: Floats) -> State:
        return {"slope": filled(parameters, parameters.shape, 0), "change": filled(parameters, parameters.shape, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        slope = -sums.gradient - self.weight_decay * parameters
        last_slope, change = state["slope"], state["change"]
        xp = namespace(slope)
        direction, flattening = xp.sign(change), last_slope - slope
        growth = slope / xp.where(flattening == 0, xp.inf, flattening)
        is_far = direction * slope > self.max_growth / (1 + self.max_growth) * direction * last_slope
        change *= xp.where(is_far, self.max_growth, growth)
        change += rate / len(parameters) * slope * (direction * slope >= 0)
        last_slope[:] = slope
        parameters += change
