"""Adam with decoupled weight decay."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat

from pipeline.base.arrays import Floats, filled, namespace
from pipeline.network.layers import Sums
from pipeline.network.mlp import Architecture
from pipeline.optim.rule import Decay, Rule, State

_EPSILON = 1e-8


@dataclass(frozen=True)
class AdamW(Rule):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

        W -= rate (m / sqrt(v) + weight_decay W)

    `m` and `v` are debiased running means of the gradient and its square. Biases do not decay. Each
    weight is scaled alone, so correlated inputs slow it down.
    """

    beta1: Decay = 0.9
    beta2: Decay = 0.99
    weight_decay: NonNegativeFloat = 0.1

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        return min(0.004, 1.5 / _widest(architecture))

    def initial_state(self, parameters: Floats) -> State:
        return {"momentum": filled(parameters, parameters.shape, 0), "energy": filled(parameters, parameters.shape, 0)}

    def is_replayable(self, step: int) -> bool:
        return True

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        change = self._change(sums.gradient, state, rate, step)
        parameters[:-1] *= 1 - rate * self.weight_decay
        parameters -= change

    def _change(self, gradient: Floats, state: State, rate: float, step: int) -> Floats:
        # The means are kept as decaying sums; their factors and Adam's debiasing are all in `scale`.
        xp = namespace(gradient)
        momentum, energy = state["momentum"], state["energy"]
        momentum *= self.beta1
        momentum += gradient
        energy *= self.beta2
        energy += xp.square(gradient, out=gradient)
        scale = (1 - self.beta1) / (1 - self.beta1**step) * ((1 - self.beta2**step) / (1 - self.beta2)) ** 0.5
        change: Floats = xp.sqrt(energy, out=gradient)
        change += _EPSILON
        xp.divide(momentum, change, out=change)
        change *= rate * scale
        return change


def _widest(architecture: Architecture) -> int:
    return max(architecture.hidden, default=architecture.outputs)
