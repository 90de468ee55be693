"""The variants of backpropagation that were compared in 1991, and two more of that period."""

import math
from abc import ABC
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from pipeline.base.arrays import Floats, filled, namespace, number
from pipeline.network.initialization import Initialization
from pipeline.network.layers import Sums
from pipeline.network.mlp import Architecture
from pipeline.optim.rule import Decay, Growth, Rule, Shrinkage, State

ON_LINE: dict[str, Any] = {"loss": "squared", "batch_size": 1, "schedule": "constant"}
FULL_BATCH: dict[str, Any] = ON_LINE | {"batch_size": 0, "epochs": 200}

_PUBLISHED_WIDTH = 32


def adapted_rate(rate: float, architecture: Architecture) -> float:
    """Scale down a rate for a few sigmoid units, as more units or steeper ones make the loss curve more sharply."""
    rate *= min(1, _PUBLISHED_WIDTH / max(architecture.hidden, default=1))
    return rate if architecture.activation == "sigmoid" else rate / 4


class AdaptiveRate(Rule, ABC):
    """One rate for the whole network, `eta = rate * gain`, where the rule adapts the gain."""

    sees_whole_network = True
    sigmoid_initialization: ClassVar[Initialization | None] = "uniform"
    recipe_settings = FULL_BATCH

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        return adapted_rate(0.002, architecture)

    def initial_state(self, parameters: Floats) -> State:
        return {"gain": filled(parameters, 1, 1), "change": filled(parameters, parameters.shape, 0)}


@dataclass(frozen=True)
class Momentum(Rule):
    """Backpropagation with momentum (Rumelhart, Hinton and Williams, 1986).

        Δ = momentum Δ - rate G;   W += Δ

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
    """Take a step with momentum. It overwrites `gradient`, and replaces the last `change` with this one."""
    gradient *= rate
    change *= momentum
    change -= gradient
    parameters += change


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


@dataclass(frozen=True)
class Ambp(AdaptiveRate):
    """Conjugate gradients with an adaptive rate for a line search (a reconstruction of Drago and Ridella).

        beta = max(0, G·(G - G_last) / |G_last|²);   Δ = beta (eta / eta_last) Δ - eta G

    A `Δ` that points uphill becomes `-eta G`. If the loss falls, `eta *= growth`; otherwise the step and
    the momentum are dropped, and `eta *= shrinkage`. It never climbs, so only a restart gets it out of a
    local minimum. Its weights start as large as paralysis allows: small ones leave parity on a plateau.
    """

    sigmoid_initialization = "paralysis-free"
    recipe_settings = FULL_BATCH | {"schedule": "restarts", "weight_range": 1.0}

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
