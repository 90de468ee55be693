"""Checking, mixing down and resampling what the decoders deliver."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.arrays import Floats
from pipeline.audio import sndfile
from pipeline.audio.headers import sphere_sample_count
from pipeline.audio.source import Source
from pipeline.errors import AudioError, SettingError

SAMPLE_RATE = 16000
MAX_HOURS = 24
MAX_CHANNELS = 64
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 2000, 768_000

_LENGTH_TOLERANCE_S = 0.25
"""Lossy codecs pad their ends, so the decoded length may fall a little short of the stated one."""
_INVERTED_CORRELATION = -0.5


class AudioInfo(NamedTuple):
    duration_s: float
    sample_rate: int
    channels: int


def channel_index(number: int | None) -> int | None:
    """Users count channels from 1, and this module from 0."""
    return None if number is None else number - 1


def inspect(path: Path) -> AudioInfo:
    """Describe a recording without decoding it. Damage inside compressed audio shows only on reading."""
    with _open(path) as source:
        return AudioInfo(source.sample_count / source.sample_rate, source.sample_rate, source.channels)


def read_blocks(
    path: Path,
    *,
    channel: int | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    sample_rate: int = SAMPLE_RATE,
) -> Iterator[Floats]:
    """Yield a stretch of a recording as consecutive mono blocks, none empty, in bounded memory.

    `channel` counts from 0, and None mixes all channels. The stretch is clipped to the recording.
    """
    with _open(path) as source:
        _check_channel(path, channel, source.channels)
        start = max(round(start_s * source.sample_rate), 0)
        stop = source.sample_count
        if end_s is not None:
            stop = start + round(min((end_s - max(start_s, 0)) * source.sample_rate, stop - start))
        if start < stop:
            mono = (_mix(path, block, channel) for block in _all_blocks(path, source, start, stop))
            yield from filter(len, _resample(mono, source.sample_rate, sample_rate))


def read(
    path: Path,
    *,
    channel: int | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    sample_rate: int = SAMPLE_RATE,
) -> Floats:
    """`read_blocks` as one array."""
    return _join(read_blocks(path, channel=channel, start_s=start_s, end_s=end_s, sample_rate=sample_rate))


def to_mono(
    samples: ArrayLike, sample_rate_in: int, *, channel: int | None = None, sample_rate: int = SAMPLE_RATE
) -> Floats:
    """Treat an array of shape (samples,) or (samples, channels) as `read` treats a file.

    Integers are scaled so that the range of their type becomes -1 to 1.
    """
    name = "audio array"
    given = np.asarray(samples)
    if given.ndim not in (1, 2) or given.dtype.kind not in "fiu":
        raise AudioError(
            f"{name}: expected numbers of shape (samples,) or (samples, channels), "
            f"not {given.dtype} of shape {given.shape}"
        )
    block = (given[:, None] if given.ndim == 1 else given).astype(np.float32, copy=False)
    if given.dtype.kind != "f":
        block = block / 2.0 ** (8 * given.itemsize - 1) - (given.dtype.kind == "u")
    _check_limits(name, len(block), sample_rate_in, block.shape[1])
    _check_channel(name, channel, block.shape[1])
    return _join(_resample([_mix(name, block, channel)], sample_rate_in, sample_rate))


def array_to_mono(
    samples: ArrayLike, sample_rate_in: int | None, *, channel: int | None = None, sample_rate: int = SAMPLE_RATE
) -> Floats:
    """`to_mono` for what a Python caller hands over."""
    if sample_rate_in is None:
        raise SettingError("An array of samples needs its rate, such as sample_rate=16000.")
    given = np.asarray(samples)
    if given.dtype.kind == "i" and given.itemsize > 2:
        # Wide integers often hold 16-bit values, which scaling by the type's range would turn into silence.
        given = given.astype(np.float32)
    return to_mono(given, sample_rate_in, channel=channel, sample_rate=sample_rate)


@contextmanager
def _open(path: Path) -> Iterator[Source]:
    with ExitStack() as stack:
        try:
            source = _open_source(path, stack)
        except OSError as error:
            raise AudioError(f"{path}: {error.strerror}") from error
        _check_limits(path, source.sample_count, source.sample_rate, source.channels)
        yield source


def _open_source(path: Path, stack: ExitStack) -> Source:
    if not path.is_file():
        raise AudioError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    with path.open("rb") as file:
        head = file.read(1024)
    if not head:
        raise AudioError(f"{path}: the file is empty")
    if head.startswith(b"NIST_1A") and b"law,embedded-shorten" in head:
        raise AudioError(f"{path}: shorten-compressed µ-law cannot be decoded; convert it with sph2pipe")
    if path.suffix.lower() == ".raw":
        raise AudioError(f"{path}: raw samples do not state their rate; convert them to WAV")
    # libsndfile guesses the length of some MP3 files, and its decoder prints to the terminal.
    is_mp3 = path.suffix.lower() == ".mp3" or head.startswith((b"ID3", b"\xff"))
    source = None if is_mp3 else sndfile.open_source(path, stack)
    if source is None:
        from pipeline.audio import ffmpeg  # slow to import, and rarely needed

        source = ffmpeg.open_source(path, stack)
    # Some SPHERE writers count the samples of all channels together.
    if (promised := sphere_sample_count(head)) > source.sample_count * source.channels:
        raise AudioError(
            f"{path}: cut short: the header promises {promised} samples, but {source.sample_count} are there"
        )
    return source


def _check_limits(name: Path | str, sample_count: int, sample_rate: int, channels: int) -> None:
    if sample_count <= 0:
        raise AudioError(f"{name}: holds no samples")
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(
            f"{name}: a sample rate of {sample_rate} Hz is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        )
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"{name}: has {channels} channels; the limit is {MAX_CHANNELS}")
    if (hours := sample_count / sample_rate / 3600) > MAX_HOURS:
        raise AudioError(f"{name}: lasts {hours:.1f} hours; the limit is {MAX_HOURS}, so cut it into parts")


def _check_channel(name: Path | str, channel: int | None, channels: int) -> None:
    if channel is not None and not 0 <= channel < channels:
        raise AudioError(f"{name}: has no channel {channel + 1} (counting from 1); it has {channels}")


def _all_blocks(path: Path, source: Source, start: int, stop: int) -> Iterator[Floats]:
    position = start
    for block in filter(len, source.blocks(start, stop)):
        position += len(block)
        yield block
    if stop - position > _LENGTH_TOLERANCE_S * source.sample_rate:
        raise AudioError(
            f"{path}: cut short: the samples end at {position / source.sample_rate:.2f} s "
            f"of {source.sample_count / source.sample_rate:.2f} s"
        )


def _mix(name: Path | str, block: Floats, channel: int | None) -> Floats:
    if channel is not None:
        block = block[:, channel : channel + 1]
    if not np.isfinite(block).all():
        raise AudioError(f"{name}: holds samples that are NaN or infinite")
    if block.shape[1] == 1:
        return np.ascontiguousarray(block[:, 0])
    weights: Floats = _polarities(block) / block.shape[1]
    return block @ weights


def _polarities(block: Floats) -> Floats:
    """-1 for each channel that mirrors the first and would cancel it, as a miswired cable makes it do."""
    # An odd stride does not lock onto a test tone; a few thousand samples settle a correlation.
    excerpt = block[:: len(block) // 8192 | 1].astype(np.float64)
    excerpt -= excerpt.mean(axis=0)
    products = excerpt.T @ excerpt
    mirrors = products[0] < _INVERTED_CORRELATION * np.sqrt(products[0, 0] * products.diagonal())
    return np.where(mirrors, -1, 1).astype(np.float32)


def _resample(blocks: Iterable[Floats], rate_in: int, rate_out: int) -> Iterator[Floats]:
    if rate_in == rate_out:
        yield from blocks
        return
    import soxr

    resampler = soxr.ResampleStream(rate_in, rate_out, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def _join(blocks: Iterable[Floats]) -> Floats:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.float32), *parts])
