"""The layers that stack MLP blocks over time."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.arrays import Floats, copy_of, filled, namespace
from pipeline.network.architecture import JOINED_POSITIONS
from pipeline.network.layers import Layer, Tape

RMS_EPSILON = 1e-5


class RmsNorm:
    """Scales each position to a mean square of 1. It leaves its input as it is."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        scale = 1 / namespace(x).sqrt(_mean_product(x, x) + RMS_EPSILON)
        y: Floats = x * scale
        if tape:
            tape.saved += [y, scale]
        return y

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        scale, y = tape.saved.pop(), tape.saved.pop()
        delta -= y * _mean_product(delta, y)
        delta *= scale
        return delta


def _mean_product(a: Floats, b: Floats) -> Floats:
    means: Floats = namespace(a).linalg.vecdot(a, b)[..., None] / a.shape[-1]
    return means


@dataclass(frozen=True)
class Join:
    """Puts positions t - distance, t and t + distance side by side, with zeros beyond the ends of a run."""

    distance: int

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        runs, length, width = x.shape
        joined = filled(x, (runs, length, JOINED_POSITIONS, width), 0)
        joined[:, self.distance :, 0] = x[:, : -self.distance]
        joined[:, :, 1] = x
        joined[:, : -self.distance, 2] = x[:, self.distance :]
        return joined.reshape(runs, length, -1)

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        joined = delta.reshape(*delta.shape[:2], JOINED_POSITIONS, -1)
        total = copy_of(joined[:, :, 1])
        total[:, : -self.distance] += joined[:, self.distance :, 0]
        total[:, self.distance :] += joined[:, : -self.distance, 2]
        return total


@dataclass(frozen=True)
class Residual:
    """Adds the output of `layers`, the first of which must leave its input as it is, to that input."""

    layers: Sequence[Layer]

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        y = x
        for layer in self.layers:
            y = layer.forward(y, tape)
        y += x
        return y

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        inner = copy_of(delta)
        for layer in reversed(self.layers):
            inner = layer.backward(inner, tape)
        inner += delta
        return inner
