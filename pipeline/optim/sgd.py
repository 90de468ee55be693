"""Stochastic gradient descent."""

from dataclasses import dataclass

from pipeline.base.arrays import Floats
from pipeline.network.architecture import Architecture
from pipeline.network.sums import Sums
from pipeline.optim.rule import Rule, State

_RATES = {"sigmoid": (0.008, 512), "tanh": (0.0002, 512), "relu": (0.0005, 2048), "silu": (0.0005, 2048)}
"""Each with the largest batch that it suits."""


@dataclass(frozen=True)
class Sgd(Rule):
    """`W -= rate G`, with the gradient summed over the batch as in Kaldi nnet1.

    A rate of 0.008 at batch 512 is therefore 4.096 on an averaged gradient. The usable rate depends
    strongly on the activation.
    """

    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        rate, largest_batch = _RATES[architecture.activation]
        rate *= min(1, largest_batch / batch_size)
        return rate / 10 if architecture.activation == "sigmoid" and any(architecture.bottlenecks) else rate

    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        sums.gradient *= rate
        parameters -= sums.gradient
