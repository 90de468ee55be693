"""What every decoder offers, and the steps that put decoded samples on one time line."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError

BLOCK_VALUES = 1 << 19
"""Samples times channels in a decoded block: 2 MB, or half a minute of 16 kHz mono."""
LENGTH_TOLERANCE_S = 0.25
"""Lossy codecs pad their ends, so the decoded length may differ a little from the stated one."""
MAX_MAGNITUDE = 2.0**44
"""Larger samples could overflow a float32 power spectrum."""
MAX_LOST_S, MAX_LOST_SHARE = 0.5, 0.001
"""So much damaged sound is read as silence, plus this share of the time before it."""

_HEAD_BYTES = 1024
_FILES_REMEMBERED = 1 << 14
_QUIETEST_PEAK, _LOUDEST_MEDIAN = 2.0**-12, 2.0**30


class AudioSource(NamedTuple):
    """An open recording. `blocks(start, stop)` yields that range as float32 (samples, channels) arrays."""

    sample_rate: int
    channels: int
    sample_count: int
    blocks: Callable[[int, int], Iterator[Floats]]


class Link(NamedTuple):
    """The bytes of one recording in a file: all of them, unless recordings were joined end to end.

    `stated_bytes` and `stated_frames` (of MP3) are what its header promises, or 0. `has_gaps` is known only of Ogg,
    and `is_understated`, that there are more samples than it promises, only of FLAC.
    """

    path: Path
    start: int
    end: int
    is_whole_file: bool
    stated_bytes: int = 0
    stated_frames: int = 0
    has_gaps: bool = False
    is_understated: bool = False

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def lacks_bytes(self) -> bool:
        return self.stated_bytes > self.size

    def head(self) -> bytes:
        """Read the first bytes, which show the kind of file."""
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.start)
            return file.read(min(self.size, _HEAD_BYTES))

    def check_size(self) -> None:
        if self.lacks_bytes:
            raise cut_short(self.path, f"{self.stated_bytes} bytes", str(self.size))


class LinkFile(io.RawIOBase):
    """Shows a link to a decoder as a file of its own."""

    def __init__(self, link: Link) -> None:
        self._link, self._position = link, 0
        self._file = link.path.open("rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max((0, self._position, self._link.size)[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._link.start + min(self._position, self._link.size))
        count = self._file.readinto(memoryview(buffer)[: max(self._link.size - self._position, 0)])
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def once_per_version[Result](examine: Callable[[Link], Result]) -> Callable[[Link], Result]:
    """Cache a pass over a link until its file changes, since a long recording is opened once per utterance."""
    cached = lru_cache(maxsize=_FILES_REMEMBERED)(lambda link, *version: examine(link))

    def lookup(link: Link) -> Result:
        status = link.path.stat()
        return cached(link, status.st_ino, status.st_mtime_ns, status.st_size)

    return lookup


def cut_short(path: Path, promised: str, present: str) -> AudioError:
    """The error for a file that holds less than its header promises."""
    return AudioError(f"{path}: cut short: the file promises {promised}, but {present} are there")


def check_loss(link: Link, lost_s: float, time_s: float, cause: str = "cannot be decoded") -> None:
    """Refuse a recording that has lost too much sound by `time_s`."""
    if lost_s > MAX_LOST_S + MAX_LOST_SHARE * time_s:
        raise AudioError(f"{link.path}: damaged: {lost_s:.2f} s of the sound before {time_s:.2f} s {cause}")


def scale_exponent(blocks: Iterable[np.ndarray[Any, Any]]) -> int:
    """The power of two that brings a tiny or huge signal to full scale; 0 for any ordinary one.

    Reads only as far as the first block that is not tiny. A few huge samples are damage, and set no scale.
    """
    peak = 0.0
    for block in filter(len, blocks):
        peak = max(block.max(), -block.min(), peak)
        if not np.isfinite(peak):
            return 0
        if float(peak) >= _QUIETEST_PEAK:
            if float(peak) <= _LOUDEST_MEDIAN or np.quantile(np.abs(block[block != 0]), 0.5) <= _LOUDEST_MEDIAN:
                return 0
            break
    return -int(np.frexp(peak)[1])


def rescale(block: np.ndarray[Any, Any], exponent: int) -> Floats:
    """`block * 2**exponent` as float32. What does not fit becomes infinite, and is refused later."""
    with np.errstate(over="ignore"):
        return np.asarray(np.ldexp(block, exponent) if exponent else block, np.float32)


def resample(blocks: Iterable[Floats], rate_in: int, rate_out: int, *channels: int) -> Iterator[Floats]:
    """Resample blocks of shape (samples,), or (samples, channels) if `channels` is given."""
    if rate_in == rate_out:
        yield from blocks
        return
    import soxr

    resampler = soxr.ResampleStream(rate_in, rate_out, *channels or [1])
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty((0, *channels), np.float32), last=True)


class Run(NamedTuple):
    """Samples without a gap, in one format, that begin `start_s` into the recording."""

    start_s: float
    sample_rate: int
    channels: int
    blocks: Iterable[Floats]


def splice(runs: Iterable[Run], sample_rate: int, channels: int, start: int, stop: int) -> Iterator[Floats]:
    """The range `start` to `stop` of the runs in one format, with silence between them and overlaps dropped."""
    silence_size = BLOCK_VALUES // channels
    for run in runs:
        position = round(run.start_s * sample_rate)
        while (missing := min(position, stop) - start) > 0:
            yield np.zeros((min(missing, silence_size), channels), np.float32)
            start += min(missing, silence_size)
        for block in resample(run.blocks, run.sample_rate, sample_rate, run.channels):
            wanted = block[start - position : max(stop - position, 0)]
            position += len(block)
            start += len(wanted)
            yield wanted if run.channels == channels else _with_channels(wanted, channels)
            if start >= stop:
                return


def _with_channels(block: Floats, channels: int) -> Floats:
    """Repeat channels where there are too few, and mix them where there are too many."""
    if block.shape[1] > channels:
        block = block.mean(axis=1, keepdims=True)
    return block[:, np.arange(channels) % block.shape[1]]
