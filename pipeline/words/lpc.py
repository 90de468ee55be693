"""Autocorrelation LPC of 8 kHz audio: 30 ms Hamming windows every 15 ms.

The autocorrelation is taken from the power spectrum, where noise, another microphone and another vocal tract are
all cheap to simulate. The predictor is `x[n] ≈ Σ a[j] x[n - j]`.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.base.arrays import Floats

LPC_RATE = 8000
WINDOW, STEP = 240, 120
FFT_SIZE = 256
HIGHEST_ORDER = FFT_SIZE - WINDOW
"""Longer lags would wrap around the FFT."""
FREQUENCIES = np.linspace(0, np.pi, FFT_SIZE // 2 + 1)

Coefficients = Literal["cepstra", "log-area", "predictor"]

PRE_EMPHASIS = 0.95
_HAMMING = np.hamming(WINDOW).astype(np.float32)
_BIN_WEIGHTS = np.r_[1, np.full(len(FREQUENCIES) - 2, 2), 1] / FFT_SIZE
LARGEST_REFLECTION = 0.9999


class Prediction(NamedTuple):
    """The linear predictor of each frame.

    `predictor` and `reflections` are (order, ...). `error` is the energy that is left unpredicted.
    """

    predictor: Floats
    reflections: Floats
    error: Floats


def power_spectra(samples: Floats) -> Floats:
    """The power spectra (frames, bins) of the pre-emphasized signal. Less than one window is padded with zeros."""
    centred = samples - samples.mean() if len(samples) else samples
    emphasized = np.append(centred[:1], centred[1:] - PRE_EMPHASIS * centred[:-1])
    if len(emphasized) < WINDOW:
        emphasized = np.pad(emphasized, (0, WINDOW - len(emphasized)))
    spectra = np.fft.rfft(sliding_window_view(emphasized, WINDOW)[::STEP] * _HAMMING, FFT_SIZE)
    return np.asarray(spectra.real**2 + spectra.imag**2, np.float64)


def lag_cosines(order: int, warp: float = 0.0) -> Floats:
    """The matrix (bins, order + 1) that turns power spectra into autocorrelations: `power @ lag_cosines(order)`.

    `warp` bends the frequency axis as a first-order all-pass does: above 0 it spreads the low frequencies, and
    0.3 comes close to the Mel scale.
    """
    cosine = np.cos(FREQUENCIES)
    bent = FREQUENCIES + 2 * np.arctan2(warp * np.sin(FREQUENCIES), 1 - warp * cosine)
    widths = _BIN_WEIGHTS * (1 - warp**2) / (1 - 2 * warp * cosine + warp**2)
    cosines: Floats = widths[:, None] * np.cos(np.outer(bent, np.arange(order + 1)))
    return cosines


def levinson(autocorrelation: Floats) -> Prediction:
    """Find the linear predictor of every frame at once, by the Levinson-Durbin recursion.

    Args:
        autocorrelation: Shape (order + 1, ...), from lag 0 on. Silence gives a predictor of zeros.

    >>> levinson(np.array([1, 0.5, 0.25])).predictor.round(6)
    array([0.5, 0. ])
    """
    predictor = np.zeros(autocorrelation[1:].shape)
    reflections = np.zeros_like(predictor)
    error = autocorrelation[0] * (1 + 1e-9) + np.finfo(float).tiny
    for i in range(len(predictor)):
        known = predictor[:i]
        reflection = (autocorrelation[i + 1] - (known * autocorrelation[i:0:-1]).sum(axis=0)) / error
        known -= reflection * known[::-1]
        predictor[i] = reflections[i] = reflection
        error = error * (1 - reflection**2)
    return Prediction(predictor, reflections, error)


def log_area_ratios(reflections: Floats) -> Floats:
    """Turn reflection coefficients `k`, of any shape, into `log((1 - k) / (1 + k))`."""
    ratios: Floats = -2 * np.arctanh(np.clip(reflections, -LARGEST_REFLECTION, LARGEST_REFLECTION))
    return ratios


def cepstra(predictor: Floats) -> Floats:
    """The cepstra (order, ...) of the all-pole filter with this `predictor` (order, ...), from c1 on.

    >>> cepstra(np.array([0.5, 0.0]))
    array([0.5  , 0.125])
    """
    numbers = np.arange(1, len(predictor) + 1).reshape(-1, *[1] * (predictor.ndim - 1))
    weighted = predictor * numbers
    for n in range(1, len(predictor)):
        weighted[n] += (weighted[:n] * predictor[n - 1 :: -1]).sum(axis=0)
    result: Floats = weighted / numbers
    return result


def lpc_vectors(autocorrelation: Floats, kind: Coefficients) -> Floats:
    """Turn autocorrelations (..., order + 1) into LPC coefficients (..., order) of that `kind`."""
    prediction = levinson(np.ascontiguousarray(np.moveaxis(autocorrelation, -1, 0)))
    match kind:
        case "cepstra":
            vectors = cepstra(prediction.predictor)
        case "log-area":
            vectors = log_area_ratios(prediction.reflections)
        case "predictor":
            vectors = prediction.predictor
    return np.moveaxis(vectors, 0, -1)
