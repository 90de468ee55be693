"""Labelled rows as batches, in an order that is keyed by seed and step.

A batch is a set of runs of rows; a plain MLP's runs have length 1.
"""

import math
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import HOST, Device, Floats, Ints, take_rows, to_host
from pipeline.base.errors import SettingError
from pipeline.base.phones import IGNORED


def keyed_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Return the generator for one purpose and place in a run, which does not depend on any earlier draw."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *place])


def step_random(device: Device, seed: int, purpose: str, *place: int, source: Any = None) -> np.random.Generator:
    """Return a keyed generator that draws on `device`. It has only `random` and `integers`.

    `source` is a generator of PyTorch's to seed now and to draw from, in place of a new one.
    """
    draws = _Draws(seed, purpose, *place)
    return cast("np.random.Generator", _TensorDraws(draws, device.of_torch, source) if device.of_torch else draws)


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

    def __init__(self, seeds: _Draws, device: str, generator: Any) -> None:
        self._seeds, self._device, self._torch = seeds, device, sys.modules["torch"]
        if generator is not None:
            self._source = self._seeded(generator)

    @cached_property
    def _source(self) -> dict[str, Any]:
        return self._seeded(self._torch.Generator(self._device if self._device.startswith("cuda") else "cpu"))

    def _seeded(self, generator: Any) -> dict[str, Any]:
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


class SoftTargets(NamedTuple):
    """A teacher's targets for each row.

    Attributes:
        classes: (rows, top), its best classes.
        posteriors: (rows, top), theirs, on any scale.
        shares: (rows,), its part in the row's target. The rest is the row's own class.
    """

    classes: Ints
    posteriors: NDArray[Any]
    shares: Floats


class Examples(ABC):
    """The labelled rows that the loop trains or measures on. A run is named by the row that it starts on.

    Args:
        targets: (rows,), the class of each row, or IGNORED.
        run_rows: The number of consecutive rows in a run.
        device: Where runs and batches lie.
        weights: Parts all rows into stretches, each a count of rows and how often an epoch has them; by default once.

    Attributes:
        soft_targets: A teacher's, on the host, if there is one.
        pool_rows: The most labelled rows that can be in use at a time.
        piece_edges: The rows on which pieces begin that should stay in one pool, and then the count of rows.
        renewals: How often the arrays that training batches come from have been replaced, as they are for such pools.
    """

    soft_targets: SoftTargets | None = None
    pool_rows: float = math.inf
    piece_edges: Ints | None = None
    renewals = 0

    def __init__(
        self, targets: Ints, run_rows: int = 1, device: Device = HOST, weights: Sequence[tuple[int, float]] = ()
    ) -> None:
        self.device = device
        self.targets = device.put(targets)
        self.run_rows = run_rows
        self.labelled_rows: Ints = np.flatnonzero(targets != IGNORED)
        cuts = np.searchsorted(self.labelled_rows, np.cumsum([count for count, _ in weights[:-1]]))
        factors = [weight for _, weight in weights] or [1]
        self._weighted = list(zip(np.split(self.labelled_rows, cuts), factors, strict=True))

    @property
    def run_count(self) -> int:
        """The number of runs in an epoch."""
        return max(sum(int(weight * len(rows) / self.run_rows) for rows, weight in self._weighted), 1)

    def epoch_runs(self, random: np.random.Generator) -> Ints:
        """Return an epoch's runs in rising order, on the host. Their spacing in each stretch follows its weight."""
        if all(weight == 1 for _, weight in self._weighted):
            return self.labelled_rows[random.integers(min(self.run_rows, len(self.labelled_rows))) :: self.run_rows]
        runs = []
        for rows, weight in self._weighted:
            count = math.ceil(weight * len(rows) / self.run_rows)
            runs.append(rows[(np.arange(count) * len(rows) + random.integers(max(len(rows), 1))) // max(count, 1)])
        return np.concatenate(runs)

    def class_counts(self, classes: int) -> Ints:
        """Count the rows of each class in an epoch: (classes,), on the host."""
        targets = to_host(self.targets)
        counts = sum(weight * np.bincount(targets[rows], minlength=classes) for rows, weight in self._weighted)
        return np.asarray(np.ceil(counts), np.int64)

    @abstractmethod
    def batch(self, runs: Ints) -> Batch:
        """Return the runs that start on these rows, undistorted."""

    def training_batch(self, runs: Ints, random: np.random.Generator) -> Batch:
        """Return the runs with any distortions that training asks for."""
        return self.batch(runs)

    def begin_pool(self, epoch: int, runs: Ints) -> None:  # noqa: B027
        """Prepare for these runs of an epoch, before their first `training_batch` and on resuming among them."""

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
        run_count = examples.run_count
        self._is_full = batch_size == 0
        self._batch_runs = run_count if self._is_full else min(max(batch_size // examples.run_rows, 1), run_count)
        self.epoch_steps = run_count // self._batch_runs
        pools = math.ceil(len(examples.labelled_rows) / min(POOL_ROWS, examples.pool_rows))
        self._pool_steps = math.ceil(self.epoch_steps / pools)
        self._place, self._order, self._epoch_runs = (-1, -1), examples.labelled_rows, examples.labelled_rows

    def runs(self, step: int) -> Ints:
        """Return the runs of a step's batch."""
        epoch, within = (0, 0) if self._is_full else divmod(step, self.epoch_steps)
        pool, number = divmod(within, self._pool_steps)
        if (epoch, pool) != self._place:
            if epoch != self._place[0]:
                self._random = keyed_random(self._seed, "order", epoch)
                self._epoch_runs = self._examples.epoch_runs(self._random)
                if self._pool_steps < self.epoch_steps:
                    self._deal_pieces()
            order = self._shuffled_pool(epoch, pool)
            self._examples.begin_pool(epoch, order)
            self._examples.renewals += self._examples.piece_edges is not None
            self._place, self._order = (epoch, pool), self._examples.device.put(order)
        return self._order[number * self._batch_runs : (number + 1) * self._batch_runs]

    def _deal_pieces(self) -> None:
        """Put the pieces in a random order, and note where each begins among the epoch's runs and in that order."""
        runs, edges = self._epoch_runs, self._examples.piece_edges
        piece_runs = max(PIECE_ROWS // self._examples.run_rows, 1)
        firsts = np.arange(0, len(runs) + 1, piece_runs) if edges is None else np.searchsorted(runs, edges)
        dealt = np.append(self._random.permutation(len(firsts) - 1), len(firsts) - 1)
        sizes = np.diff(firsts, append=len(runs))[dealt]
        self._piece_firsts, self._piece_places = firsts[dealt], np.cumsum(sizes) - sizes

    def _shuffled_pool(self, epoch: int, pool: int) -> Ints:
        runs = self._epoch_runs
        if self._pool_steps == self.epoch_steps:
            return self._random.permutation(runs)
        pool_runs = self._pool_steps * self._batch_runs
        places = np.arange(pool * pool_runs, min((pool + 1) * pool_runs, len(runs)))
        pieces = np.searchsorted(self._piece_places, places, side="right") - 1
        own = runs[self._piece_firsts[pieces] + places - self._piece_places[pieces]]
        return keyed_random(self._seed, "pool", epoch, pool).permutation(own)
