"""Softmax and cross-entropy."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.phones import IGNORED


class Fit(NamedTuple):
    """How well a network did on some labelled rows."""

    nats: float = 0.0
    right: int = 0
    rows: int = 0

    @classmethod
    def total(cls, parts: Iterable["Fit"]) -> "Fit":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def loss(self) -> float:
        return self.nats / max(self.rows, 1)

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
    nats = (np.log(totals) - of_target)[reported].sum(dtype=np.float64)
    return Fit(float(nats), int((best == targets).sum()), int(reported.sum())), delta
