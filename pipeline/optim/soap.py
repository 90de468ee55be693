"""SOAP, a second-order rule."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveInt

from pipeline.base.arrays import Floats, is_on_host, namespace
from pipeline.network.mlp import Architecture
from pipeline.optim.adamw import AdamW
from pipeline.optim.rule import Decay, State

_COVARIANCE_DECAY = 0.95
_COVARIANCE_EVERY = 5
_EARLY_STEPS = (1, 2, 4, 10, 20)
"""The covariance changes fastest at the start, so the basis is renewed then too."""


@dataclass(frozen=True)
class Soap(AdamW):
    """AdamW in the eigenbasis `Q` of the running mean of `G Gᵀ` (Vyas et al., 2024).

        W -= rate (Q adam(Qᵀ G) + weight_decay W)

    Only the input side is rotated, with the bias as one more input; on speech, rotating the output side
    too doubled the cost for no gain. That cost grows with the cube of the width, so wide layers need large
    batches to repay it.
    """

    beta1: Decay = 0.8
    weight_decay: NonNegativeFloat = 0.2
    basis_every: PositiveInt = 40

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        return 2.5 * super().default_rate(architecture, batch_size)

    def initial_state(self, parameters: Floats) -> State:
        identity = namespace(parameters).eye(len(parameters), dtype=parameters.dtype, device=parameters.device)
        return super().initial_state(parameters) | {"basis": identity, "covariance": 0 * identity}

    def is_replayable(self, step: int) -> bool:
        return not (_is_due(step, _COVARIANCE_EVERY) or _is_due(step, self.basis_every))

    def _change(self, gradient: Floats, state: State, rate: float, step: int) -> Floats:
        if _is_due(step, _COVARIANCE_EVERY):
            state["covariance"] *= _COVARIANCE_DECAY
            state["covariance"] += gradient @ gradient.T
        if _is_due(step, self.basis_every):
            _renew_basis(state, exactly=step == 1)
        basis: Floats = state["basis"]
        return basis @ super()._change(basis.T @ gradient, state, rate, step)


def _is_due(step: int, period: int) -> bool:
    """The step is a tensor only in a replay, when nothing is due."""
    return is_on_host(step) and (step in _EARLY_STEPS or step % period == 0)


def _renew_basis(state: State, *, exactly: bool) -> None:
    old = state["basis"]
    xp = namespace(old)
    if exactly:
        new = xp.fliplr(xp.linalg.eigh(state["covariance"]).eigenvectors)
    else:
        # One step of orthogonal iteration, strongest directions first.
        stretched = state["covariance"] @ old
        order = xp.argsort(-(stretched * old).sum(axis=0), stable=True)
        new = xp.linalg.qr(stretched[:, order]).Q
    turn = new.T @ old
    state["momentum"][:] = turn @ state["momentum"]
    # Were the energies only reordered, momentum turned into a once quiet direction would give a huge step.
    state["energy"][:] = xp.square(turn) @ state["energy"]
    old[:] = new
