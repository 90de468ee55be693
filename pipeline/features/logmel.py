"""Log-Mel bands: by default 40, from 25 ms Hamming windows every 10 ms.

Frame `t` stands for [10 t, 10 t + 10) ms. Its window is centred on that interval, and the signal is
mirrored at both ends, so label times need no offset.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.features.config import FrontEndConfig

if TYPE_CHECKING:
    from pipeline.features.level import LevelRule

LOWEST_BAND_POWER = 1e-13

_VOICING_HZ = (120, 640)
_VOICED_SHARE_OF_NOISE_FLUX = 0.75
_FRAMES_IN_CACHE = 256


def log_mel(blocks: Iterable[Floats], config: FrontEndConfig) -> Floats:
    """Return log band powers relative to the level of the speech near them, so that gain changes nothing.

    Args:
        blocks: One recording at `config.sample_rate`, as arrays (samples,) of any lengths.
        config: The window, the step, the filters and the floor.

    Returns:
        An array (frames, bands), with `(samples + step // 2) // step` frames.

    >>> log_mel([np.zeros(16000, np.float32)], FrontEndConfig()).shape
    (100, 40)
    """
    return relative_log(mel_power(blocks, config), config)


@cache
def mel_filters(config: FrontEndConfig) -> Floats:
    """Return the triangular filters, each of peak 1, as an array (FFT bins, bands).

    >>> mel_filters(FrontEndConfig(sample_rate=8000, bands=23)).shape
    (129, 23)
    """
    bins_hz, corners_hz = np.fft.rfftfreq(config.fft_size, 1 / config.sample_rate), config.corners_hz
    triangles = [np.interp(bins_hz, corners_hz[band : band + 3], [0, 1, 0]) for band in range(config.bands)]
    return np.stack(triangles, axis=1).astype(np.float32)


def band_cosines(bands: int, count: int) -> Floats:
    """Return the first columns of the orthonormal DCT over bands, (bands, count), which turn frames into cepstra."""
    import scipy.fft  # Slow to import.

    return np.asarray(scipy.fft.dct(np.eye(bands), norm="ortho")[:, :count], np.float32)


def mel_power(blocks: Iterable[Floats], config: FrontEndConfig) -> Floats:
    """Return the band powers (frames, bands) of a signal that comes in blocks. Each frame loses its DC."""
    import scipy.fft

    from pipeline.features.spectrum import band_powers, cut_frames  # Numba is slow to import.

    filters, taper = mel_filters(config), np.hamming(config.window).astype(np.float32)
    is_used = filters.T > 0
    first_bins, end_bins = is_used.argmax(axis=1), len(filters) - is_used[:, ::-1].argmax(axis=1)
    padded = np.zeros((_FRAMES_IN_CACHE + config.window // config.step, config.fft_size), np.float32)
    pieces = [np.empty((0, config.bands), np.float32)]
    for stretch in _stretches(blocks, config.step, config.lead):
        frames = padded[: (len(stretch) - config.window) // config.step + 1]
        cut_frames(stretch, config.step, taper, frames)
        pieces.append(band_powers(scipy.fft.rfft(frames), filters, first_bins, end_bins))
    return np.concatenate(pieces)


def relative_log(power: Floats, config: FrontEndConfig) -> Floats:
    """Return the log of band powers (frames, bands) over each frame's level, floored. It overwrites `power`."""
    return relative_log_and_turns(power, config)[0]


def relative_log_and_turns(power: Floats, config: FrontEndConfig) -> tuple[Floats, Ints]:
    """Return `relative_log`, and the frames around which a talker is heard."""
    from pipeline.features.level import DECIBEL, frame_levels  # Numba is slow to import.

    frame_power = power @ np.full(config.bands, 1 / config.bands, np.float32)
    log_power = np.log(np.maximum(power, LOWEST_BAND_POWER, out=power), out=power)
    levels, turn_frames = frame_levels(frame_power, log_power, level_rule(config))
    log_power -= levels[:, None]
    return np.maximum(log_power, -config.floor_db * DECIBEL, out=log_power), turn_frames


@cache
def level_rule(config: FrontEndConfig) -> LevelRule:
    """Return the level rule for these filters. Wider bands hold stiller, so white noise sets the test of voicing."""
    from pipeline.features.level import BLOCK_FRAMES, LevelRule, spectral_flux

    reach = round(config.level_reach_s * config.frames_per_second / BLOCK_FRAMES)
    first, end = np.searchsorted(config.centres_hz, _VOICING_HZ).tolist()
    if end - first < 2:
        return LevelRule(reach, 0, 1, 0.0)
    noise = np.random.default_rng(0).standard_normal(2 * config.sample_rate, np.float32)
    flux = spectral_flux(np.log(mel_power([noise], config)[:, first:end] + LOWEST_BAND_POWER))
    return LevelRule(reach, first, end, _VOICED_SHARE_OF_NOISE_FLUX * float(flux.mean()))


def _stretches(blocks: Iterable[Floats], step: int, lead: int) -> Iterator[Floats]:
    """Yield the mirrored signal in overlapping stretches of whole windows."""
    window, tail, size = step + 2 * lead, lead + step // 2, _FRAMES_IN_CACHE * step
    pending: Floats = np.empty(0, np.float32)
    is_mirrored = False
    for block in blocks:
        pending = np.ascontiguousarray(np.append(pending, block) if len(pending) else block, np.float32)
        if not is_mirrored and len(pending) >= window:
            start = np.pad(pending[: window + lead], (lead, 0), "symmetric")
            count = -(-lead // step)
            yield start[: window + (count - 1) * step]
            pending, is_mirrored = pending[count * step - lead :], True
        while len(pending) >= size + 2 * lead:
            yield pending[: size + 2 * lead]
            pending = pending[size:]
    lead = 0 if is_mirrored else lead
    if (frame_count := (lead + len(pending) + tail - window) // step + 1) > 0:
        yield np.pad(pending, (lead, tail), "symmetric")[: (frame_count - 1) * step + window]
