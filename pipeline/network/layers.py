"""The steps of a network, each with its forward and its backward rule.

Arrays are (runs, positions, units). Layers hold no state of a pass, so threads can share them. What the
backward rule needs goes onto a `Tape`; without one, the pass is for inference. All but `Affine` may
overwrite the array they are given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from pipeline.base.arrays import Floats, affine, copy_of, filled, fused, is_on_host, namespace


@dataclass
class Sums:
    """Sums over a batch's rows for one affine layer, so the parts of a batch simply add up.

    `gradient` is that of the summed loss, laid out like the parameters. `inputs` is the sum of the
    layer's inputs and `energy`, of shape (1,), that of their squares, where the rule asks for them.

    A rule that sees the whole network also gets the batch's summed loss as `cost`, and `cost_after`, which
    gives that of the same batch if a change were added to the parameters.

    `precision` is the type in which the products were made. The sums have that of the parameters.
    """

    gradient: Floats
    inputs: Floats | None
    rows: int = 0
    energy: Floats | None = None
    cost: float = 0.0
    cost_after: Callable[[Floats], float] | None = None
    precision: Any = None

    @classmethod
    def for_layer(cls, parameters: Floats, *, with_inputs: bool = False, with_energy: bool = False) -> Sums:
        """Make empty sums for a layer's parameters."""
        inputs = filled(parameters, len(parameters) - 1, 0) if with_inputs else None
        energy = filled(parameters, 1, 0) if with_energy else None
        return cls(namespace(parameters).zeros_like(parameters), inputs, energy=energy)

    def arrays(self) -> list[Floats]:
        return [array for array in (self.gradient, self.inputs, self.energy) if array is not None]

    def record(self, inputs: Floats, delta: Floats) -> None:
        """Take the sums of a layer's inputs (rows, inputs) and its output's gradient (rows, outputs)."""
        xp, self.rows, self.precision = namespace(inputs), len(inputs), inputs.dtype
        if self.energy is not None:
            flat = inputs.reshape(-1)
            self.energy[0] = flat @ flat
        if self.inputs is not None:
            _sum_rows(inputs, self.inputs)
        if self.rows == 1:
            # For a single row, matmul does not use the BLAS and is several times slower.
            xp.multiply(inputs.T, delta, out=self.gradient[:-1])
            self.gradient[-1] = delta[0]
        else:
            _multiply(inputs.T, delta, self.gradient[:-1])
            _sum_rows(delta, self.gradient[-1])

    def add(self, other: Sums) -> None:
        """Add the sums of another part of the batch."""
        self.rows += other.rows
        for total, part in zip(self.arrays(), other.arrays(), strict=True):
            total += part

    def shrink_to(self, rows: int) -> None:
        """Become the sums of a smaller batch with the same means."""
        share, self.rows = rows / self.rows, rows
        for total in self.arrays():
            total *= share


def _sum_rows(rows: Floats, out: Floats) -> None:
    """Sum the rows into `out` through the BLAS, which is faster than `sum`.

    The ones are a matrix, as PyTorch would resize `out` for a vector.
    """
    _multiply(filled(rows, (1, len(rows)), 1), rows, out[None])


def _multiply(left: Floats, right: Floats, out: Floats) -> None:
    if left.dtype == out.dtype:
        namespace(left).matmul(left, right, out=out)
    else:
        out[...] = left @ right


@dataclass
class Tape:
    """What one training pass keeps. The backward rules write into `sums`, which has an entry per affine layer."""

    sums: list[Sums]
    random: np.random.Generator
    dropout: float = 0.0
    saved: list[Floats] = field(default_factory=list)


def kernels_for(x: Floats, tape: Tape | None) -> Any:
    """Return the module `kernels` if it can take a layer's input, or else None."""
    if tape or not (is_on_host(x) and x.dtype == np.float32 and x.flags.c_contiguous):
        return None
    from pipeline.network import kernels  # Numba is slow to import.

    return kernels


