"""The losses: cross-entropy for softmax outputs, and those of 1991 for sigmoid outputs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from pipeline.base.arrays import Floats, Ints, filled, namespace, number
from pipeline.base.phones import IGNORED

LossName = Literal["cross-entropy", "squared", "franzini", "atanh"]
OutputName = Literal["softmax", "sigmoid"]

_BLOWN_UP = 10
"""A batch's cross-entropy of this many times that of guessing counts as infinite."""
_FEWEST_BLOWN_UP_ROWS = 32
"""One pattern may be that wrong in a sound run, so a smaller batch is allowed the loss of this many rows."""


class Fit(NamedTuple):
    """How well a network did on some labelled rows.

    `nats` is the summed cross-entropy, whatever the loss, and `right` counts the rows whose class came first.
    `cost` is the summed loss that training minimizes.
    """

    nats: float = 0.0
    right: int = 0
    rows: int = 0
    cost: float = 0.0

    @classmethod
    def total(cls, parts: Iterable[Fit]) -> Fit:
        return cls(*map(sum, zip(*parts, strict=True)))

    def on_host(self) -> Fit:
        return Fit(float(self.nats), int(self.right), int(self.rows), float(self.cost))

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
    """Turn logits (rows, classes) into log probabilities, in place."""
    xp = namespace(logits)
    logits -= xp.amax(logits, axis=1, keepdims=True)
    logits -= xp.log(xp.exp(logits).sum(axis=1, keepdims=True))
    return logits


class CrossEntropy:
    """The loss for softmax outputs.

    Example:
        >>> fit, gradient = CrossEntropy()(np.log([[3.0, 1.0]]), np.array([0]))
        >>> round(fit.loss, 3), gradient
        (0.288, array([[-0.25,  0.25]]))
    """

    output: ClassVar[OutputName] = "softmax"

    def __call__(self, logits: Floats, targets: Ints) -> tuple[Fit, Floats]:
        """Return the fit, and the summed loss's gradient, which may overwrite the logits.

        Args:
            logits: (..., classes).
            targets: (...), the class of each row. An IGNORED row counts for nothing.
        """
        xp, shape = namespace(logits), logits.shape
        logits, targets = logits.reshape(-1, shape[-1]), targets.reshape(-1)
        rows, counted = xp.arange(len(targets), device=logits.device), targets != IGNORED
        weights = xp.asarray(counted, dtype=logits.dtype)
        best = logits.argmax(axis=1)
        logits -= logits[rows, best][:, None]
        of_target = logits[rows, targets]
        delta = xp.exp(logits, out=logits)
        totals = delta @ filled(delta, delta.shape[1], 1)
        delta *= (weights / totals)[:, None]
        delta[rows, targets] -= weights
        nats = number(((xp.log(totals) - of_target) * weights).sum(dtype=xp.float64))
        right = number(xp.count_nonzero(best == targets))
        return Fit(nats, right, number(xp.count_nonzero(counted)), nats), delta.reshape(shape)

    def has_blown_up(self, fit: Fit, guessing: float) -> bool:
        """Tell whether a batch's fit is beyond repair, when guessing has a cross-entropy of `guessing` per row."""
        return not fit.nats < _BLOWN_UP * guessing * max(fit.rows, _FEWEST_BLOWN_UP_ROWS)

    def has_learnt(self, fit: Fit, untrained: Fit, guessing: float) -> bool:
        """Tell whether a trained network's fit is of any use."""
        return fit.loss < guessing


_LARGEST_LOGIT = 28.0
"""Keeps `1 - e²` above 1e-12, and in float64 leaves a saturated output enough digits for its slope."""
_LARGEST_ATANH_ERROR = 17.0


def _dot(a: Floats, b: Floats) -> float:
    product: float = number(a.reshape(-1) @ b.reshape(-1))
    return product


def _squared(errors: Floats) -> tuple[float, Floats]:
    """Sum `e² / 2`, with its gradient. An output that is saturated and wrong gets no gradient."""
    return _dot(errors, errors) / 2, errors


def _franzini(errors: Floats) -> tuple[float, Floats]:
    """Sum `-ln(1 - e²)`, which keeps a gradient on a saturated, wrong output."""
    slack = 1 - errors * errors
    return -number(namespace(slack).log(slack).sum()), 2 * errors / slack


def _atanh(errors: Floats) -> tuple[float, Floats]:
    """Sum the cost whose gradient is quickprop's stretched error, `ln((1 + e) / (1 - e))`."""
    xp = namespace(errors)
    up, down = xp.log1p(errors), xp.log1p(-errors)
    return _dot(1 + errors, up) + _dot(1 - errors, down), xp.clip(
        up - down, -_LARGEST_ATANH_ERROR, _LARGEST_ATANH_ERROR
    )


SIGMOID_LOSSES: dict[str, Callable[[Floats], tuple[float, Floats]]] = {
    "squared": _squared,
    "franzini": _franzini,
    "atanh": _atanh,
}


@dataclass(frozen=True)
class SigmoidLoss:
    """One of the losses for sigmoid outputs, with the methods of `CrossEntropy`.

    The fit's nats are those of the outputs scaled to add up to 1. They can be huge while the outputs still name
    the right class, so it is the cost that tells whether training has failed.

    Args:
        name: A key of SIGMOID_LOSSES.
        slope_offset: Added to the slope of each output, so that a saturated one keeps learning.
    """

    output: ClassVar[OutputName] = "sigmoid"

    name: str
    slope_offset: float = 0.0

    def __call__(self, logits: Floats, targets: Ints) -> tuple[Fit, Floats]:
        xp, shape = namespace(logits), logits.shape
        logits, targets = logits.reshape(-1, shape[-1]), targets.reshape(-1)
        rows, counted = xp.arange(len(targets), device=logits.device), targets != IGNORED
        odds_against = xp.exp(xp.asarray(-logits, dtype=xp.float64).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        outputs = 1 / (1 + odds_against)
        of_target = outputs[rows, targets]
        errors = outputs * 1
        errors[rows, targets] = of_target - 1
        errors *= counted[:, None]
        cost, gradient = SIGMOID_LOSSES[self.name](errors)
        delta = xp.asarray(gradient * (outputs * outputs * odds_against + self.slope_offset), dtype=logits.dtype)
        nats = number((xp.log(outputs.sum(axis=1) / of_target) * counted).sum())
        right = number(xp.count_nonzero(logits.argmax(axis=1) == targets))
        return Fit(nats, right, number(xp.count_nonzero(counted)), cost), delta.reshape(shape)

    def has_blown_up(self, fit: Fit, guessing: float) -> bool:
        return not fit.nats < math.inf

    def has_learnt(self, fit: Fit, untrained: Fit, guessing: float) -> bool:
        return fit.cost < untrained.cost


ClassLoss = CrossEntropy | SigmoidLoss
