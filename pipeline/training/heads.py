"""Heads: what the output layer is trained toward. Each is a target, a loss and a weight.

The first head is the classifier's. Any others only shape the hidden layers, and their outputs go after training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.base.arrays import Floats, Ints, copy_of, namespace, number, take_rows, to_host
from pipeline.base.errors import SettingError
from pipeline.base.phones import STATES_PER_PHONE
from pipeline.network.ctc import ctc_loss
from pipeline.network.losses import Fit
from pipeline.network.mlp import Architecture, Network
from pipeline.training.batches import Batch, Examples, SoftTargets
from pipeline.training.recipe import Recipe


@dataclass(frozen=True)
class Head:
    """One thing that a network is trained to predict.

    At each position, the classifier's outputs are a table with a row per frame of its stride and a column per
    class. A head with neither `rows` nor `columns` shares those outputs.

    Args:
        target: Gives a batch's targets, in any form that `loss` takes.
        loss: Takes the head's logits (runs, positions, rows, columns), which it may overwrite, and the targets.
            It returns their fit, and the gradient of the summed loss in the shape of the logits.
        weight: What the loss counts for, beside the classifier's.
        rows: Without `columns`, the head gets this many rows of its own, as wide as the classifier's.
        columns: The head gets this many columns of its own, in the first `rows` rows of the table or in all.

    Example:
        This head pulls the classifier's logits toward zero.

        >>> def squares(logits, targets):
        ...     return Fit(cost=float(((logits - targets) ** 2).sum()) / 2), logits - targets
        >>> head = Head(target=lambda batch: 0, loss=squares, weight=0.01)
        >>> head.loss(np.ones((2, 1, 1, 3)), 0)[0].cost
        3.0
    """

    target: Callable[[Batch], Any]
    loss: Callable[[Floats, Any], tuple[Fit, Floats]]
    weight: float = 1.0
    rows: int = 0
    columns: int = 0


def heads_for(examples: Examples, recipe: Recipe) -> list[Head]:
    """Return the classifier's head, and then the others that the recipe asks for."""
    heads = [Head(lambda batch: batch.targets, recipe.class_loss())]
    if recipe.targets.neighbour_targets:
        heads.append(_neighbour_head(examples, recipe))
    if recipe.targets.hints:
        heads.append(_speaker_head(examples, recipe))
    if recipe.targets.ctc:
        heads.append(Head(lambda batch: batch.targets, _phone_string_loss, recipe.targets.ctc, rows=1))
    if examples.soft_targets:
        heads.append(_teacher_head(SoftTargets(*map(examples.device.put, examples.soft_targets))))
    return heads


def _phone_string_loss(logits: Floats, states: Ints) -> tuple[Fit, Floats]:
    """Apply the CTC loss to the first columns of a row that is as wide as the classifier's."""
    used, gradient = logits.shape[-1] // STATES_PER_PHONE + 2, namespace(logits).zeros_like(logits)
    fit, gradient[:, :, 0, :used] = ctc_loss(logits[:, :, 0, :used], states.reshape(len(states), -1))
    return fit, gradient


def _teacher_head(soft: SoftTargets) -> Head:
    """Make the head that moves a share of each row's target from its own class to the teacher's posteriors.

    Two cross-entropies on one softmax differ by a term that is linear in the logits. The head adds that term to the
    classifier's loss, and needs no softmax of its own.
    """

    def loss(logits: Floats, batch: Batch) -> tuple[Fit, Floats]:
        xp, rows = namespace(logits), batch.rows.reshape(-1)
        shares = xp.asarray(soft.shares[rows], dtype=logits.dtype)
        posteriors = xp.asarray(take_rows(soft.posteriors, rows), dtype=logits.dtype)
        posteriors *= (shares / posteriors.sum(axis=1))[:, None]
        flat, each = logits.reshape(len(rows), -1), xp.arange(len(rows), device=logits.device)
        gradient = xp.zeros_like(flat)
        gradient[each[:, None], take_rows(soft.classes, rows)] = -posteriors
        gradient[each, batch.targets.reshape(-1)] += shares
        return Fit(cost=number(gradient.reshape(-1) @ flat.reshape(-1))), gradient.reshape(logits.shape)

    return Head(lambda batch: batch, loss)