class Layer(Protocol):
    """One step of a network."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats: ...

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        """Turn the loss's gradient at the layer's output into that at its input."""


@dataclass(frozen=True)
class Affine:
    """A linear map and a bias. `parameters` is (inputs + 1, outputs), with the biases as the last row."""

    parameters: Floats
    index: int

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        if tape:
            tape.saved.append(_rows(x))
        return affine(_rows(x), self.parameters[:-1], self.parameters[-1]).reshape(*x.shape[:-1], -1)

    def record_sums(self, delta: Floats, tape: Tape) -> None:
        tape.sums[self.index].record(tape.saved.pop(), _rows(delta))

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        self.record_sums(delta, tape)
        return (_rows(delta) @ self.parameters[:-1].T).reshape(*delta.shape[:-1], -1)


def _rows(x: Floats) -> Floats:
    """Flatten runs and positions, as one matrix product for all runs is much faster than one per run."""
    return x.reshape(-1, x.shape[-1])


class Elementwise:
    """A layer whose backward rule multiplies by the slope that its forward rule saved."""

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        delta *= tape.saved.pop()
        return delta


def logistic(x: Floats, out: Floats | None = None) -> Floats:
    """Return `1 / (1 + exp(-x))`. NumPy goes through tanh, which cannot overflow."""
    xp = namespace(x)
    if not is_on_host(x):
        squashed: Floats = xp.sigmoid(x) if out is None else xp.sigmoid(x, out=out)
        return squashed
    y: Floats = xp.multiply(x, 0.5, out=out)
    xp.tanh(y, out=y)
    y *= 0.5
    y += 0.5
    return y


@dataclass(frozen=True)
class Sigmoid(Elementwise):
    """The logistic function. `slope_offset` is added to its slope, so that saturated units keep learning."""

    slope_offset: float = 0.0

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        y = logistic(x, out=x)
        if tape:
            slope = 1 - y
            slope *= y
            if self.slope_offset:
                slope += self.slope_offset
            tape.saved.append(slope)
        return y


class Tanh(Elementwise):
    """The hyperbolic tangent."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        namespace(x).tanh(x, out=x)
        if tape:
            tape.saved.append(1 - x * x)
        return x


class Relu(Elementwise):
    """`max(x, 0)`."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        xp = namespace(x)
        if tape:
            tape.saved.append(xp.asarray(x > 0, dtype=x.dtype))
        xp.clip(x, 0, None, out=x)
        return x


_WORTH_A_KERNEL = 65_536
"""Training a smaller layer, such as a word model's, would not repay Numba's start."""


class Silu(Elementwise):
    """`x sigmoid(x)`, a smooth ReLU."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        if kernels := kernels_for(x, tape):
            kernels.silu(x.reshape(-1))
            return x
        if not tape:
            x *= logistic(x)
            return x
        if len(flat := x.reshape(-1)) >= _WORTH_A_KERNEL and (kernels := kernels_for(x, None)):
            slope = np.empty_like(x)
            kernels.silu_and_slope(flat, slope.reshape(-1))
        else:
            x, slope = _silu_and_slope(x)
        tape.saved.append(slope)
        return x


@fused
def _silu_and_slope(x: Floats) -> tuple[Floats, Floats]:
    gate = logistic(x)
    y = x * gate
    slope = 1 - gate
    slope *= y
    slope += gate
    return y, slope


@dataclass(frozen=True)
class Scale:
    """Multiplies by a constant."""

    factor: float

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        x *= self.factor
        return x

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        return self.forward(delta, tape)


