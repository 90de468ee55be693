"""A network with its update rule: one step of training, shared among threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Ints
from pipeline.network.layers import Tape
from pipeline.network.loss import Fit, cross_entropy
from pipeline.network.mlp import Network
from pipeline.network.sums import Sums
from pipeline.parallel import Threads
from pipeline.training.batches import Examples
from pipeline.training.randomness import keyed_random
from pipeline.training.recipe import Recipe

Snapshot = dict[str, NDArray[Any]]

_FEWEST_ROWS_PER_THREAD = 128
_EVALUATION_FRAMES = 1024


class Learner:
    """Each thread takes a share of the batch through the network; then each takes layers to update."""

    def __init__(self, network: Network, recipe: Recipe, threads: Threads) -> None:
        self.network = network
        self._recipe = recipe
        self._threads = threads
        self._rule = recipe.update_rule()
        self._states = [self._rule.initial_state(parameters) for parameters in network.parameters]
        self._updates = np.zeros(1, np.int64)
        shares = max(1, min(threads.size, recipe.batch_size // recipe.stride // _FEWEST_ROWS_PER_THREAD))
        self._sums = [
            [Sums.for_layer(layer, with_inputs=self._rule.needs_input_sums) for layer in network.parameters]
            for _ in range(shares)
        ]
        self._largest_first = sorted(range(len(self._states)), key=lambda i: -network.parameters[i].size)

    def step(self, examples: Examples, runs: Ints, *, rate: float, step: int) -> Fit:
        shares = np.array_split(runs, min(len(self._sums), len(runs)))
        self._updates += 1

        # An overflow shows as a loss that is not finite, which the loop reports.
        @np.errstate(all="ignore")
        def differentiate(share: int) -> Fit:
            random = keyed_random(self._recipe.seed, "step", step, share)
            inputs, targets = examples.training_batch(shares[share], random)
            tape = Tape(self._sums[share], random, self._recipe.dropout)
            fit, delta = cross_entropy(self.network.logits(inputs, tape), targets)
            self.network.backward(delta, len(inputs), tape)
            return fit

        @np.errstate(all="ignore")
        def update(layer: int) -> None:
            total, *others = (sums[layer] for sums in self._sums[: len(shares)])
            for sums in others:
                total.add(sums)
            parameters, state = self.network.parameters[layer], self._states[layer]
            self._rule.update(parameters, total, state, rate=rate, step=int(self._updates[0]))

        fit = Fit.total(self._threads.map(differentiate, range(len(shares))))
        if np.isfinite(fit.nats):
            self._threads.map(update, self._largest_first)
        return fit

    def evaluate(self, examples: Examples, frame_count: int) -> Fit:
        """The fit on about that many evenly spaced frames."""
        runs = examples.spread(frame_count)
        size = max(_EVALUATION_FRAMES // examples.run_rows, 1)

        @np.errstate(all="ignore")
        def measure(first: int) -> Fit:
            inputs, targets = examples.batch(runs[first : first + size])
            return cross_entropy(self.network.logits(inputs), targets)[0]

        return Fit.total(self._threads.map(measure, range(0, len(runs), size)))

    def arrays(self) -> Snapshot:
        """All that training has changed, not copied."""
        arrays: Snapshot = {"updates": self._updates}
        for layer, (parameters, state) in enumerate(zip(self.network.parameters, self._states, strict=True)):
            arrays[f"{layer}.parameters"] = parameters
            arrays |= {f"{layer}.rule.{name}": array for name, array in state.items()}
        return arrays

    def snapshot(self) -> Snapshot:
        return {name: array.copy() for name, array in self.arrays().items()}

    def restore(self, snapshot: Snapshot) -> None:
        for name, array in self.arrays().items():
            array[...] = snapshot[name]
