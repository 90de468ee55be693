"""Log-Mel bands of 16 kHz audio: 25 ms Hamming windows every 10 ms.

Frame `t` stands for [10 t, 10 t + 10) ms. Its window is centred on that interval, and the signal is
mirrored at both ends, so label times need no offset.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import as_strided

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
LOWEST_LEVEL = 1e-7
"""Mean band power of about one 16-bit step: anything quieter is silence, not quiet speech."""

_FRAMES_IN_CACHE = 128
_TAPERS = np.tile(np.pad(HAMMING, (0, FFT_SIZE - WINDOW)), (_FRAMES_IN_CACHE + 2, 1))
"""One row for each frame of a stretch; the mirrored end can add two."""
_CELL = STEP // 2
"""Windows and steps are whole numbers of cells, so each sample is summed only once for the frames' means."""
_CELL_WEIGHTS = np.full(_CELL, 1 / WINDOW, np.float32)
_CELLS_OF_WINDOW = np.ones(WINDOW // _CELL, np.float32)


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
    padded = np.zeros(_TAPERS.shape, np.float32)
    groups = _band_groups(filters.astype(np.float32, copy=False).tobytes(), filters.shape[1])
    for stretch in _stretches(blocks):
        means = np.convolve(stretch.reshape(-1, _CELL) @ _CELL_WEIGHTS, _CELLS_OF_WINDOW, "valid")[:: STEP // _CELL]
        windows = as_strided(stretch, (len(means), WINDOW), (STEP * stretch.itemsize, stretch.itemsize))
        frames = padded[: len(means)]
        np.subtract(windows, means[:, None], out=frames[:, :WINDOW])
        frames *= _TAPERS[: len(means)]
        parts = scipy.fft.rfft(frames).view(np.float32)
        np.square(parts, out=parts)
        pieces.append(np.concatenate([parts[:, rows] @ weights for rows, weights in groups], axis=1))
    return np.concatenate(pieces)


@lru_cache(maxsize=4)
def _band_groups(filters: bytes, bands: int) -> list[tuple[slice, Floats]]:
    """A few neighbouring bands at a time, with the only real and imaginary parts that they weight."""
    per_part = np.repeat(np.frombuffer(filters, np.float32).reshape(-1, bands), 2, axis=0)
    groups = []
    for weights in np.array_split(per_part, -(-bands // 8), axis=1):
        used = np.flatnonzero(weights.any(axis=1))
        rows = slice(used.min(initial=len(weights)), used.max(initial=0) + 1)
        groups.append((rows, np.ascontiguousarray(weights[rows])))
    return groups


def _stretches(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """The mirrored signal in overlapping stretches of whole windows, `(samples + STEP // 2) // STEP` in all."""
    size = _FRAMES_IN_CACHE * STEP
    span = size + WINDOW - STEP
    pending: Floats = np.empty(0, np.float32)
    lead = LEAD
    for block in blocks:
        for first in range(0, len(block), size):
            pending = np.concatenate([pending, block[first : first + size]], dtype=np.float32)
            if lead and len(pending) >= WINDOW:
                pending, lead = np.concatenate([pending[lead - 1 :: -1], pending]), 0
            if len(pending) >= span:
                yield pending[:span]
                pending = pending[size:]
    tail = LEAD + STEP // 2
    frame_count = (lead + len(pending) + tail - WINDOW) // STEP + 1
    if frame_count > 0:
        mirrored = np.pad(pending, (lead, tail), "symmetric") if lead else np.append(pending, pending[: -tail - 1 : -1])
        yield mirrored[: (frame_count - 1) * STEP + WINDOW]


def _level(power: Floats) -> float:
    """The mean of the frames' log powers, each weighted by its power: silence of any length has no say."""
    frame_power = power @ np.full(power.shape[1], 1 / power.shape[1], np.float32)
    frame_power = np.maximum(frame_power.astype(np.float64), LOWEST_LEVEL)
    if not len(frame_power):
        return LOWEST_LEVEL
    return float(np.exp(np.log(frame_power) @ frame_power / frame_power.sum()))