class Squares:
    """Puts the inputs' squares beside them, which makes the units of the next layer quadratic."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        if tape:
            tape.saved.append(x)
        joined: Floats = namespace(x).concatenate([x, x * x], axis=-1)
        return joined

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        x = tape.saved.pop()
        return delta[..., : x.shape[-1]] + 2 * x * delta[..., x.shape[-1] :]


class Dropout:
    """Drops a random share of the units in training, each for a whole run."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        if tape and tape.dropout:
            kept = tape.random.random((len(x), 1, x.shape[-1]), np.float32) >= tape.dropout
            tape.saved.append(namespace(x).asarray(kept, dtype=x.dtype) * (1 / (1 - tape.dropout)))
            x *= tape.saved[-1]
        return x

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        if tape.dropout:
            delta *= tape.saved.pop()
        return delta


ACTIVATIONS: dict[str, Layer] = {"sigmoid": Sigmoid(), "tanh": Tanh(), "relu": Relu(), "silu": Silu()}


RMS_EPSILON = 1e-5


class RmsNorm:
    """Scales each position to a mean square of 1. It leaves its input as it is."""

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        y, scale = _normalized(x)
        if tape:
            tape.saved += [y, scale]
        return y

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        scale, y = tape.saved.pop(), tape.saved.pop()
        return _norm_gradient(delta, y, scale)


@fused
def _normalized(x: Floats) -> tuple[Floats, Floats]:
    scale = 1 / namespace(x).sqrt(_mean_product(x, x) + RMS_EPSILON)
    return x * scale, scale


@fused
def _norm_gradient(delta: Floats, y: Floats, scale: Floats) -> Floats:
    gradient = y * -_mean_product(delta, y)
    gradient += delta
    gradient *= scale
    return gradient


def _mean_product(a: Floats, b: Floats) -> Floats:
    means: Floats = namespace(a).linalg.vecdot(a, b)[..., None] / a.shape[-1]
    return means


JOINED_POSITIONS = 3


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


_MOST_SWEEPS = 500
_UNDAMPED_SWEEPS = 30


@dataclass
class Recurrent:
    """Takes the place of the activation `f`: each pattern relaxes to the fixed point `y = f(x + y R)`.

    The error then relaxes too, to `v = e + (f' v) Rᵀ`, so no sweep has to be kept. Sigmoid units are sure
    to settle while the spectral norm of `R` is below 4. `unsettled` counts the training passes that did not.
    """

    feedback: Affine
    activation: Layer
    unsettled: int = 0

    def forward(self, x: Floats, tape: Tape | None) -> Floats:
        def sweep(y: Floats, tape: Tape | None = None) -> Floats:
            return self.activation.forward(x + self.feedback.forward(y, tape), tape)

        return sweep(self._fixed_point(sweep, namespace(x).zeros_like(x), tape), tape)

    def backward(self, delta: Floats, tape: Tape) -> Floats:
        slope = self.activation.backward(namespace(delta).ones_like(delta), tape)
        transposed = self.feedback.parameters[:-1].T

        def sweep(error: Floats) -> Floats:
            return delta + ((slope * error).reshape(-1, len(transposed)) @ transposed).reshape(delta.shape)

        settled = slope * self._fixed_point(sweep, delta, tape)
        self.feedback.record_sums(settled, tape)
        return settled

    def warning(self) -> str:
        """Say how often the layer has failed to settle in training."""
        return (
            f"The recurrent layer failed {self.unsettled:,} times to settle in {_MOST_SWEEPS} sweeps, "
            "so some gradients were inexact. A lower --rate keeps its feedback weaker."
        )

    def _fixed_point(self, sweep: Callable[[Floats], Floats], state: Floats, tape: Tape | None) -> Floats:
        """Sweep until the state stays as it is, or return the last state if it never does."""
        tolerance = namespace(state).finfo(state.dtype).eps ** 0.75
        for number in range(_MOST_SWEEPS):
            swept = sweep(state)
            if not abs(swept - state).max() > tolerance * abs(swept).max():
                return swept
            # Half steps calm a layer that swings between two states.
            state = swept if number < _UNDAMPED_SWEEPS else (state + swept) / 2
        if tape:
            self.unsettled += 1
        return state
