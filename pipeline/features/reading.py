"""Reading the log-Mel frames of an utterance, a file or an array of samples."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pipeline.audio import array_to_mono, channel_index, read_blocks
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError
from pipeline.corpus.records import Utterance
from pipeline.features.config import FrontEndConfig
from pipeline.features.encoder import load_encoder
from pipeline.features.logmel import log_mel
from pipeline.features.paired import joined, paired

type Audio = str | PathLike[str] | ArrayLike
"""A file, or samples of shape (samples,) or (samples, channels)."""

_EDGE_SAMPLES = 400
"""Resampling a constant signal leaves ripples at its ends."""


def read_frames(
    audio: Utterance | Audio,
    config: FrontEndConfig,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    need_sound: bool = False,
    on_samples: Callable[[Floats], None] | None = None,
) -> tuple[Floats, float]:
    """Read speech and compute its log-Mel frames, without holding all its samples.

    Args:
        audio: An utterance of a corpus, a file, or samples (samples,) or (samples, channels).
        config: The front end.
        sample_rate: That of the samples, in Hz.
        channel: The channel of a file or of samples, counted from 1. An utterance knows its own.
        need_sound: Raise AudioError for an utterance whose samples are all the same.
        on_samples: Gets each mono block (samples,) at the front end's rate.

    Returns:
        The frames (frames, bands), of which less than half a frame of audio has none, and the duration in seconds.
        They carry the rows of any encoder that `config` names.

    >>> frames, duration_s = read_frames(np.zeros(4000), FrontEndConfig(), sample_rate=8000)
    >>> frames.shape, duration_s
    ((50, 40), 0.5)
    """
    blocks, sample_count = sample_blocks(audio, config, sample_rate, channel), 0
    if need_sound and isinstance(audio, Utterance):
        blocks = _requiring_sound(blocks, audio.recording.path)

    def counted() -> Iterator[Floats]:
        nonlocal sample_count
        for block in blocks:
            sample_count += len(block)
            if on_samples:
                on_samples(block)
            yield block

    frames = log_mel(counted(), config)
    if config.source:  # Decoding twice costs little beside an encoder.
        frames = with_encoder_rows(frames, sample_blocks(audio, config, sample_rate, channel), config)
    return frames, sample_count / config.sample_rate


def with_encoder_rows(frames: Floats, blocks: Iterable[Floats], config: FrontEndConfig) -> Floats:
    """Return log-Mel frames that carry what the encoder of `config` makes of their samples, which come in blocks."""
    source = config.source
    assert source
    rows = joined(load_encoder(source).rows(blocks), (source.row_count(len(frames)), source.width), source.dtype)
    return paired(frames, rows, source.frames_per_row)


def sample_blocks(
    audio: Utterance | Audio, config: FrontEndConfig, sample_rate: int | None = None, channel: int | None = None
) -> Iterable[Floats]:
    """Return mono blocks (samples,) at the front end's rate. The arguments are those of `read_frames`."""
    rate = config.sample_rate
    if isinstance(audio, Utterance):
        recording = audio.recording
        # The stated length of compressed audio may fall short of what it holds.
        end_s = audio.end_s if audio.end_s < recording.duration_s else None
        return read_blocks(
            recording.path, channel=recording.channel, start_s=audio.start_s, end_s=end_s, sample_rate=rate
        )
    if isinstance(audio, str | PathLike):
        return read_blocks(Path(audio), channel=channel_index(channel), sample_rate=rate)
    return [array_to_mono(audio, sample_rate, channel=channel_index(channel), sample_rate=rate)]


def _requiring_sound(blocks: Iterable[Floats], path: Path) -> Iterator[Floats]:
    """Pass the blocks on, and raise AudioError at their end if all samples are the same."""
    level, varies = None, False
    for block in blocks:
        if len(block) and not varies:
            level = block[len(block) // 2] if level is None else level
            changes = np.count_nonzero(np.abs(block - level) > 1e-4 * abs(level))
            varies = bool(changes > (min(_EDGE_SAMPLES, len(block) // 4) if level else 0))
        yield block
    if level is not None and not varies:
        raise AudioError(f"{path}: holds no sound; every sample is {'the same' if level else 'zero'}")