def _neighbour_head(examples: Examples, recipe: Recipe) -> Head:
    """Make the head that names the phones before and after each position's middle frame."""
    neighbours, middle = examples.device.put(examples.neighbours()), recipe.network.stride // 2
    return Head(lambda batch: neighbours[batch.rows[:, :, middle]], recipe.class_loss(), rows=neighbours.shape[1])


def _speaker_head(examples: Examples, recipe: Recipe) -> Head:
    """Make the head that names, all along a run, the speaker with whom the run begins."""
    numbers, class_loss = examples.speakers(), recipe.class_loss()
    if numbers is None or numbers.max() < 1:
        raise SettingError("Hints name the training speakers, so at least two must be known. Use --set hints=0.")
    speakers = examples.device.put(numbers)

    def loss(logits: Floats, of_runs: Ints) -> tuple[Fit, Floats]:
        return class_loss(logits, namespace(logits).broadcast_to(of_runs, logits.shape[:-1]))

    return Head(lambda batch: speakers[batch.rows[:, :1, :1]], loss, recipe.targets.hints, columns=numbers.max() + 1)


class OutputLayer:
    """The output layer during training: one table of outputs per position, in which each head has its block.

    Checkpoints hold the layer in this layout, row by row, so the heads' order must not change.

    Args:
        classifier: The shape of the network without further heads.
        heads: The classifier's head, and then any others.

    Example:
        >>> from pipeline.network.losses import CrossEntropy
        >>> classes = Head(lambda batch: batch.targets, CrossEntropy())
        >>> layer = OutputLayer(Architecture(4, (8,), 5, "relu"), [classes, replace(classes, columns=2)])
        >>> print(layer.architecture)
        4-8-7, relu
    """

    def __init__(self, classifier: Architecture, heads: Sequence[Head]) -> None:
        self.classifier, self.heads = classifier, heads
        rows, columns = classifier.stride, classifier.outputs
        self._classes = np.s_[..., :rows, :columns]
        self._blocks: list[Any] = []
        for head in heads:
            if head.columns:
                self._blocks.append(np.s_[..., : head.rows or None, columns : (columns := columns + int(head.columns))])
            elif head.rows:
                self._blocks.append(np.s_[..., rows : (rows := rows + head.rows), : classifier.outputs])
            else:
                self._blocks.append(self._classes)
        self.architecture = replace(classifier, stride=rows, outputs=columns)
        # New weights are drawn for the heads' own rows. Their own columns start at zero.
        self.drawn = replace(classifier, stride=rows)

    def widened(self, network: Network) -> list[Floats]:
        """Copy a network's parameters, with zeros for the outputs that it lacks."""
        *inner, last = network.parameters
        own, whole = network.architecture, self.architecture
        lacking = [(0, 0), (0, whole.stride - own.stride), (0, whole.outputs - own.outputs)]
        table = np.pad(last.reshape(len(last), own.stride, own.outputs), lacking)
        return [*(layer.copy() for layer in inner), table.reshape(len(last), -1)]

    def narrowed(self, network: Network) -> Network:
        """Copy the classifier out of a network with all heads, from any device to the host."""
        *inner, last = map(to_host, network.parameters)
        own = self._table(last, len(last))[self._classes].reshape(len(last), -1)
        return Network(self.classifier, [layer.copy() for layer in (*inner, own)])

    def measure(self, logits: Floats, batch: Batch) -> Fit:
        """Return the classifier's fit to a batch, from the logits of all heads, which it may overwrite."""
        return self.heads[0].loss(self._table(logits, len(batch.inputs))[self._classes], batch.targets)[0]

    def loss(self, logits: Floats, batch: Batch) -> tuple[Fit, Floats]:
        """Return the classifier's fit with the weighted cost of all heads, and that cost's gradient at the logits."""
        table = self._table(logits, len(batch.inputs))
        if len(self.heads) == 1:
            return self.heads[0].loss(table, self.heads[0].target(batch))
        placed = list(zip(self.heads, self._blocks, strict=True))
        results = [head.loss(copy_of(table[block]), head.target(batch)) for head, block in placed]
        table[...], cost = 0, 0.0
        for (head, block), (fit, gradient) in zip(placed, results, strict=True):
            own = table[block]
            own += gradient if head.weight == 1 else head.weight * gradient
            cost = cost + head.weight * fit.cost
        return results[0][0]._replace(cost=cost), table

    def _table(self, outputs: Floats, runs: int) -> Floats:
        return outputs.reshape(runs, -1, self.architecture.stride, self.architecture.outputs)
