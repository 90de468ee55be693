"""Labelled rows as batches, in an order that is keyed by seed and step.

A batch is a set of runs of rows; a plain MLP's runs have length 1.
"""

import math
import sys
import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, cast

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints, take_rows
from pipeline.base.phones import IGNORED


def keyed_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *place])


def step_random(device: Device, seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Has only `random` and `integers`, which draw on `device`."""
    draws = _Draws(seed, purpose, *place)
    return cast("np.random.Generator", _TensorDraws(draws, device.of_torch) if device.of_torch else draws)


class _Draws:
    """Seeded at the first draw. Seeding costs a good part of a one-pattern step, and few of those draw."""

    def __init__(self, *key: Any) -> None:
        self._key = key

    @cached_property
    def _generator(self) -> np.random.Generator:
        return keyed_random(*self._key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)


class _TensorDraws:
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


class Examples(ABC):
    """What the loop trains or measures on. A run is named by the row that it starts on.

    `speakers` numbers each row's speaker from 0, for hints. An unknown one is IGNORED. Runs and batches
    are on `device`.
    """

    def __init__(self, targets: Ints, run_rows: int = 1, speakers: Ints | None = None, device: Device = HOST) -> None:
        self.device = device
        self.targets = device.put(targets)
        self.speakers = None if speakers is None else device.put(speakers)
        self.speaker_count = 0 if speakers is None else int(speakers.max()) + 1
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
        return self.device.put(self.labelled_rows[:: self.run_rows * -(-len(self.labelled_rows) // row_count)])


class Shuffler:
    """Each epoch is a new permutation, so an epoch that was undone is not simply replayed.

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
