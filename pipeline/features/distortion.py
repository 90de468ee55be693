"""Changes of tempo and vocal tract length, and masked bands, as small matrices that fold into the context products."""

import numpy as np

from pipeline.arrays import Floats
from pipeline.features.context import CONTEXT_FRAMES
from pipeline.features.logmel import band_corners_hz


def tempo_changes(factors: Floats) -> Floats:
    """(factors, 31, 31): `change @ window` plays the window `factor` times as fast about its centre."""
    centre = CONTEXT_FRAMES // 2
    return _interpolation(centre + factors[:, None] * (np.arange(CONTEXT_FRAMES) - centre))


def frequency_warps(factors: Floats, bands: int) -> Floats:
    """(factors, bands, bands): `frame @ warp` divides every frequency by `factor`."""
    centres_hz = band_corners_hz(bands)[1:-1]
    sources = np.interp(factors[:, None] * centres_hz, centres_hz, np.arange(bands))
    return _interpolation(sources).transpose(0, 2, 1)


def band_masks(count: int, bands: int, widest: int, random: np.random.Generator) -> Floats:
    """(count, bands) of ones, each with a run of up to `widest` zeros."""
    widths = random.integers(min(widest, bands) + 1, size=(count, 1))
    offsets = np.arange(bands) - random.integers(bands - widths + 1)
    return np.asarray((offsets < 0) | (offsets >= widths), np.float32)


def _interpolation(sources: Floats) -> Floats:
    """Row `i` of each square matrix reads its input linearly at position `sources[..., i]`."""
    size = sources.shape[-1]
    distances = np.abs(np.clip(sources, 0, size - 1)[..., None] - np.arange(size))
    return np.asarray(np.maximum(1 - distances, 0), np.float32)
