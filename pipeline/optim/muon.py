"""Muon, a rule that evens out the singular values of each step."""

from dataclasses import dataclass

from pipeline.base.arrays import Floats, affine, filled, namespace
from pipeline.network.layers import Sums
from pipeline.network.mlp import Architecture
from pipeline.optim.adamw import AdamW
from pipeline.optim.rule import Decay, State

_NARROWEST = 16
_NEWTON_SCHULZ = [(3.4445, -4.775, 2.0315)] * 5
_ADAM_RMS = 0.2


@dataclass(frozen=True)
class Muon(AdamW):
    """Nesterov momentum, replaced by the nearest orthogonal matrix (Jordan et al., 2024).

        W -= rate (0.2 sqrt(max(inputs, outputs)) orthogonalized(G + momentum M) + weight_decay W)

    The factor makes a step as large as AdamW's, which updates the biases and the layers of under 16 inputs
    or outputs. Five Newton-Schulz steps cost as much as a batch of about four rows per unit, so batches must be large.
    """

    momentum: Decay = 0.9

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        return 0.004

    def initial_state(self, parameters: Floats) -> State:
        if _is_narrow(parameters):
            return super().initial_state(parameters)
        return super().initial_state(parameters[-1]) | {"velocity": filled(parameters, parameters[:-1].shape, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        if _is_narrow(parameters):
            return super().update(parameters, sums, state, rate=rate, step=step)
        xp, velocity, direction = namespace(parameters), state["velocity"], sums.gradient[:-1]
        velocity *= self.momentum
        velocity += direction
        direction += self.momentum * velocity
        direction /= xp.linalg.norm(direction) + 1e-12
        direction[...] = _orthogonalized(xp.asarray(direction, dtype=sums.precision))
        direction *= rate * (_ADAM_RMS * max(direction.shape) ** 0.5)
        weights, biases = parameters[:-1], parameters[-1]
        weights *= 1 - rate * self.weight_decay
        weights -= direction
        biases -= self._change(sums.gradient[-1], state, rate, step)
        return None


def _is_narrow(parameters: Floats) -> bool:
    return bool(min(parameters.shape) < _NARROWEST)


def _orthogonalized(matrix: Floats) -> Floats:
    """Bring all singular values, which must be at most 1, to about 1."""
    is_tall = len(matrix) > matrix.shape[1]
    x = matrix.T if is_tall else matrix
    for a, b, c in _NEWTON_SCHULZ:
        gram = x @ x.T
        x = affine(affine(gram, gram, gram, scales=(c, b)), x, x, scales=(1, a))
    return x.T if is_tall else x
