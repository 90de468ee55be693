"""Log-Mel bands of 16 kHz audio: 25 ms Hamming windows every 10 ms.

Frame `t` stands for [10 t, 10 t + 10) ms. Its window is centred on that interval, and the signal is
mirrored at both ends, so label times need no offset.
"""

from collections.abc import Iterable, Iterator

import numpy as np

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

BURST_FRAMES, BURST_SHARE, BURST_RATIO = 30, 4, 30.0
"""A clap or beep must not set the level. So the loudest 30 frames, or the loudest quarter of a shorter sound,
count as at most 30 times as loud as the next."""

_FRAMES_IN_CACHE = 256
_FRAMES_IN_MIRROR = 2


def band_corners_hz(bands: int) -> Floats:
    """`bands + 2` frequencies, evenly spaced on the HTK Mel scale from 0 Hz to Nyquist."""
    return 700 * np.expm1(np.linspace(0, np.log1p(SAMPLE_RATE / 2 / 700), bands + 2))


def band_cosines(bands: int, count: int) -> Floats:
    """The first columns of the orthonormal DCT over bands, which turn frames into cepstra; (bands, count)."""
    import scipy.fft  # Slow to import, and much needs only this module's constants.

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
    import scipy.fft

    from pipeline.features.spectrum import band_powers, cut_frames  # Numba is slow to import.

    pieces = [np.empty((0, filters.shape[1]), np.float32)]
    padded = np.zeros((_FRAMES_IN_CACHE + _FRAMES_IN_MIRROR, FFT_SIZE), np.float32)
    is_used = filters.T > 0
    first_bins, end_bins = is_used.argmax(axis=1), len(filters) - is_used[:, ::-1].argmax(axis=1)
    for stretch in _stretches(blocks):
        frames = padded[: (len(stretch) - WINDOW) // STEP + 1]
        cut_frames(stretch, STEP, HAMMING, frames)
        pieces.append(band_powers(scipy.fft.rfft(frames), filters, first_bins, end_bins))
    return np.concatenate(pieces)


def _stretches(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """The mirrored signal in overlapping stretches of whole windows, `(samples + STEP // 2) // STEP` in all."""
    size = _FRAMES_IN_CACHE * STEP
    span = size + WINDOW - STEP
    pending: Floats = np.empty(0, np.float32)
    lead = LEAD
    for block in blocks:
        pending = np.ascontiguousarray(np.append(pending, block) if len(pending) else block, np.float32)
        if lead and len(pending) >= WINDOW:
            yield np.append(pending[lead - 1 :: -1], pending[: WINDOW - lead])
            pending, lead = pending[STEP - lead :], 0
        while len(pending) >= span:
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
    burst = min(BURST_FRAMES, int(np.count_nonzero(frame_power > LOWEST_LEVEL)) // BURST_SHARE)
    sustained = np.partition(frame_power, -1 - burst)[-1 - burst]
    np.minimum(frame_power, BURST_RATIO * sustained, out=frame_power)
    return float(np.exp(np.log(frame_power) @ frame_power / frame_power.sum()))
