"""Training on rows of features that are all in memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.network.mlp import Network
from pipeline.progress import SILENT, Progress
from pipeline.training.batches import Examples
from pipeline.training.checkpoint import History
from pipeline.training.loop import fit, new_network
from pipeline.training.recipe import Recipe


class TrainedRows(NamedTuple):
    """The errors are percentages after each epoch. Where training ended early, those of `network` fill the rest.

    Attributes:
        training_errors: (epochs,)
        watched_errors: (watched sets, epochs)
    """

    network: Network
    history: History
    training_errors: Floats
    watched_errors: Floats


class RowExamples(Examples):
    def __init__(self, inputs: Floats, targets: Ints, speakers: Ints | None = None) -> None:
        # A speaker who is held out must not leave a hint output behind.
        super().__init__(targets, speakers=None if speakers is None else np.unique(speakers, return_inverse=True)[1])
        self._positions = inputs[:, None]

    def batch(self, runs: Ints) -> tuple[Floats, Ints]:
        return self._positions.take(runs, axis=0), self.targets[runs]


def train_on_rows(
    inputs: Floats,
    targets: Ints,
    class_count: int,
    recipe: Recipe,
    *,
    speakers: Ints | None = None,
    watched: Sequence[tuple[Floats, Ints]] = (),
    threads: int | None = None,
    progress: Progress = SILENT,
) -> TrainedRows:
    """Train a new network on standardized float32 `inputs`, (rows, features).

    `speakers` numbers each row's speaker, for hints. The `watched` pairs of inputs and targets are only
    measured: a schedule that asks for a dev loss gets the training loss. `threads` defaults to one per core.
    """
    errors = []

    def measure(network: Network) -> None:
        errors.append([_error_rate(network, *pair) for pair in [(inputs, targets), *watched]])

    rows = RowExamples(inputs, targets, speakers)
    network = new_network(recipe.architecture(inputs.shape[1], class_count), recipe, rows)
    history = fit(network, rows, rows, recipe, thread_count=threads, after_epoch=measure, progress=progress)
    if missing := max(math.ceil(recipe.epochs) - len(errors), 0):
        measure(network)
        errors += errors[-1:] * (missing - 1)
    curves = np.transpose(errors)
    return TrainedRows(network, history, curves[0], curves[1:])


def class_probabilities(network: Network, inputs: Floats) -> Floats:
    """From (rows, features) to (rows, classes). Each row adds up to 1, whatever loss trained the network."""
    return np.exp(network.log_posteriors(inputs[:, None]))


def _error_rate(network: Network, inputs: Floats, targets: Ints) -> float:
    with np.errstate(all="ignore"):
        return 100 * float(np.mean(network.logits(inputs[:, None]).argmax(axis=1) != targets))
