"""A network with its update rule: one step of training, shared among threads."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Floats, Ints
from pipeline.network.layers import Tape
from pipeline.network.loss import Fit
from pipeline.network.mlp import Network
from pipeline.network.sums import Sums
from pipeline.parallel import Threads
from pipeline.training.batches import Examples
from pipeline.training.objective import class_loss, hinted_loss
from pipeline.training.randomness import deferred_random
from pipeline.training.recipe import FULL_BATCH_ROWS, Recipe

Snapshot = dict[str, NDArray[Any]]

_FEWEST_ROWS_PER_THREAD = 128
_FEWEST_ROWS_FOR_THREADS = 32
_EVALUATION_FRAMES = 1024
_PIECE_FRAMES = 2048
"""A full batch goes through the network this much at a time."""


class Learner:
    """Each thread takes a share of the batch through the network; then each takes layers to update.

    The network's last `hint_count` outputs are hints.
    """

    def __init__(self, network: Network, recipe: Recipe, threads: Threads, hint_count: int = 0) -> None:
        self.network = network
        self._recipe, self._hint_count = recipe, hint_count
        self._threads = threads
        self._step_threads = threads._replace(size=1) if 0 < recipe.batch_size < _FEWEST_ROWS_FOR_THREADS else threads
        self._rule = recipe.update_rule()
        updated = [_flat(network.parameters)] if self._rule.sees_whole_network else network.parameters
        self._states = [self._rule.initial_state(parameters) for parameters in updated]
        self._updates = np.zeros(1, np.int64)
        most_shares = recipe.batch_size // recipe.stride // _FEWEST_ROWS_PER_THREAD
        shares = max(1, min(threads.size, most_shares)) if recipe.batch_size else threads.size
        self._sums = [self._new_sums() for _ in range(shares)]
        self._largest_first = sorted(range(len(network.parameters)), key=lambda i: -network.parameters[i].size)

    def step(self, examples: Examples, runs: Ints, *, rate: float, step: int) -> Fit:
        """The fit is that before the update."""
        share_count = min(len(self._sums), len(runs))
        shares = np.array_split(runs, share_count) if share_count > 1 else [runs]
        self._updates += 1

        def run_batch(*, backward: bool) -> Fit:
            run_share = partial(self._run_share, examples, shares, step, backward=backward)
            return Fit.total(self._step_threads.map(run_share, range(share_count)))

        fit = run_batch(backward=True)
        if not math.isfinite(fit.nats):
            return fit
        if self._rule.sees_whole_network:
            self._update_network(share_count, rate, fit.cost, lambda: run_batch(backward=False).cost)
        else:
            self._step_threads.map(partial(self._update_layer, share_count, rate), self._largest_first)
        return fit

    # An overflow shows as a loss that is not finite, which the loop reports.
    @np.errstate(all="ignore")
    def _run_share(self, examples: Examples, shares: list[Ints], step: int, share: int, *, backward: bool) -> Fit:
        runs, sums, seed = shares[share], self._sums[share], self._recipe.seed
        if self._recipe.batch_size:
            return self._run_piece(examples, runs, sums, deferred_random(seed, "step", step, share), backward)
        # Rules compare a full batch with the last one, so every step draws the same distortions and dropout.
        random = deferred_random(seed, "full batch", share)
        size = max(_PIECE_FRAMES // examples.run_rows, 1)
        fit = self._run_piece(examples, runs[:size], sums, random, backward)
        for first in range(size, len(runs), size):
            piece_sums = self._new_sums()
            fit = Fit.total([fit, self._run_piece(examples, runs[first : first + size], piece_sums, random, backward)])
            for total, part in zip(sums, piece_sums, strict=True):
                total.add(part)
        return fit

    def _run_piece(
        self, examples: Examples, runs: Ints, sums: list[Sums], random: np.random.Generator, backward: bool
    ) -> Fit:
        recipe = self._recipe
        inputs, targets = examples.training_batch(runs, random)
        tape = Tape(sums, random, recipe.dropout, recipe.slope_offset)
        logits = self.network.logits(inputs, tape)
        if self._hint_count and examples.speakers is not None:
            speakers = examples.speakers[runs].repeat(len(targets) // len(runs))
            fit, delta = hinted_loss(recipe, logits, targets, speakers, self._hint_count)
        else:
            fit, delta = class_loss(recipe, logits, targets)
        if backward:
            self.network.backward(delta, len(inputs), tape)
        return fit._replace(unsettled=tape.unsettled) if tape.unsettled else fit

    @np.errstate(all="ignore")
    def _update_layer(self, share_count: int, rate: float, layer: int) -> None:
        parameters, total = self.network.parameters[layer], self._total(layer, share_count)
        self._rule.update(parameters, total, self._states[layer], rate=rate, step=self._updates.item())

    @np.errstate(all="ignore")
    def _update_network(self, share_count: int, rate: float, cost: float, batch_cost: Callable[[], float]) -> None:
        layers = self.network.parameters
        totals = [self._total(layer, share_count) for layer in range(len(layers))]
        weights = _flat(layers)

        def cost_after(change: Floats) -> float:
            _unflatten(weights + change, layers)
            return batch_cost()

        gradient = _flat([total.gradient for total in totals])
        sums = Sums(gradient, None, totals[0].rows, cost=cost, cost_after=cost_after)
        self._rule.update(weights, sums, self._states[0], rate=rate, step=self._updates.item())
        _unflatten(weights, layers)

    def _total(self, layer: int, share_count: int) -> Sums:
        total = self._sums[0][layer]
        for sums in self._sums[1:share_count]:
            total.add(sums[layer])
        if not self._recipe.batch_size and total.rows > FULL_BATCH_ROWS:
            total.shrink_to(FULL_BATCH_ROWS)
        return total

    def _new_sums(self) -> list[Sums]:
        wanted = {"with_inputs": self._rule.needs_input_sums, "with_energy": self._rule.needs_input_energy}
        return [Sums.for_layer(layer, **wanted) for layer in self.network.parameters]

    def evaluate(self, examples: Examples, frame_count: int) -> Fit:
        """The fit on about that many evenly spaced frames."""
        runs = examples.spread(frame_count)
        size = max(_EVALUATION_FRAMES // examples.run_rows, 1)
        class_count = self.network.architecture.outputs - self._hint_count

        @np.errstate(all="ignore")
        def measure(first: int) -> Fit:
            inputs, targets = examples.batch(runs[first : first + size])
            return class_loss(self._recipe, self.network.logits(inputs)[:, :class_count], targets)[0]

        return Fit.total(self._threads.map(measure, range(0, len(runs), size)))

    def arrays(self) -> Snapshot:
        """All that training has changed, not copied."""
        arrays: Snapshot = {"updates": self._updates}
        arrays |= {f"{layer}.parameters": parameters for layer, parameters in enumerate(self.network.parameters)}
        for layer, state in enumerate(self._states):
            arrays |= {f"{layer}.rule.{name}": array for name, array in state.items()}
        return arrays

    def snapshot(self) -> Snapshot:
        return {name: array.copy() for name, array in self.arrays().items()}

    def restore(self, snapshot: Snapshot) -> None:
        for name, array in self.arrays().items():
            array[...] = snapshot[name]


def _flat(layers: list[Floats]) -> Floats:
    return np.concatenate(layers, axis=None)


def _unflatten(weights: Floats, layers: list[Floats]) -> None:
    for layer in layers:
        layer[:] = weights[: layer.size].reshape(layer.shape)
        weights = weights[layer.size :]
