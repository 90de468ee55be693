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
    """An optimizer's update rule. Subclass it as a frozen dataclass, whose fields are the rule's settings.

    Training calls `update` for each affine layer in every step. A recipe gives the settings as `rule.KEY`.

    Attributes:
        needs_input_sums: It reads `sums.inputs`.
        needs_input_energy: It reads `sums.energy`.
        sees_whole_network: It updates all layers at once, as one vector, and may try changes first.
        recipe_settings: What choosing it changes in a recipe, such as the loss and the batch size.
        sigmoid_initialization: What `auto` means for a sigmoid network, if not the usual.

    Example:
        >>> @dataclass(frozen=True)
        ... class SignDescent(pipeline.Rule):
        ...     def default_rate(self, architecture, batch_size):
        ...         return 0.001
        ...
        ...     def update(self, parameters, sums, state, *, rate, step):
        ...         parameters -= rate * np.sign(sums.gradient)
        >>> weight_and_bias = np.zeros((2, 1))
        >>> SignDescent().update(weight_and_bias, Sums(np.array([[3.0], [-2.0]]), None), {}, rate=0.1, step=1)
        >>> weight_and_bias.ravel()
        array([-0.1,  0.1])
    """

    needs_input_sums: ClassVar[bool] = False
    needs_input_energy: ClassVar[bool] = False
    sees_whole_network: ClassVar[bool] = False
    recipe_settings: ClassVar[Mapping[str, Any]] = {}
    sigmoid_initialization: ClassVar[Initialization | None] = None

    @abstractmethod
    def default_rate(self, architecture: Architecture, batch_size: int) -> float:
        """Return the learning rate that `rate=auto` stands for.

        Args:
            architecture: The network's shape, with fields such as `hidden` and `activation`.
            batch_size: The number of rows over which the gradient is summed.
        """

    def initial_state(self, parameters: Floats) -> State:
        """Make what the rule remembers about one layer.

        Args:
            parameters: The layer's starting weights, (inputs + 1, outputs).

        Returns:
            Arrays by name, on the device of `parameters`.
        """
        return {}

    @abstractmethod
    def update(self, parameters: Floats, sums: Sums, state: State, *, rate: float, step: int) -> None:
        """Change one layer's `parameters` and `state` in place.

        Args:
            parameters: (inputs + 1, outputs), with the biases as the last row.
            sums: Sums over the batch, which may be overwritten. `sums.gradient` has the shape of `parameters`.
            state: What `initial_state` made for this layer.
            rate: This step's learning rate, from the schedule.
            step: The number of this update, from 1.
        """

    def is_replayable(self, step: int) -> bool:
        """Tell whether a GPU may replay a recording of `update` in this step, which is much faster.

        `rate` and `step` are then tensors. The update must change all state in place, and branch on no value.
        """
        return False
