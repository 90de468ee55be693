"""Mean-normalized stochastic gradient descent."""

from dataclasses import dataclass

import numpy as np

from pipeline.arrays import Floats
from pipeline.network.sums import Sums
from pipeline.optim.rule import Decay, State
from pipeline.optim.sgd import Sgd

_ROWS_IN_CACHE = 64


@dataclass(frozen=True)
class MeanNormalizedSgd(Sgd):
    """An SGD step on the layer rewritten for inputs less their running mean `m` (Wiesler et al., 2014).

        U = G - outer(m, g);   W -= rate U;   a -= rate (g - m U)

    `m` moves toward each batch's mean by `max(mean_rate, 1 / step)`. The default of 0 makes it the mean
    of all inputs so far, which follows a drifting layer more and more slowly.
    """

    needs_input_sums = True

    mean_rate: Decay = 0.0

    def initial_state(self, parameters: Floats) -> State:
        return {"mean": np.zeros(len(parameters) - 1, parameters.dtype)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        assert sums.inputs is not None
        mean = state["mean"]
        mean += max(self.mean_rate, 1 / step) * (sums.inputs / sums.rows - mean)
        weight_gradient, bias_gradient = sums.gradient[:-1], sums.gradient[-1]
        for first in range(0, len(mean), _ROWS_IN_CACHE):
            rows = slice(first, first + _ROWS_IN_CACHE)
            weight_gradient[rows] -= mean[rows, None] * bias_gradient
        bias_gradient -= mean @ weight_gradient
        super().update(parameters, sums, state, rate=rate, step=step)
