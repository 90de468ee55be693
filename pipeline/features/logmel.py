"""Log-Mel bands of 16 kHz audio: 25 ms Hamming windows every 10 ms.

Frame `t` stands for [10 t, 10 t + 10) ms. Its window is centred on that interval, and the signal is
mirrored at both ends, so label times need no offset.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.arrays import Floats
from pipeline.audio import SAMPLE_RATE

FRAMES_PER_SECOND = 100
STEP = SAMPLE_RATE // FRAMES_PER_SECOND
WINDOW = SAMPLE_RATE // 40
FFT_SIZE = 1 << (WINDOW - 1).bit_length()
BANDS = 40
FLOOR_DB = 55.0
"""How far below the recording's level a band is floored."""

LEAD = (WINDOW - STEP) // 2
HAMMING = np.hamming(WINDOW).astype(np.float32)
_FRAMES_IN_CACHE = 256
LOWEST_LEVEL = 1e-7
"""Mean band power of about one 16-bit step: anything quieter is silence, not quiet speech."""


def band_corners_hz(bands: int) -> Floats:
    """`bands + 2` frequencies, evenly spaced on the HTK Mel scale from 0 Hz to Nyquist."""
    return 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), bands + 2))


def band_cosines(bands: int, count: int) -> Floats:
    """The first columns of the orthonormal DCT over bands, which turn frames into cepstra; (bands, count)."""
    return np.asarray(scipy.fft.dct(np.eye(bands), norm="ortho")[:, :count], np.float32)


def mel_filters(bands: int = BANDS) -> Floats:
    """Triangles of peak 1; (FFT bins, bands)."""
    corners_hz = band_corners_hz(bands)
    bins_hz = np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = [np.interp(bins_hz, corners_hz[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.stack(triangles, axis=1).astype(np.float32)


def log_mel(blocks: Iterable[Floats], filters: Floats) -> Floats:
    """Log band powers (frames, bands) relative to the recording's level, so that gain changes nothing.

    >>> log_mel([np.zeros(16000, np.float32)], mel_filters()).shape
    (100, 40)
    """
    return relative_log(mel_power(blocks, filters))


def relative_log(power: Floats) -> Floats:
    """Overwrites `power`."""
    power *= 1 / _level(power)
    np.maximum(power, 10 ** (-FLOOR_DB / 10), out=power)
    return np.log(power, out=power)


def mel_power(blocks: Iterable[Floats], filters: Floats) -> Floats:
    """Band powers (frames, bands) of a signal that comes in blocks of any length. Each frame loses its DC."""
    pieces = [np.empty((0, filters.shape[1]), np.float32)]
    padded = np.zeros((_FRAMES_IN_CACHE, FFT_SIZE), np.float32)
    taper = np.pad(HAMMING, (0, FFT_SIZE - WINDOW))
    averager = np.pad(np.full(WINDOW, 1 / WINDOW, np.float32), (0, FFT_SIZE - WINDOW))
    # One product sums the squares of the real and imaginary parts into bands.
    filters_per_part = np.repeat(filters, 2, axis=0)
    for windows in _windows(blocks):
        for first in range(0, len(windows), _FRAMES_IN_CACHE):
            chunk = windows[first : first + _FRAMES_IN_CACHE]
            frames = padded[: len(chunk)]
            frames[:, :WINDOW] = chunk
            frames -= (frames @ averager)[:, None]
            frames *= taper
            parts = scipy.fft.rfft(frames).view(np.float32)
            pieces.append(np.square(parts, out=parts) @ filters_per_part)
    return np.concatenate(pieces)


def _windows(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Views (frames, WINDOW) that together hold `(samples + STEP // 2) // STEP` frames."""
    pending: Floats = np.empty(0, np.float32)
    lead = LEAD
    for block in blocks:
        pending = np.concatenate([pending, block]) if len(pending) else block
        if len(pending) < 2 * WINDOW:
            continue
        if lead:
            pending, lead = np.concatenate([pending[lead - 1 :: -1], pending]), 0
        windows = sliding_window_view(pending, WINDOW)[::STEP]
        yield windows
        pending = pending[len(windows) * STEP :]
    tail = LEAD + STEP // 2
    if lead + len(pending) + tail >= WINDOW:
        yield sliding_window_view(np.pad(pending, (lead, tail), mode="symmetric"), WINDOW)[::STEP]


def _level(power: Floats) -> float:
    """The mean of the frames' log powers, each weighted by its power: silence of any length has no say."""
    frame_power = power @ np.full(power.shape[1], 1 / power.shape[1], np.float32)
    frame_power = np.maximum(frame_power.astype(np.float64), LOWEST_LEVEL)
    if not len(frame_power):
        return LOWEST_LEVEL
    return float(np.exp(np.average(np.log(frame_power), weights=frame_power)))
