"""The steps on either side of the FFT, each fused into one compiled pass; in NumPy they outweigh the FFT itself."""

from typing import Any

import numpy as np

from pipeline.base.compiled import compiled


@compiled("reassoc", "contract")
def cut_frames(signal: Any, step: int, taper: Any, frames: Any) -> None:
    """Fill the start of each row of `frames` with a window of `signal`, less its mean and tapered."""
    for number in range(len(frames)):
        window, frame = signal[number * step : number * step + len(taper)], frames[number]
        total = np.float32(0)
        for sample in range(len(window)):
            total += window[sample]
        mean = total / np.float32(len(window))
        for sample in range(len(window)):
            frame[sample] = (window[sample] - mean) * taper[sample]


@compiled("reassoc", "contract")
def band_powers(spectra: Any, filters: Any, first_bins: Any, end_bins: Any) -> Any:
    """(frames, bands). Band `b` of `filters` is zero outside `first_bins[b]` up to `end_bins[b]`."""
    # With frames along the rows, the inner loop is long enough to vectorize even for the narrowest band.
    power = np.empty((spectra.shape[1], len(spectra)), np.float32)
    for index in range(spectra.shape[1]):
        for frame in range(len(spectra)):
            value = spectra[frame, index]
            power[index, frame] = value.real * value.real + value.imag * value.imag
    bands = np.zeros((filters.shape[1], len(spectra)), np.float32)
    for band in range(len(bands)):
        for index in range(first_bins[band], end_bins[band]):
            weight = filters[index, band]
            for frame in range(len(spectra)):
                bands[band, frame] += weight * power[index, frame]
    return bands.T.copy()
