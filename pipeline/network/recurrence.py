"""A hidden layer whose units feed each other, trained by recurrent backpropagation (Almeida; Pineda)."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.arrays import Floats, namespace
from pipeline.network.layers import Affine, Layer, Tape

MOST_SWEEPS = 500
_UNDAMPED_SWEEPS = 30


@dataclass(frozen=True)
class Recurrent:
    """Takes the place of the activation `f`: each pattern relaxes to the fixed point `y = f(x + y R)`.

    The error then relaxes too, to `v = e + (f' v) Rᵀ`, so no sweep has to be kept. Sigmoid units are sure
    to settle while the spectral norm of `R` is below 4.
    """

    feedback: Affine
    activation: Layer

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        def sweep(y: Floats, tape: Tape | None = None) -> Floats:
            return self.activation.forward(x + self.feedback.forward(y, tape), tape)

        return sweep(_fixed_point(sweep, namespace(x).zeros_like(x), tape), tape)

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        slope = self.activation.backward(namespace(delta).ones_like(delta), tape)
        transposed = self.feedback.parameters[:-1].T

        def sweep(error: Floats) -> Floats:
            return delta + ((slope * error).reshape(-1, len(transposed)) @ transposed).reshape(delta.shape)

        settled = slope * _fixed_point(sweep, delta, tape)
        self.feedback.record_sums(settled, tape)
        return settled


def _fixed_point(sweep: Callable[[Floats], Floats], state: Floats, tape: Tape | None) -> Floats:
    """If there is none within reach, the last state, which the tape counts as unsettled."""
    tolerance = namespace(state).finfo(state.dtype).eps ** 0.75
    for number in range(MOST_SWEEPS):
        swept = sweep(state)
        if not abs(swept - state).max() > tolerance * abs(swept).max():
            return swept
        # Half steps calm a layer that swings between two states.
        state = swept if number < _UNDAMPED_SWEEPS else (state + swept) / 2
    if tape:
        tape.unsettled += 1
    return state
