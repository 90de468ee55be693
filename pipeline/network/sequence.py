"""The layers of a gated block, which mix the positions of a run: a filter over time for each unit, and attention.

The block is a Conformer's (Gulati et al., 2020) with one MLP. It looks further back than ahead, so it can run live.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.base.arrays import Floats, filled, fused, namespace
from pipeline.network.layers import Tape, kernels_for, logistic

FILTER_BACK, FILTER_AHEAD = 6, 2
FILTER_TAPS = FILTER_BACK + 1 + FILTER_AHEAD
ATTENTION_BACK, ATTENTION_AHEAD = 48, 4
HEAD_SLOPES = (0.03, 0.2)
"""What a head's score loses for each position of distance (Press et al., 2022)."""
MASKED = -1e4
_QUERIES_AT_ONCE = 48


class Gate:
    """A gated linear unit: the first half of the units, each times the sigmoid of its partner in the second."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        if kernels := kernels_for(x, tape):
            kernels.gate(x, y := np.empty_like(x[..., : x.shape[-1] // 2]))
            return y
        y, gate = _gated(x)
        if tape:
            tape.saved += [y, gate]
        return y

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        gate, y = tape.saved.pop(), tape.saved.pop()
        return _gate_gradient(delta, y, gate)


@fused
def _gated(x: Floats) -> tuple[Floats, Floats]:
    half = x.shape[-1] // 2
    gate = logistic(x[..., half:])
    return x[..., :half] * gate, gate


@fused
def _gate_gradient(delta: Floats, y: Floats, gate: Floats) -> Floats:
    of_gate = 1 - gate
    of_gate *= y
    of_gate *= delta
    joined: Floats = namespace(y).concatenate([delta * gate, of_gate], axis=-1)
    return joined


@dataclass(frozen=True)
class Filter:
    """A depthwise convolution, with zeros beyond the ends of a run. `parameters` is (taps + 1, units), biases last."""

    parameters: Floats
    index: int

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        if kernels := kernels_for(x, tape):
            kernels.filter_over_time(x, self.parameters, FILTER_BACK, y := np.empty_like(x))
            return y
        padded = _padded(x, FILTER_BACK, FILTER_AHEAD)
        if tape:
            tape.saved.append(padded)
        return _filtered(padded, self.parameters)

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        padded, sums = tape.saved.pop(), tape.sums[self.index]
        sums.gradient[...], sums.rows = _tap_gradients(padded, delta), delta.shape[0] * delta.shape[1]
        if sums.energy is not None:
            sums.energy[0] = (padded * padded).sum()
        return _filtered_backwards(_padded(delta, FILTER_AHEAD, FILTER_BACK), self.parameters)


def _padded(x: Floats, before: int, after: int) -> Floats:
    runs, length, width = x.shape
    padded = filled(x, (runs, before + length + after, width), 0)
    padded[:, before : before + length] = x
    return padded


def _shifts(padded: Floats) -> list[Floats]:
    return [padded[:, tap : padded.shape[1] - FILTER_TAPS + 1 + tap] for tap in range(FILTER_TAPS)]


def _weighted_sum(shifts: list[Floats], taps: Floats) -> Floats:
    total: Floats = shifts[0] * taps[0]
    for tap in range(1, FILTER_TAPS):
        total += shifts[tap] * taps[tap]
    return total


@fused
def _filtered(padded: Floats, parameters: Floats) -> Floats:
    y = _weighted_sum(_shifts(padded), parameters)
    y += parameters[-1]
    return y


@fused
def _filtered_backwards(padded: Floats, parameters: Floats) -> Floats:
    return _weighted_sum(_shifts(padded)[::-1], parameters)


@fused
def _tap_gradients(padded: Floats, delta: Floats) -> Floats:
    of_runs = [(shift * delta).sum(axis=1) for shift in _shifts(padded)]
    gradients: Floats = namespace(delta).stack([*of_runs, delta.sum(axis=1)]).sum(axis=1)
    return gradients


class Attention:
    """Self-attention among nearby positions. Its input has the queries, then the keys, then the values of all heads."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        queries, keys, values = _by_head(x, 3)
        if kernels := kernels_for(x, tape):
            return _attended_in_chunks(kernels, queries, keys, values)
        weights = _attention_weights(queries @ keys.mT, queries.shape[-1] ** -0.5)
        if tape:
            tape.saved += [x, weights]
        return _side_by_side([weights @ values])

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        weights, (queries, keys, values) = tape.saved.pop(), _by_head(tape.saved.pop(), 3)
        [of_outputs] = _by_head(delta, 1)
        of_scores = _score_gradient(of_outputs @ values.mT, weights, queries.shape[-1] ** -0.5)
        return _side_by_side([of_scores @ keys, of_scores.mT @ queries, weights.mT @ of_outputs])


def _attended_in_chunks(kernels: Any, queries: Floats, keys: Floats, values: Floats) -> Floats:
    """Attend with a few queries at a time to the keys within their reach, so that the work grows with the length."""
    runs, heads, length, width = queries.shape
    penalties = distance_penalties(np.arange(-ATTENTION_BACK, ATTENTION_AHEAD + 1, dtype=np.float32))
    y = np.empty((runs, length, heads * width), np.float32)
    [outputs] = _by_head(y, 1)
    for first in range(0, length, _QUERIES_AT_ONCE):
        own, lead = slice(first, first + _QUERIES_AT_ONCE), min(first, ATTENTION_BACK)
        near = slice(first - lead, own.stop + ATTENTION_AHEAD)
        weights = np.ascontiguousarray(queries[:, :, own] @ keys[:, :, near].mT)
        for of_run in weights:
            kernels.softmax_of_scores(of_run, np.float32(width**-0.5), penalties, lead, ATTENTION_BACK)
        outputs[:, :, own] = weights @ values[:, :, near]
    return y


def _by_head(x: Floats, parts: int) -> list[Floats]:
    """Cut the units into that many views (runs, heads, positions, units)."""
    table = x.reshape(*x.shape[:2], parts, len(HEAD_SLOPES), -1)
    return [table[:, :, part].swapaxes(1, 2) for part in range(parts)]


def _side_by_side(parts: list[Floats]) -> Floats:
    joined: Floats = namespace(parts[0]).stack([part.swapaxes(1, 2) for part in parts], axis=2)
    return joined.reshape(*joined.shape[:2], -1)


def distance_penalties(offsets: Floats) -> Floats:
    """Return each head's addition to the score of a key that lies `offsets` positions after its query."""
    is_far = (offsets < -ATTENTION_BACK) | (offsets > ATTENTION_AHEAD)
    xp = namespace(offsets)
    penalties: Floats = xp.stack([xp.where(is_far, MASKED, -slope * abs(offsets)) for slope in HEAD_SLOPES])
    return penalties


@fused
def _attention_weights(products: Floats, scale: float) -> Floats:
    xp = namespace(products)
    places = xp.arange(products.shape[-1], dtype=xp.float32, device=products.device)
    scores = products * scale
    scores += distance_penalties(places - places[:, None])
    scores -= xp.amax(scores, axis=-1, keepdims=True)
    # Numbers so small that they are denormal would slow every product down.
    weights: Floats = xp.exp(xp.where(scores > MASKED / 2, scores.clip(-40, None), -xp.inf))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


@fused
def _score_gradient(of_weights: Floats, weights: Floats, scale: float) -> Floats:
    gradient: Floats = of_weights - (of_weights * weights).sum(axis=-1, keepdims=True)
    gradient *= weights
    gradient *= scale
    return gradient
