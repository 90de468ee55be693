"""What the methods of the 1991 comparison have in common."""

from abc import ABC
from typing import Any, ClassVar

from pipeline.base.arrays import Floats, filled
from pipeline.network.architecture import Architecture
from pipeline.network.initialization import Initialization
from pipeline.optim.rule import Rule, State

ON_LINE: dict[str, Any] = {"loss": "squared", "batch_size": 1, "schedule": "constant"}
FULL_BATCH: dict[str, Any] = ON_LINE | {"batch_size": 0, "epochs": 200}

_PUBLISHED_WIDTH = 32


def adapted_rate(rate: float, architecture: Architecture) -> float:
    """From a rate for a few sigmoid units. More units, or steeper ones, make the loss curve more sharply."""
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
