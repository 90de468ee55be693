"""One recording, from a file or an array, as a model's log-Mel frames."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from pipeline.arrays import Floats
from pipeline.audio import SAMPLE_RATE, array_to_mono, channel_index, read_blocks
from pipeline.features.front_end import FrontEnd

Audio: TypeAlias = str | PathLike[str] | ArrayLike
"""A file, or samples of shape (samples,) or (samples, channels)."""


class Speech(NamedTuple):
    """A recording of less than half a frame has no frames."""

    frames: Floats
    duration_s: float


def sample_blocks(audio: Audio, sample_rate: int | None = None, channel: int | None = None) -> Iterable[Floats]:
    """Mono blocks at the models' rate. `channel` counts from 1; without it the channels are mixed."""
    index = channel_index(channel)
    if isinstance(audio, str | PathLike):
        return read_blocks(Path(audio), channel=index)
    return [array_to_mono(audio, sample_rate, channel=index)]


def read_speech(
    front_end: FrontEnd, audio: Audio, *, sample_rate: int | None = None, channel: int | None = None
) -> Speech:
    sample_count = 0

    def counted_blocks() -> Iterator[Floats]:
        nonlocal sample_count
        for block in sample_blocks(audio, sample_rate, channel):
            sample_count += len(block)
            yield block

    frames = front_end.log_mel(counted_blocks())
    return Speech(frames, sample_count / SAMPLE_RATE)
