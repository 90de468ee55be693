"""The mean spectrum of speech, which carries the microphone and the room and is subtracted from every frame."""

import numpy as np

from pipeline.arrays import Floats

BLOCK_FRAMES = 100
"""The mean is constant over this many frames."""

SPEECH_RANGE_DB = 35.0
PRIOR_FRAMES = 30.0
REACH_BLOCKS = 15
_FRAMES_AT_ONCE = 40 * BLOCK_FRAMES


def speech_sums(log_mel: Floats) -> Floats:
    """Per block, the band sums over the frames that hold speech and then their count; (blocks, bands + 1)."""
    sums = [np.empty((0, log_mel.shape[1] + 1), np.float32)]
    for first in range(0, len(log_mel), _FRAMES_AT_ONCE):
        frames = log_mel[first : first + _FRAMES_AT_ONCE]
        holds_speech = np.exp(frames).mean(axis=1, keepdims=True) > 10 ** (-SPEECH_RANGE_DB / 10)
        counted = np.hstack([frames * holds_speech, holds_speech], dtype=np.float32)
        sums.append(np.add.reduceat(counted, np.arange(0, len(frames), BLOCK_FRAMES), axis=0))
    return np.concatenate(sums)


def overall_mean(sums: Floats) -> Floats:
    total = sums.sum(axis=0, dtype=np.float64)
    mean: Floats = (total[:-1] / max(total[-1], 1)).astype(np.float32)
    return mean


def block_means(sums: Floats, training_mean: Floats, *, reach_blocks: int = REACH_BLOCKS) -> Floats:
    """The mean of the speech in and near each block; (blocks, bands).

    A little of the training mean is mixed in. It steadies a single word, and stands alone in long pauses.
    """
    running = np.cumsum(np.pad(sums, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
    blocks = np.arange(len(sums))
    near = running[np.minimum(blocks + reach_blocks + 1, len(sums))]
    near -= running[np.maximum(blocks - reach_blocks, 0)]
    means = (near[:, :-1] + PRIOR_FRAMES * training_mean) / (near[:, -1:] + PRIOR_FRAMES)
    return np.asarray(means, np.float32)
