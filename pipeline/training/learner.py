"""A network with its update rule: one step of training, shared among workers and their threads."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.base.arrays import Floats, Ints, has_bfloat16, is_on_host, namespace, on_device_of, to_host
from pipeline.base.parallel import Threads
from pipeline.base.replay import Replay, Streams
from pipeline.network.initialization import initial_network
from pipeline.network.layers import Sums, Tape
from pipeline.network.losses import Fit
from pipeline.network.mlp import Architecture, Network
from pipeline.training.batches import Examples, keyed_random, step_random
from pipeline.training.heads import OutputLayer, heads_for
from pipeline.training.recipe import FULL_BATCH_ROWS, Recipe
from pipeline.training.workers import ALONE, Workers

Snapshot = dict[str, NDArray[Any]]

_FEWEST_ROWS_PER_THREAD = 128
_FEWEST_ROWS_FOR_THREADS = 32
_EVALUATION_FRAMES = 1024
_PIECE_FRAMES = 2048
"""A full batch goes through the network this much at a time."""


def new_network(architecture: Architecture, recipe: Recipe, examples: Examples, *key: int) -> Network:
    """Draw the recipe's starting weights for training on `examples`. Each `key` gives other ones."""
    random = keyed_random(recipe.seed, "weights", *key)
    return initial_network(
        architecture, recipe.weight_initialization(), random, recipe.weights.weight_range, examples.sample
    )


