"""Losses for sigmoid outputs with targets of 0 and 1.

Each takes the errors `e = output - target`, and gives their summed cost and its gradient.
"""

from collections.abc import Callable

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.network.loss import Fit, as_side_targets
from pipeline.phones import IGNORED

_LARGEST_LOGIT = 28.0
"""Keeps `1 - e²` above 1e-12, and in float64 leaves a saturated output enough digits for its slope."""
_LARGEST_ATANH_ERROR = 17.0


def _squared(errors: Floats) -> tuple[float, Floats]:
    """`e² / 2`. An output that is saturated and wrong gets no gradient."""
    return float(np.vdot(errors, errors)) / 2, errors


def _franzini(errors: Floats) -> tuple[float, Floats]:
    """`-ln(1 - e²)`, which keeps a gradient there."""
    slack = 1 - errors * errors
    return -float(np.log(slack).sum()), 2 * errors / slack


def _atanh(errors: Floats) -> tuple[float, Floats]:
    """The cost whose gradient is quickprop's stretched error, `ln((1 + e) / (1 - e))`."""
    up, down = np.log1p(errors), np.log1p(-errors)
    cost = np.vdot(1 + errors, up) + np.vdot(1 - errors, down)
    return float(cost), np.clip(up - down, -_LARGEST_ATANH_ERROR, _LARGEST_ATANH_ERROR)


SIGMOID_LOSSES: dict[str, Callable[[Floats], tuple[float, Floats]]] = {
    "squared": _squared,
    "franzini": _franzini,
    "atanh": _atanh,
}


def sigmoid_loss(name: str, logits: Floats, targets: Ints, slope_offset: float = 0.0) -> tuple[Fit, Floats]:
    """As `cross_entropy`. The fit's nats are those of the outputs scaled to add up to 1."""
    rows, classes = np.arange(len(targets)), np.maximum(targets, as_side_targets(targets))
    odds_against = np.exp(-np.maximum(np.minimum(logits, _LARGEST_LOGIT), -_LARGEST_LOGIT), dtype=np.float64)
    outputs = 1 / (1 + odds_against)
    errors = outputs.copy()
    errors[rows, classes] -= 1
    errors[targets == IGNORED] = 0
    cost, gradient = SIGMOID_LOSSES[name](errors)
    delta = gradient * (outputs * outputs * odds_against + slope_offset)
    reported = targets > IGNORED
    nats = np.log(outputs.sum(axis=1) / outputs[rows, classes]) @ reported
    right = np.count_nonzero(logits.argmax(axis=1) == targets)
    return Fit(float(nats), int(right), int(np.count_nonzero(reported)), cost), delta.astype(logits.dtype)
