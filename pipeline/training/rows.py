"""Training on rows of features that are all in memory."""

from collections.abc import Callable

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints, take_rows
from pipeline.network.mlp import Network
from pipeline.training.batches import Examples
from pipeline.training.loop import History, fit, new_network
from pipeline.training.recipe import Recipe
from pipeline.training.workers import ALONE, Workers


class RowExamples(Examples):
    """`inputs` is (rows, features), standardized. `speakers` tells the rows' speakers apart, for hints."""

    def __init__(self, inputs: Floats, targets: Ints, speakers: Ints | None = None, device: Device = HOST) -> None:
        # A speaker who is held out must not leave a hint output behind.
        numbered = None if speakers is None else np.unique(speakers, return_inverse=True)[1]
        super().__init__(targets, speakers=numbered, device=device)
        self.feature_count = inputs.shape[1]
        self._positions = device.put(inputs[:, None])

    def batch(self, runs: Ints) -> tuple[Floats, Ints]:
        return take_rows(self._positions, runs), self.targets[runs]


def train_on_rows(
    train: RowExamples,
    class_count: int,
    recipe: Recipe,
    *,
    dev: RowExamples | None = None,
    team: Workers = ALONE,
    after_epoch: Callable[[Network], None] | None = None,
) -> tuple[Network, History]:
    """Without `dev`, a schedule that asks for a dev loss gets the training loss."""
    network = new_network(recipe.architecture(train.feature_count, class_count), recipe, train)
    return network, fit(network, train, dev or train, recipe, team=team, after_epoch=after_epoch)
