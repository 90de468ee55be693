"""The interface of an update rule."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray
from pydantic import Field

from pipeline.base.arrays import Floats
from pipeline.network.initialization import Initialization
from pipeline.network.layers import Sums
from pipeline.network.mlp import Architecture

Decay = Annotated[float, Field(ge=0, lt=1)]
Growth = Annotated[float, Field(ge=1)]
Shrinkage = Annotated[float, Field(gt=0, lt=1)]

State = dict[str, NDArray[Any]]
"""All that a rule remembers about one layer. It goes into checkpoints and rolls back with the weights."""


@dataclass(frozen=True)
class Rule(ABC):
    """Updates one affine layer at a time. Its fields are its settings, which recipes may give.

    Attributes:
        sees_whole_network: It updates all layers at once, as one vector, and may try changes first.
        recipe_settings: What choosing it changes in a recipe, such as the loss and the batch size.
        sigmoid_initialization: What `auto` means for a sigmoid network, if not the usual.
    """

    needs_input_sums: ClassVar[bool] = False
    needs_input_energy: ClassVar[bool] = False
    sees_whole_network: ClassVar[bool] = False
    recipe_settings: ClassVar[Mapping[str, Any]] = {}
    sigmoid_initialization: ClassVar[Initialization | None] = None

    @abstractmethod
    def default_rate(self, architecture: Architecture, batch_size: int) -> float: ...

    def initial_state(self, parameters: Floats) -> State:
        return {}

    @abstractmethod
    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        """Change `parameters` and `state` in place; `sums` may be overwritten. `step` counts from 1."""
