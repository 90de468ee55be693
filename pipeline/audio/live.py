"""Samples that arrive while they are made: from a pipe, and from pieces of any size to even blocks."""

import io
import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from pipeline.audio.reading import as_channels, check_channel, check_limits, check_magnitude, mix
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError, SettingError

_READ_BYTES = 1 << 16
_HEAD_BYTES = 12
_PCM, _EXTENSIBLE = 1, 0xFFFE
_UNKNOWN_SIZE = 0x7FFF0000
"""A program that writes a WAV header before the sound states no size, or at least this."""
_OTHER_KINDS = (b"OggS", b"fLaC", b"ID3\x03", b"ID3\x04", b"FORM", b"NIST", b"RF64", b"RIFX", b".snd", b"\x1aE\xdf\xa3")
_WANTED = "Pipe 16-bit little-endian samples, raw or as WAV, or name the file."


class EvenBlocks:
    """Gathers pieces of samples into mono blocks of equal duration, so that nothing depends on how they were cut."""

    _NAME = "live audio"

    def __init__(self, rate_in: int, rate_out: int, block_s: float, channel: int | None = None) -> None:
        """The rates are in Hz. `channel` counts from 0, and None mixes all."""
        check_limits(self._NAME, 1, rate_in, 1)
        self._rate, self._channel, self._size = rate_in, channel, round(block_s * rate_in)
        self._resampler = soxr.ResampleStream(rate_in, rate_out, 1)
        self._pieces: list[Floats] = []
        self._waiting = self._taken = 0

    @property
    def taken_s(self) -> float:
        """The duration of the blocks that have been taken."""
        return self._taken / self._rate

    def add(self, samples: ArrayLike) -> None:
        """Add (samples,) or (samples, channels). A piece that is refused changes nothing."""
        given = np.asarray(samples)
        if not given.size:
            return
        if given.dtype.kind in "iu" and given.itemsize > 2:  # Wide integers often hold 16-bit values.
            given = given / 2.0**15
        piece = as_channels(self._NAME, given)
        check_limits(self._NAME, 1, self._rate, channels := piece.shape[1])
        check_channel(self._NAME, self._channel, channels)
        if self._pieces and channels != (before := self._pieces[0].shape[1]):
            raise AudioError(f"{self._NAME}: the number of channels changes from {before} to {channels}")
        check_magnitude(self._NAME, piece)
        self._pieces.append(piece.astype(np.float32))  # A copy, as sound libraries fill their buffer again.
        self._waiting += len(piece)

    def whole(self) -> Iterator[Floats]:
        """Take the blocks (samples,) that are complete."""
        while self._waiting >= self._size:
            yield self._take(self._size, is_last=False)

    def rest(self) -> Floats:
        """Take all that is left, at the end."""
        return self._take(self._waiting, is_last=True)

    def _take(self, count: int, *, is_last: bool) -> Floats:
        mono: Floats = np.empty(0, np.float32)
        if count:
            waiting = self._pieces[0] if len(self._pieces) == 1 else np.concatenate(self._pieces)
            self._pieces, self._waiting, self._taken = [waiting[count:]], self._waiting - count, self._taken + count
            mono = mix(self._NAME, waiting[:count], self._channel)
        resampled: Floats = self._resampler.resample_chunk(mono, last=is_last)
        return resampled


class Piped(NamedTuple):
    """The rate of the sound in a pipe, and its 16-bit pieces (samples, channels) as they arrive."""

    sample_rate: int
    pieces: Iterator[NDArray[Any]]


def read_pipe(pipe: io.BufferedIOBase, name: str, sample_rate: int | None) -> Piped:
    """Read 16-bit little-endian samples: mono at `sample_rate`, or as their WAV header says."""
    head = pipe.read(_HEAD_BYTES)
    if not head:
        raise AudioError(f"{name}: holds no samples")
    if head.startswith(b"RIFF") and head.endswith(b"WAVE"):
        stated_rate, channels, size = _read_wav_header(pipe, name)
        if sample_rate not in (None, stated_rate):
            raise SettingError(f"--sample-rate is {sample_rate}, but the WAV header in {name} says {stated_rate}.")
        return Piped(stated_rate, _pieces(pipe, b"", channels, size if 0 < size < _UNKNOWN_SIZE else math.inf))
    if head.startswith(_OTHER_KINDS) or head[4:8] == b"ftyp":
        raise AudioError(f"{name}: holds an audio file of another kind than WAV. {_WANTED}")
    if sample_rate is None:
        raise SettingError(f"The samples in {name} do not state their rate. Give it, as in --sample-rate 16000.")
    return Piped(sample_rate, _pieces(pipe, head, 1, math.inf))


def _read_wav_header(pipe: io.BufferedIOBase, name: str) -> tuple[int, int, int]:
    """Read up to the samples, and return their rate, their channel count and their stated size in bytes."""
    layout = b""
    try:
        while (chunk := struct.unpack("<4sI", pipe.read(8)))[0] != b"data":
            left = chunk[1] + chunk[1] % 2
            while left and (content := pipe.read(min(left, _READ_BYTES))):
                left, layout = left - len(content), content if chunk[0] == b"fmt " else layout
        coding, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", layout)
        (coding,) = struct.unpack_from("<H", layout, 24) if coding == _EXTENSIBLE else (coding,)
    except struct.error:
        raise AudioError(f"{name}: the WAV header is damaged or cut short") from None
    if (coding, bits) != (_PCM, 16):
        raise AudioError(f"{name}: holds WAV of {bits} bits in coding {coding}, not 16-bit PCM. {_WANTED}")
    check_limits(name, 1, rate, channels)
    return rate, channels, chunk[1]


def _pieces(pipe: io.BufferedIOBase, pending: bytes, channels: int, left: float) -> Iterator[NDArray[Any]]:
    """Yield whole samples as soon as they are there. The bytes of a last, unfinished one are dropped."""
    while True:
        whole = len(pending) - len(pending) % (2 * channels)
        yield np.frombuffer(pending[:whole], "<i2").reshape(-1, channels)
        if not left or not (more := pipe.read1(int(min(left, _READ_BYTES)))):
            return
        pending, left = pending[whole:] + more, left - len(more)
