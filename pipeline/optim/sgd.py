"""Stochastic gradient descent, plain and mean-normalized."""

from dataclasses import dataclass

from pipeline.base.arrays import Floats, filled, is_on_host, namespace, number
from pipeline.network.layers import Sums
from pipeline.network.mlp import Architecture
from pipeline.optim.rule import Decay, Rule, State

_RATES = {"sigmoid": (0.008, 512), "tanh": (0.0002, 512), "relu": (0.0005, 2048), "silu": (0.0005, 2048)}
"""Each with the largest batch that it suits."""


@dataclass(frozen=True)
class Sgd(Rule):
    """Gradient descent, `W -= rate G`, with the gradient summed over the batch as in Kaldi nnet1.

    A rate of 0.008 at batch 512 is therefore 4.096 on an averaged gradient. The usable rate depends
    strongly on the activation.
    """

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        rate, largest_batch = _RATES[architecture.activation]
        rate *= min(1, largest_batch / batch_size)
        return rate / 10 if architecture.activation == "sigmoid" and any(architecture.bottlenecks) else rate

    def is_replayable(self, step: int) -> bool:
        return True

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        sums.gradient *= rate
        parameters -= sums.gradient


_ROWS_IN_CACHE = 64


@dataclass(frozen=True)
class MeanNormalizedSgd(Sgd):
    """An SGD step on the layer rewritten for inputs less their running mean `m` (Wiesler et al., 2014).

        U = G - outer(m, g);   W -= rate U;   a -= rate (g - m U)

    `m` moves toward each batch's mean by `max(mean_rate, 1 / step)`. The default of 0 makes it the mean
    of all inputs so far, which follows a drifting layer more and more slowly.

    `printed_sign`, for studies, follows the formulas of Klusáček's thesis to the letter. They put `-m` for
    `m`, which doubles the inputs' offset and does not remove it.
    """

    needs_input_sums = True

    mean_rate: Decay = 0.0
    printed_sign: bool = False

    def initial_state(self, parameters: Floats) -> State:
        return {"mean": filled(parameters, len(parameters) - 1, 0)}

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        assert sums.inputs is not None
        mean = state["mean"]
        mean += number(namespace(step).clip(1 / step, self.mean_rate, None)) * (sums.inputs / sums.rows - mean)
        weight_gradient, bias_gradient = sums.gradient[:-1], sums.gradient[-1]
        if self.printed_sign:
            mean = -mean
        at_once = _ROWS_IN_CACHE if is_on_host(mean) else len(mean)
        for first in range(0, len(mean), at_once):
            rows = slice(first, first + at_once)
            weight_gradient[rows] -= mean[rows, None] * bias_gradient
        bias_gradient -= mean @ weight_gradient
        super().update(parameters, sums, state, rate=rate, step=step)