class Learner:
    """A network in training, with its heads, its update rule and the rule's state.

    In a step, each thread of each worker takes a share of the batch through the network, and then each takes
    layers to update. All workers make the same update.

    Args:
        start: A classifier to train a copy of, or the shape of one to draw new weights for.
        examples: The rows to train on, on the workers' device.
        recipe: The heads, the loss, the update rule and the size of a batch.
        threads: This worker's threads.
        workers: The processes that share each batch.
        key: Tells apart the new weights that one run draws.

    Attributes:
        network: The network with the outputs of all heads, on the workers' device.
        outputs: The heads, and where each has its outputs.
        is_in_bfloat16: Steps go through a rounded copy of the network, as the recipe asks and the device can.
    """

    def __init__(
        self,
        start: Network | Architecture,
        examples: Examples,
        recipe: Recipe,
        threads: Threads,
        workers: Workers = ALONE,
        key: tuple[int, ...] = (),
    ) -> None:
        self.examples, self._recipe, self._workers = examples, recipe, workers
        self._batch_size = recipe.optimization.batch_size
        shape = start.architecture if isinstance(start, Network) else start
        self.outputs = outputs = OutputLayer(shape, heads_for(examples, recipe))
        layers = outputs.widened(
            start if isinstance(start, Network) else new_network(outputs.drawn, recipe, examples, *key)
        )
        network = Network(outputs.architecture, list(map(workers.device.put, layers)), recipe.activation_layer())
        self.network = self._working = network
        self.is_in_bfloat16 = recipe.optimization.precision == "bfloat16" and has_bfloat16(workers.device)
        # Such a layer settles only as exactly as it computes, and such a rule compares losses that differ little.
        self.is_in_bfloat16 &= not (shape.recurrent or recipe.update_rule().sees_whole_network)
        if self.is_in_bfloat16:
            xp = namespace(network.parameters[0])
            rounded = [xp.asarray(layer, dtype=xp.bfloat16) for layer in network.parameters]
            self._working = Network(outputs.architecture, rounded, recipe.activation_layer())
        self._threads = threads
        self._step_threads = threads._replace(size=1) if 0 < self._batch_size < _FEWEST_ROWS_FOR_THREADS else threads
        self._rule = recipe.update_rule()
        updated = [_flat(network.parameters)] if self._rule.sees_whole_network else network.parameters
        self._states = [self._rule.initial_state(parameters) for parameters in updated]
        self._updates = np.zeros(1, np.int64)
        most_shares = self._batch_size // workers.size // recipe.network.stride // _FEWEST_ROWS_PER_THREAD
        shares = max(1, min(threads.size, most_shares)) if self._batch_size else threads.size
        self._sums = [self._new_sums() for _ in range(shares)]
        sizes = [math.prod(parameters.shape) for parameters in network.parameters]
        self._largest_first = sorted(range(len(sizes)), key=lambda layer: -sizes[layer])
        is_regular = self._batch_size and not shape.recurrent and not self._rule.sees_whole_network
        self._replays = _Replays(self) if workers.device.is_cuda and workers.size == 1 and is_regular else None

    # An overflow shows as a loss that is not finite, which the loop reports.
    @np.errstate(all="ignore")
    def step(self, runs: Ints, *, rate: float, step: int) -> Fit:
        """Update the weights on one batch, and return its fit before the update. Its figures stay on the device."""
        self._updates += 1
        if self._replays:
            return self._replays.step(runs, rate, step)
        fit = self._run_batch(runs, step, backward=True)
        if is_on_host(fit.nats) and not math.isfinite(fit.nats):
            return fit
        if not self._batch_size:
            for total in self._sums[0]:
                total.shrink_to(min(total.rows, FULL_BATCH_ROWS))
        if self._rule.sees_whole_network:
            self._update_network(rate, fit, partial(self._run_batch, runs, step, backward=False))
        else:
            self._step_threads.map(partial(self._update_layer, rate, self._updates.item()), self._largest_first)
        return fit

    def _run_batch(self, runs: Ints, step: int, *, backward: bool) -> Fit:
        """Take a batch through the network, and leave its sums in the first share's."""
        # A batch that is too small to split is done by every worker.
        workers = self._workers if len(runs) >= self._workers.size else ALONE
        count = min(len(self._sums), len(runs) // workers.size)
        if count * workers.size == 1:
            return self._run_share(runs, self._sums[0], step, 0, backward)
        shares = _split(runs, count * workers.size)

        @np.errstate(all="ignore")
        def run_share(own: int) -> Fit:
            share = workers.rank * count + own
            return self._run_share(shares[share], self._sums[own], step, share, backward)

        @np.errstate(all="ignore")
        def add_shares(layer: int) -> None:
            for sums in self._sums[1:count]:
                self._sums[0][layer].add(sums[layer])

        fit = Fit.total(self._step_threads.map(run_share, range(count)))
        if backward and count > 1:
            self._step_threads.map(add_shares, self._largest_first)
        if backward and workers.size > 1:
            own_runs = sum(map(len, shares[workers.rank * count :][:count]))
            for total in self._sums[0]:
                total.rows = total.rows // own_runs * len(runs)
            workers.add_up([array for total in self._sums[0] for array in total.arrays()])
        return self._over_workers(fit) if workers.size > 1 else fit

    def _over_workers(self, fit: Fit) -> Fit:
        first = self.network.parameters[0]
        xp = namespace(first)
        figures = xp.zeros(len(fit), dtype=xp.float64, device=first.device)
        for index, figure in enumerate(fit):
            figures[index] = figure
        self._workers.add_up([figures])
        return Fit(*figures).on_host() if is_on_host(figures) else Fit(*figures)

    def _run_share(self, runs: Ints, sums: list[Sums], step: int, share: int, backward: bool) -> Fit:
        device, seed = self._workers.device, self._recipe.seed
        if self._batch_size:
            return self._run_piece(runs, sums, step_random(device, seed, "step", step, share), backward)
        # Rules compare a full batch with the last one, so every step draws the same distortions and dropout.
        random = step_random(device, seed, "full batch", share)
        size = max(_PIECE_FRAMES // self.examples.run_rows, 1)
        fit = self._run_piece(runs[:size], sums, random, backward)
        for first in range(size, len(runs), size):
            piece_sums = self._new_sums()
            fit = Fit.total([fit, self._run_piece(runs[first : first + size], piece_sums, random, backward)])
            for total, part in zip(sums, piece_sums, strict=True):
                total.add(part)
        return fit

    def _run_piece(self, runs: Ints, sums: list[Sums], random: np.random.Generator, backward: bool) -> Fit:
        batch = self.examples.training_batch(runs, random)
        tape = Tape(sums, random, self._recipe.augmentation.dropout)
        xp, network = namespace(batch.inputs), self._working
        precision = network.parameters[0].dtype if self.is_in_bfloat16 else batch.inputs.dtype
        logits = network.logits(xp.asarray(batch.inputs, dtype=precision), tape)
        fit, delta = self.outputs.loss(xp.asarray(logits, dtype=xp.float32) if self.is_in_bfloat16 else logits, batch)
        if backward:
            network.backward(xp.asarray(delta, dtype=logits.dtype), len(runs), tape)
        return fit

    @np.errstate(all="ignore")
    def _update_layer(self, rate: float, step: int, layer: int) -> None:
        parameters, total = self.network.parameters[layer], self._sums[0][layer]
        self._rule.update(parameters, total, self._states[layer], rate=rate, step=step)
        self._round(layer)

    def _round(self, layer: int) -> None:
        if self.is_in_bfloat16:
            self._working.parameters[layer][...] = self.network.parameters[layer]

    def _update_network(self, rate: float, fit: Fit, run_again: Callable[[], Fit]) -> None:
        layers, totals = self.network.parameters, self._sums[0]
        weights = _flat(layers)

        def cost_after(change: Floats) -> float:
            _unflatten(weights + change, layers)
            return float(run_again().cost)

        gradient = _flat([total.gradient for total in totals])
        sums = Sums(gradient, None, totals[0].rows, cost=float(fit.cost), cost_after=cost_after)
        self._rule.update(weights, sums, self._states[0], rate=rate, step=self._updates.item())
        _unflatten(weights, layers)

    def _new_sums(self) -> list[Sums]:
        wanted = {"with_inputs": self._rule.needs_input_sums, "with_energy": self._rule.needs_input_energy}
        return [Sums.for_layer(layer, **wanted) for layer in self.network.parameters]

    def evaluate(self, examples: Examples, frame_count: int) -> Fit:
        """Measure the classifier's fit on about that many evenly spaced frames."""
        runs, workers = examples.spread(frame_count), self._workers
        size = max(_EVALUATION_FRAMES // examples.run_rows, 1)

        @np.errstate(all="ignore")
        def measure(first: int) -> Fit:
            batch = examples.batch(runs[first : first + size])
            return self.outputs.measure(self.network.logits(batch.inputs), batch)

        fit = Fit.total(self._threads.map(measure, range(workers.rank * size, len(runs), workers.size * size)))
        return (self._over_workers(fit) if workers.size > 1 else fit).on_host()

    def classifier(self) -> Network:
        """Copy the network to the host, without the outputs of further heads."""
        return self.outputs.narrowed(self.network)

    def fresh_snapshot(self, key: int) -> Snapshot:
        """Return the snapshot of an untrained network, with other starting weights for each `key`."""
        fresh = Learner(self.outputs.classifier, self.examples, self._recipe, self._threads, self._workers, (key,))
        return fresh.snapshot()

    def _arrays(self) -> Snapshot:
        arrays: Snapshot = {"updates": self._updates}
        arrays |= {f"{layer}.parameters": parameters for layer, parameters in enumerate(self.network.parameters)}
        for layer, state in enumerate(self._states):
            arrays |= {f"{layer}.rule.{name}": array for name, array in state.items()}
        return arrays

    def snapshot(self) -> Snapshot:
        """Copy to the host all that training has changed."""
        return {name: to_host(array).copy() for name, array in self._arrays().items()}

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to the weights and the rule's state of a snapshot."""
        for name, array in self._arrays().items():
            array[...] = on_device_of(array, snapshot[name])
        for layer in self._largest_first:
            self._round(layer)


class _Replays:
    """A learner's steps on one GPU, as two CUDA graphs: the gradient, and the update where the rule allows it."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._streams, self._renewals = learner, Streams(), learner.examples.renewals
        device = str(learner._workers.device.of_torch)
        self._gradient, self._update = Replay(self._run_batch, device), Replay(self._update_layers, device)

    def step(self, runs: Ints, rate: float, step: int) -> Fit:
        learner, source = self._learner, self._gradient.generator
        if self._renewals != learner.examples.renewals:
            self._renewals = learner.examples.renewals
            self._gradient.forget()
        self._random = step_random(learner._workers.device, learner._recipe.seed, "step", step, 0, source=source)
        figures = self._gradient(runs).clone()
        updates = learner._updates.item()
        (self._update if learner._rule.is_replayable(updates) else self._update_layers)(rate, updates)
        return Fit(*figures)

    def _run_batch(self, runs: Ints) -> Any:
        fit, xp = self._learner._run_piece(runs, self._learner._sums[0], self._random, True), namespace(runs)
        return xp.stack([xp.asarray(figure, dtype=xp.float64) for figure in fit])

    def _update_layers(self, rate: float, updates: int) -> None:
        self._streams.map(partial(self._learner._update_layer, rate, updates), self._learner._largest_first)


def _split(runs: Ints, count: int) -> list[Ints]:
    return [runs[len(runs) * share // count : len(runs) * (share + 1) // count] for share in range(count)]


def _flat(layers: list[Floats]) -> Floats:
    weights: Floats = namespace(layers[0]).concatenate([layer.reshape(-1) for layer in layers])
    return weights


def _unflatten(weights: Floats, layers: list[Floats]) -> None:
    for layer in layers:
        size = math.prod(layer.shape)
        layer[:], weights = weights[:size].reshape(layer.shape), weights[size:]
