"""Log-Mel bands of 16 kHz audio: 25 ms Hamming windows every 10 ms.

Frame `t` stands for [10 t, 10 t + 10) ms. Its window is centred on that interval, and the signal is
mirrored at both ends, so label times need no offset.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pipeline.audio import SAMPLE_RATE
from pipeline.base.arrays import Floats

if TYPE_CHECKING:
    from pipeline.features.level import Voicing

FRAMES_PER_SECOND = 100
STEP = SAMPLE_RATE // FRAMES_PER_SECOND
WINDOW = SAMPLE_RATE // 40
FFT_SIZE = 1 << (WINDOW - 1).bit_length()
BANDS = 40
FLOOR_DB = 55.0
"""How far below its frame's level a band is floored."""

LEAD = (WINDOW - STEP) // 2
HAMMING = np.hamming(WINDOW).astype(np.float32)
LOWEST_BAND_POWER = 1e-13

_VOICING_HZ = (120, 640)
_VOICED_SHARE_OF_NOISE_FLUX = 0.75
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
    """Log band powers (frames, bands) relative to the level of the speech near them, so that gain changes nothing.

    >>> log_mel([np.zeros(16000, np.float32)], mel_filters()).shape
    (100, 40)
    """
    return relative_log(mel_power(blocks, filters))


def relative_log(power: Floats) -> Floats:
    """Return the log of band powers (frames, bands) over each frame's level, floored. It overwrites `power`."""
    from pipeline.features.level import DECIBEL, frame_levels  # Numba is slow to import.

    frame_power = power @ np.full(power.shape[1], 1 / power.shape[1], np.float32)
    log_power = np.log(np.maximum(power, LOWEST_BAND_POWER, out=power), out=power)
    log_power -= frame_levels(frame_power, log_power, voicing(power.shape[1]))[:, None]
    return np.maximum(log_power, -FLOOR_DB * DECIBEL, out=log_power)


@cache
def voicing(bands: int) -> "Voicing":
    """Return the test of voicing for that many bands. Wider bands hold stiller, so it is set by white noise."""
    from pipeline.features.level import Voicing, spectral_flux

    first, end = np.searchsorted(band_corners_hz(bands)[1:-1], _VOICING_HZ).tolist()
    if end - first < 2:
        return Voicing(0, 1, 0.0)
    noise = np.random.default_rng(0).standard_normal(2 * SAMPLE_RATE, np.float32)
    flux = spectral_flux(np.log(mel_power([noise], mel_filters(bands))[:, first:end] + LOWEST_BAND_POWER))
    return Voicing(first, end, _VOICED_SHARE_OF_NOISE_FLUX * float(flux.mean()))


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
