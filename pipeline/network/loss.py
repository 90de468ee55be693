"""Softmax and cross-entropy."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pipeline.arrays import Floats, Ints, filled, namespace, number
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

    def on_host(self) -> "Fit":
        return Fit(float(self.nats), int(self.right), int(self.rows), float(self.cost), int(self.unsettled))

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
    xp = namespace(logits)
    logits -= xp.amax(logits, axis=1, keepdims=True)
    logits -= xp.log(xp.exp(logits).sum(axis=1, keepdims=True))
    return logits


def as_side_targets(classes: Ints) -> Ints:
    """Mark targets that are trained toward but not reported. Marking twice undoes it, and IGNORED stays."""
    return 2 * IGNORED - classes


def cross_entropy(logits: Floats, targets: Ints) -> tuple[Fit, Floats]:
    """The fit, and the summed loss's gradient in place of `logits`. IGNORED rows count for nothing."""
    xp = namespace(logits)
    rows = xp.arange(len(targets), device=logits.device)
    trained, reported = targets != IGNORED, targets > IGNORED
    weights = xp.asarray(trained, dtype=logits.dtype)
    classes = xp.maximum(targets, as_side_targets(targets))
    best = logits.argmax(axis=1)
    logits -= logits[rows, best][:, None]
    of_target = logits[rows, classes]
    delta = xp.exp(logits, out=logits)
    totals = delta @ filled(delta, delta.shape[1], 1)
    delta *= (weights / totals)[:, None]
    delta[rows, classes] -= weights
    losses = xp.log(totals) - of_target
    nats, cost = (number((losses * counted).sum(dtype=xp.float64)) for counted in (reported, trained))
    return Fit(nats, number(xp.count_nonzero(best == targets)), number(xp.count_nonzero(reported)), cost), delta
