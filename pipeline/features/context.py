"""Context features: the Hamming-weighted DCT of each band over a window of frames, less the speech mean.

The mean spectrum of the speech carries the microphone and the room.
"""

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints, namespace, take_rows
from pipeline.features.config import FrontEndConfig

MEAN_BLOCK_FRAMES = 100
"""The mean is constant over this many frames."""

SPEECH_RANGE_DB = 35.0
PRIOR_FRAMES = 30.0
_FRAMES_AT_ONCE = 40 * MEAN_BLOCK_FRAMES


def speech_sums(log_mel: Floats) -> Floats:
    """Return per block the band sums over the frames that hold speech, and then their count; (blocks, bands + 1)."""
    sums = [np.empty((0, log_mel.shape[1] + 1), np.float32)]
    for first in range(0, len(log_mel), _FRAMES_AT_ONCE):
        frames = log_mel[first : first + _FRAMES_AT_ONCE]
        holds_speech = np.exp(frames).mean(axis=1, keepdims=True) > 10 ** (-SPEECH_RANGE_DB / 10)
        counted = np.hstack([frames * holds_speech, holds_speech], dtype=np.float32)
        sums.append(np.add.reduceat(counted, np.arange(0, len(frames), MEAN_BLOCK_FRAMES), axis=0))
    return np.concatenate(sums)


def overall_mean(sums: Floats) -> Floats:
    """Return the mean spectrum (bands,) of all the speech behind some `speech_sums`."""
    total = sums.sum(axis=0, dtype=np.float64)
    mean: Floats = (total[:-1] / max(total[-1], 1)).astype(np.float32)
    return mean


def mean_reach(config: FrontEndConfig) -> int:
    """Return how many blocks to each side count in a block's speech mean."""
    return round(config.mean_reach_s * config.frames_per_second / MEAN_BLOCK_FRAMES)


def block_means(sums: Floats, training_mean: Floats, config: FrontEndConfig) -> Floats:
    """Return the mean of the speech in and near each block; (blocks, bands).

    A little of the training mean is mixed in. It steadies a single word, and stands alone in long pauses.
    """
    reach_blocks = mean_reach(config)
    running = np.cumsum(np.pad(sums, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    blocks = np.arange(len(sums))
    near = running[np.minimum(blocks + reach_blocks + 1, len(sums))]
    near -= running[np.maximum(blocks - reach_blocks, 0)]
    means = (near[:, :-1] + PRIOR_FRAMES * training_mean) / (near[:, -1:] + PRIOR_FRAMES)
    return np.asarray(means, np.float32)


def context_basis(config: FrontEndConfig) -> Floats:
    """Return the DCT bases under a Hamming window, (bases, context). The constant one is not scaled down.

    >>> context_basis(FrontEndConfig()).shape
    (16, 31)
    """
    k, n = np.ogrid[: config.bases, : config.context]
    cosines = np.sqrt(2 / config.context) * np.cos(np.pi * k * (n + 0.5) / config.context)
    return np.asarray(cosines * np.hamming(config.context), np.float32)


def with_mean_removal(basis: Floats) -> Floats:
    """Append the column that makes `basis @ window` subtract the mean in the window's last row."""
    joined: Floats = namespace(basis).concatenate([basis, -basis.sum(axis=-1, keepdims=True)], axis=-1)
    return joined


class Windows:
    """The context windows of some utterances of a frame array, addressed as if those were laid end to end."""

    def __init__(
        self,
        frames: Floats,
        starts: Ints,
        lengths: Ints,
        means: Floats | None,
        context: int,
        device: Device = HOST,
        frames_per_row: int = 1,
    ) -> None:
        """`means` holds the block means of one utterance after the other. Everything is put on `device`.

        Other features than log-Mel have no means, and a row of them may stand for several frames.
        """
        self._length, self._frames_per_row = int(lengths.sum()), frames_per_row
        self._frames, self._means = device.put(frames), None if means is None else device.put(means)
        self._starts, self._lengths = device.put(starts), device.put(lengths)
        self._offsets = device.put(np.concatenate([[0], np.cumsum(lengths)]))
        self._first_blocks = device.put(np.concatenate([[0], np.cumsum(-(-lengths // MEAN_BLOCK_FRAMES))]))
        self._context = device.put(np.arange(context + (means is not None)) - context // 2)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, positions: Ints) -> Floats:
        """Return (*positions.shape, context + 1, bands): the frames, with edges repeated, and then any mean."""
        xp = namespace(positions)
        utterances = xp.searchsorted(self._offsets, positions, side="right") - 1
        within = positions - self._offsets[utterances]
        rows = (within[..., None] + self._context).clip(0, None)
        xp.minimum(rows, self._lengths[utterances][..., None] - 1, out=rows)
        rows += self._starts[utterances][..., None]
        if self._means is None:
            features: Floats = xp.asarray(take_rows(self._frames, rows // self._frames_per_row), dtype=xp.float32)
            return features
        windows = take_rows(self._frames, rows)
        windows[..., -1, :] = self._means[self._first_blocks[utterances] + within // MEAN_BLOCK_FRAMES]
        return windows


def context_features(windows: Floats, basis: Floats, band_basis: Floats | None = None) -> Floats:
    """Return the features (..., bases * bands) of windows, basis-major. `basis` comes from `with_mean_removal`.

    `band_basis` mixes the bands. Either basis may be a stack that broadcasts against the windows.
    """
    if band_basis is not None:
        windows = windows @ band_basis
    features: Floats = (basis * windows if basis.shape[-1] == 1 else basis @ windows).reshape(*windows.shape[:-2], -1)
    return features
