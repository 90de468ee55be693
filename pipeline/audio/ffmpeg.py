"""Decoding through PyAV: MP3, M4A, WebM, shorten-compressed SPHERE and streams of unstated length."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from pipeline.arrays import Floats
from pipeline.audio.source import BLOCK_VALUES, Source
from pipeline.errors import AudioError

# FFmpeg would also follow a playlist, to other files or to the network.
_ONLY_AUDIO_FILES = {
    "protocol_whitelist": "file",
    "format_whitelist": "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav",
}
_CODEC_PADDING_S = 0.25
_WARM_UP_S = 0.5
"""Lossy codecs need the packets before a sample to decode it."""


def open_source(path: Path, stack: ExitStack) -> Source:
    """Open `path` until `stack` closes."""
    try:
        container = stack.enter_context(_open(path))
        if not container.streams.audio or not container.streams.audio[0].codec_context:
            raise AudioError(f"{path}: holds no audio that can be decoded")
        stream = container.streams.audio[0]
        codec = stream.codec_context
        if container.format.name == "nistsphere":
            sample_count = stream.duration or 0
        else:
            status = path.stat()
            sample_count = round(_duration_s(path, status.st_mtime_ns, status.st_size) * codec.sample_rate)
    except (av.FFmpegError, ValueError) as error:
        raise AudioError(f"{path}: not audio of a known kind, or its header is damaged") from error

    def blocks(start: int, stop: int) -> Iterator[Floats]:
        try:
            yield from _decode(container, start, stop)
        except (av.FFmpegError, ValueError) as error:
            raise AudioError(f"{path}: damaged or cut short ({error})") from error

    return Source(codec.sample_rate, codec.channels, sample_count, blocks)


def _open(path: Path) -> InputContainer:
    return av.open(f"file:{path}", "r", container_options=_ONLY_AUDIO_FILES)


@lru_cache(maxsize=64)
def _duration_s(path: Path, *version: int) -> float:
    """Count packets, since a stated length may be a guess from the bit rate. `version` keys the cache."""
    with _open(path) as container:
        stream = container.streams.audio[0]
        tick_s = float(stream.time_base or 0)
        ends = (packet.pts + (packet.duration or 0) for packet in container.demux(stream) if packet.pts is not None)
        counted_s = (max(ends, default=0) - (stream.start_time or 0)) * tick_s
        stated_s = (stream.duration or 0) * tick_s
    return stated_s if stated_s and 0 <= counted_s - stated_s < _CODEC_PADDING_S else counted_s


def _decode(container: InputContainer, start: int, stop: int) -> Iterator[Floats]:
    stream = container.streams.audio[0]
    codec, origin = stream.codec_context, stream.start_time or 0
    samples_per_tick = float(stream.time_base or 0) * codec.sample_rate
    seek_to = start - _WARM_UP_S * codec.sample_rate
    seeks = seek_to > 0 and codec.name != "shorten"
    if seeks:
        container.seek(origin + int(seek_to / samples_per_tick), stream=stream)
    frames = container.decode(stream)
    if (first := next(frames, None)) is None:
        return
    position = round(((first.pts or 0) - origin) * samples_per_tick) if seeks else 0
    to_float = av.AudioResampler("flt", first.layout, codec.sample_rate, BLOCK_VALUES // codec.channels)
    for frame in chain([first], frames, [None]):
        for converted in to_float.resample(frame):
            block = np.asarray(converted.to_ndarray(), np.float32).reshape(converted.samples, -1)
            yield block[max(start - position, 0) : stop - position]
            position += len(block)
            if position >= stop:
                return
