"""Labelled rows as batches. A batch is a set of runs of rows; a plain MLP's runs have length 1."""

from abc import ABC, abstractmethod

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.phones import IGNORED
from pipeline.training.randomness import keyed_random


class Examples(ABC):
    """What the loop trains or measures on. A run is named by the row that it starts on.

    `speakers` numbers each row's speaker from 0, for hints. An unknown one is IGNORED.
    """

    def __init__(self, targets: Ints, run_rows: int = 1, speakers: Ints | None = None) -> None:
        self.targets = targets
        self.speakers = speakers
        self.run_rows = run_rows
        self.labelled_rows: Ints = np.flatnonzero(targets != IGNORED)

    @abstractmethod
    def batch(self, runs: Ints) -> tuple[Floats, Ints]:
        """Inputs (runs, positions, features), and the targets of all their rows, flat."""

    def training_batch(self, runs: Ints, random: np.random.Generator) -> tuple[Floats, Ints]:
        return self.batch(runs)

    def begin_epoch(self, epoch: int) -> None:  # noqa: B027
        """Called before the first `training_batch` of an epoch, and on resuming within one."""

    def spread(self, row_count: int) -> Ints:
        """Evenly spaced runs with at most about that many rows."""
        return self.labelled_rows[:: self.run_rows * -(-len(self.labelled_rows) // row_count)]


class Shuffler:
    """Each epoch is a new permutation, so an epoch that was undone is not simply replayed.

    A `batch_size` of 0 is the full batch, for which every epoch is the first again.
    """

    def __init__(self, examples: Examples, batch_size: int, seed: int) -> None:
        self._examples = examples
        self._seed = seed
        run_count = max(len(examples.labelled_rows) // examples.run_rows, 1)
        self._is_full = batch_size == 0
        self._batch_runs = run_count if self._is_full else min(max(batch_size // examples.run_rows, 1), run_count)
        self.epoch_steps = run_count // self._batch_runs
        self._epoch, self._order = -1, examples.labelled_rows

    def runs(self, step: int) -> Ints:
        epoch, number = (0, 0) if self._is_full else divmod(step, self.epoch_steps)
        if epoch != self._epoch:
            self._epoch = epoch
            random = keyed_random(self._seed, "order", epoch)
            rows, run_rows = self._examples.labelled_rows, self._examples.run_rows
            self._order = random.permutation(rows[random.integers(min(run_rows, len(rows))) :: run_rows])
            self._examples.begin_epoch(epoch)
        return self._order[number * self._batch_runs :][: self._batch_runs]
