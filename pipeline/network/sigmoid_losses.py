"""Losses for sigmoid outputs with targets of 0 and 1.

Each takes the errors `e = output - target`, and gives their summed cost and its gradient.
"""

from collections.abc import Callable

from pipeline.arrays import Floats, Ints, namespace, number
from pipeline.network.loss import Fit, as_side_targets
from pipeline.phones import IGNORED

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
