"""Labelled rows as batches, in an order that is keyed by seed and step.

A batch is a set of runs of rows; a plain MLP's runs have length 1.
"""

import math
import sys
import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints, take_rows, to_host
from pipeline.base.errors import SettingError
from pipeline.base.phones import IGNORED


def keyed_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Return the generator for one purpose and place in a run, which does not depend on any earlier draw."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *place])


def step_random(device: Device, seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Return a keyed generator that draws on `device`. It has only `random` and `integers`."""
    draws = _Draws(seed, purpose, *place)
    return cast("np.random.Generator", _TensorDraws(draws, device.of_torch) if device.of_torch else draws)


class _Draws:
    """A generator that is seeded at its first draw, as seeding costs a good part of a one-pattern step."""

    def __init__(self, *key: Any) -> None:
        self._key = key

    @cached_property
    def _generator(self) -> np.random.Generator:
        return keyed_random(*self._key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)


class _TensorDraws:
    """PyTorch's generator behind the methods of NumPy's."""

    def __init__(self, seeds: _Draws, device: str) -> None:
        self._seeds, self._device, self._torch = seeds, device, sys.modules["torch"]

    @cached_property
    def _source(self) -> dict[str, Any]:
        generator = self._torch.Generator(self._device if self._device.startswith("cuda") else "cpu")
        return {"generator": generator.manual_seed(int(self._seeds.integers(2**63))), "device": self._device}

    def random(self, size: tuple[int, ...], _dtype: object) -> Any:
        return self._torch.rand(size, **self._source)

    def integers(self, stop: int, size: tuple[int, ...]) -> Any:
        return self._torch.randint(stop, size, **self._source)


POOL_ROWS = 4_000_000
"""The most rows that are shuffled together: 11 hours, or 640 MB of a store."""
PIECE_ROWS = 1000
SAMPLE_ROWS = 4_000


class Batch(NamedTuple):
    """Some runs of examples.

    Attributes:
        inputs: (runs, positions, features).
        targets: (runs, positions, stride), the class of each row, or IGNORED.
        rows: (runs, positions, stride), the rows' numbers among the examples, by which a head finds its targets.
    """

    inputs: Floats
    targets: Ints
    rows: Ints


class Examples(ABC):
    """The labelled rows that the loop trains or measures on. A run is named by the row that it starts on.

    Args:
        targets: (rows,), the class of each row, or IGNORED.
        run_rows: The number of consecutive rows in a run.
        device: Where runs and batches lie.
    """

    def __init__(self, targets: Ints, run_rows: int = 1, device: Device = HOST) -> None:
        self.device = device
        self.targets = device.put(targets)
        self.run_rows = run_rows
        self.labelled_rows: Ints = np.flatnonzero(targets != IGNORED)

    @abstractmethod
    def batch(self, runs: Ints) -> Batch:
        """Return the runs that start on these rows, undistorted."""

    def training_batch(self, runs: Ints, random: np.random.Generator) -> Batch:
        """Return the runs with any distortions that training asks for."""
        return self.batch(runs)

    def begin_epoch(self, epoch: int) -> None:  # noqa: B027
        """Prepare for an epoch, before its first `training_batch` and on resuming within it."""

    def speakers(self) -> Ints | None:
        """Number each row's speaker from 0, with IGNORED for an unknown one: (rows,), on the host."""
        return None

    def neighbours(self) -> Ints:
        """Return the classes that come before and after each row's own: (rows, 2), on the host."""
        raise SettingError("neighbour_targets needs rows that follow each other in time, as a store's frames do.")

    def spread(self, row_count: int) -> Ints:
        """Return evenly spaced runs with at most about that many rows."""
        return self.device.put(self.labelled_rows[:: self.run_rows * -(-len(self.labelled_rows) // row_count)])

    def sample(self) -> tuple[Floats, Ints]:
        """Return the inputs and targets of about SAMPLE_ROWS evenly spaced rows, on the host."""
        inputs, targets, _ = self.batch(self.spread(SAMPLE_ROWS))
        return to_host(inputs), to_host(targets)


class RowExamples(Examples):
    """Examples that are all in memory: standardized `inputs` (rows, features), and any `speakers` (rows,)."""

    def __init__(self, inputs: Floats, targets: Ints, speakers: Ints | None = None, device: Device = HOST) -> None:
        super().__init__(targets, device=device)
        self.feature_count = inputs.shape[1]
        self._positions, self._speakers = device.put(inputs[:, None]), speakers

    def batch(self, runs: Ints) -> Batch:
        rows = runs[:, None, None]
        return Batch(take_rows(self._positions, runs), self.targets[rows], rows)

    def speakers(self) -> Ints | None:
        # Numbered anew, or a speaker who is held out would leave an output behind.
        return None if self._speakers is None else np.unique(self._speakers, return_inverse=True)[1]


class Shuffler:
    """Deals the examples' runs into the batch of each step.

    Each epoch is a new permutation, so an epoch that was undone is not simply replayed.
    More than POOL_ROWS are dealt into pools, in pieces from all over the corpus, and shuffled within each.
    Only one pool's frames are then in use at a time, so the store need not fit in memory.

    A `batch_size` of 0 is the full batch, for which every epoch is the first again.
    """

    def __init__(self, examples: Examples, batch_size: int, seed: int) -> None:
        self._examples = examples
        self._seed = seed
        run_count = max(len(examples.labelled_rows) // examples.run_rows, 1)
        self._is_full = batch_size == 0
        self._batch_runs = run_count if self._is_full else min(max(batch_size // examples.run_rows, 1), run_count)
        self.epoch_steps = run_count // self._batch_runs
        self._pool_steps = math.ceil(self.epoch_steps / math.ceil(len(examples.labelled_rows) / POOL_ROWS))
        self._place, self._order = (-1, -1), examples.labelled_rows

    def runs(self, step: int) -> Ints:
        """Return the runs of a step's batch."""
        epoch, within = (0, 0) if self._is_full else divmod(step, self.epoch_steps)
        pool, number = divmod(within, self._pool_steps)
        if (epoch, pool) != self._place:
            if epoch != self._place[0]:
                self._examples.begin_epoch(epoch)
            self._place, self._order = (epoch, pool), self._examples.device.put(self._shuffled_pool(epoch, pool))
        return self._order[number * self._batch_runs : (number + 1) * self._batch_runs]

    def _shuffled_pool(self, epoch: int, pool: int) -> Ints:
        random = keyed_random(self._seed, "order", epoch)
        rows, run_rows = self._examples.labelled_rows, self._examples.run_rows
        starts = rows[random.integers(min(run_rows, len(rows))) :: run_rows]
        if self._pool_steps < self.epoch_steps:
            piece_runs, pool_runs = max(PIECE_ROWS // run_rows, 1), self._pool_steps * self._batch_runs
            whole_pieces = len(starts) // piece_runs
            dealt = np.append(random.permutation(whole_pieces), whole_pieces)
            piece, within = np.divmod(np.arange(pool * pool_runs, min((pool + 1) * pool_runs, len(starts))), piece_runs)
            starts, random = starts[dealt[piece] * piece_runs + within], keyed_random(self._seed, "pool", epoch, pool)
        return random.permutation(starts)
