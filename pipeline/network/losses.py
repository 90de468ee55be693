"""The losses: cross-entropy for softmax outputs, and those of 1991 for sigmoid outputs."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from pipeline.base.arrays import Floats, Ints, filled, namespace, number
from pipeline.base.phones import IGNORED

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


_LARGEST_LOGIT = 28.0
"""Keeps `1 - e²` above 1e-12, and in float64 leaves a saturated output enough digits for its slope."""
_LARGEST_ATANH_ERROR = 17.0


def _dot(a: Floats, b: Floats) -> float:
    product: float = number(a.reshape(-1) @ b.reshape(-1))
    return product


def _squared(errors: Floats) -> tuple[float, Floats]:
    """`e² / 2`. An output that is saturated and wrong gets no gradient."""
    return _dot(errors, errors) / 2, errors


def _franzini(errors: Floats) -> tuple[float, Floats]:
    """`-ln(1 - e²)`, which keeps a gradient there."""
    slack = 1 - errors * errors
    return -number(namespace(slack).log(slack).sum()), 2 * errors / slack


def _atanh(errors: Floats) -> tuple[float, Floats]:
    """The cost whose gradient is quickprop's stretched error, `ln((1 + e) / (1 - e))`."""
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


def sigmoid_loss(name: str, logits: Floats, targets: Ints, slope_offset: float = 0.0) -> tuple[Fit, Floats]:
    """As `cross_entropy`. The fit's nats are those of the outputs scaled to add up to 1."""
    xp = namespace(logits)
    rows, classes = xp.arange(len(targets), device=logits.device), xp.maximum(targets, as_side_targets(targets))
    odds_against = xp.exp(xp.asarray(-logits, dtype=xp.float64).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
    outputs = 1 / (1 + odds_against)
    of_target = outputs[rows, classes]
    errors = outputs * 1
    errors[rows, classes] = of_target - 1
    errors *= (targets != IGNORED)[:, None]
    cost, gradient = SIGMOID_LOSSES[name](errors)
    delta = gradient * (outputs * outputs * odds_against + slope_offset)
    reported = targets > IGNORED
    nats = number((xp.log(outputs.sum(axis=1) / of_target) * reported).sum())
    right = number(xp.count_nonzero(logits.argmax(axis=1) == targets))
    return Fit(nats, right, number(xp.count_nonzero(reported)), cost), xp.asarray(delta, dtype=logits.dtype)
