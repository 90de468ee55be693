"""Softmax and cross-entropy."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.phones import IGNORED

LossName = Literal["cross-entropy", "squared", "franzini", "atanh"]


class Fit(NamedTuple):
    """How well a network did on some labelled rows.

    `nats` is the cross-entropy, whatever the loss. `cost` is the summed loss that training minimizes, and
    `unsettled` counts the relaxations of a recurrent layer that did not end.
    """

    nats: float = 0.0
    right: int = 0
    rows: int = 0
    cost: float = 0.0
    unsettled: int = 0

    @classmethod
    def total(cls, parts: Iterable["Fit"]) -> "Fit":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def loss(self) -> float:
        return self.nats / max(self.rows, 1)

    @property
    def mean_cost(self) -> float:
        return self.cost / max(self.rows, 1)

    @property
    def accuracy(self) -> float:
        return 100 * self.right / max(self.rows, 1)


def log_softmax(logits: Floats) -> Floats:
    """Overwrites `logits`."""
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def as_side_targets(classes: Ints) -> Ints:
    """Mark targets that are trained toward but not reported. Marking twice undoes it, and IGNORED stays."""
    return 2 * IGNORED - classes


def cross_entropy(logits: Floats, targets: Ints) -> tuple[Fit, Floats]:
    """The fit, and the summed loss's gradient in place of `logits`. IGNORED rows count for nothing."""
    rows = np.arange(len(targets))
    trained, reported = targets != IGNORED, targets > IGNORED
    classes = np.maximum(targets, as_side_targets(targets))
    best = logits.argmax(axis=1)
    logits -= logits[rows, best][:, None]
    of_target = logits[rows, classes]
    delta = np.exp(logits, out=logits)
    totals = delta @ np.ones(delta.shape[1], delta.dtype)
    delta *= (trained / totals)[:, None]
    delta[rows, classes] -= trained
    losses = np.log(totals) - of_target
    nats, cost = (float(losses[counted].sum(dtype=np.float64)) for counted in (reported, trained))
    return Fit(nats, int((best == targets).sum()), int(reported.sum()), cost), delta
