"""The steps between two products, each as one compiled pass, for float32 on the host. All but one are for inference.

In NumPy these steps take more than half as long as the products. Arrays are (runs, positions, units).
"""

from typing import Any

import numpy as np

from pipeline.base.compiled import compiled

_FAST = ("reassoc", "contract", "nsz")
_LOWEST_EXPONENT = np.float32(-40)
"""Numbers so small that they are denormal would slow every product down."""
_LN_2, _LOG2_E = np.float32(np.log(2)), np.float32(1 / np.log(2))
_TAYLOR = tuple(np.float32(1 / np.prod(np.arange(1, power + 1))) for power in range(6, -1, -1))
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@compiled("contract", vectorized=True)
def _exp(x: Any) -> Any:
    """Return `exp(x)` for x from -40 to 40, as a power of two times a series. Unlike the C library's, it vectorizes."""
    x = _LOWEST_EXPONENT if x < _LOWEST_EXPONENT else x
    x = -_LOWEST_EXPONENT if x > -_LOWEST_EXPONENT else x
    doublings = np.floor(x * _LOG2_E + _HALF)
    rest = x - doublings * _LN_2
    a, b, c, d, e, f, g = _TAYLOR
    series = (((((a * rest + b) * rest + c) * rest + d) * rest + e) * rest + f) * rest + g
    return series * np.int32((np.int32(doublings) + 127) << 23).view(np.float32)


@compiled(*_FAST, vectorized=True)
def silu(x: Any) -> None:
    """Apply `x sigmoid(x)` to a flat array, in place."""
    for index in range(len(x)):
        x[index] /= _ONE + _exp(-x[index])


@compiled(*_FAST, vectorized=True)
def silu_and_slope(x: Any, slope: Any) -> None:
    """Apply `x sigmoid(x)` to a flat array in place, and fill `slope` with its derivative."""
    for index in range(len(x)):
        sigmoid = _ONE / (_ONE + _exp(-x[index]))
        x[index] *= sigmoid
        slope[index] = sigmoid + x[index] * (_ONE - sigmoid)


@compiled(*_FAST, vectorized=True)
def gate(x: Any, y: Any) -> None:
    """Fill `y` with the first half of the units, each times the sigmoid of its partner."""
    runs, length, half = y.shape
    for run in range(runs):
        for position in range(length):
            units, gates, out = x[run, position, :half], x[run, position, half:], y[run, position]
            for unit in range(half):
                out[unit] = units[unit] / (_ONE + _exp(-gates[unit]))


@compiled(*_FAST, vectorized=True)
def filter_over_time(x: Any, parameters: Any, back: int, y: Any) -> None:
    """Fill `y` with the biases plus the taps times the positions from `back` before each on."""
    runs, length, width = x.shape
    taps = len(parameters) - 1
    for run in range(runs):
        for position in range(length):
            out, biases = y[run, position], parameters[taps]
            for unit in range(width):
                out[unit] = biases[unit]
            for tap in range(max(back - position, 0), min(length + back - position, taps)):
                units, weights = x[run, position - back + tap], parameters[tap]
                for unit in range(width):
                    out[unit] += units[unit] * weights[unit]


@compiled(*_FAST, vectorized=True)
def softmax_of_scores(products: Any, scale: Any, penalties: Any, lead: int, back: int) -> None:
    """Turn products (heads, queries, keys) into attention weights, in place.

    Query `q` lies at key `q + lead`, and `penalties` (heads, offsets) begins `back` keys before that.
    """
    heads, queries, keys = products.shape
    for head in range(heads):
        for query in range(queries):
            row, offset = products[head, query], query + lead - back
            first, end = max(offset, 0), min(offset + penalties.shape[1], keys)
            near, lost = row[first:end], penalties[head, first - offset :]
            highest, total = np.float32(-np.inf), _ZERO
            for key in range(len(near)):
                near[key] = near[key] * scale + lost[key]
                highest = max(highest, near[key])
            for key in range(len(near)):
                near[key] = _exp(near[key] - highest)
                total += near[key]
            for key in range(keys):
                row[key] = row[key] / total if first <= key < end else _ZERO
