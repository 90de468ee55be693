"""Finding recordings, and checking, mixing down and resampling what the decoders deliver."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.audio import sndfile
from pipeline.audio.headers import find_links, sphere_sample_count
from pipeline.audio.source import (
    LENGTH_TOLERANCE_S,
    MAX_MAGNITUDE,
    AudioSource,
    Link,
    Run,
    cut_short,
    once_per_version,
    resample,
    rescale,
    scale_exponent,
    splice,
)
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError, SettingError
from pipeline.base.files import files_under

SAMPLE_RATE = 16000
MAX_HOURS = 24
MAX_CHANNELS = 64
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 2000, 768_000

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mp2", ".mp3"}
    | {".nist", ".oga", ".ogg", ".opus", ".rf64", ".sph", ".w64", ".wav", ".weba", ".wma", ".wv1", ".wv2"}
    | {".3ga", ".3gpp", ".ac3", ".bwf", ".eac3", ".m4r", ".mpga", ".qt", ".snd", ".spx", ".tta", ".wave", ".wv"}
    | {".3g2", ".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"}
)

_ROUNDING_S = 0.005
"""Some containers count time in milliseconds."""
_INVERTED_CORRELATION = -0.5


class AudioInfo(NamedTuple):
    """A recording's length in seconds, and the rate and channel count with which it is stored."""

    duration_s: float
    sample_rate: int
    channels: int


def read(
    path: Path,
    *,
    channel: int | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    sample_rate: int = SAMPLE_RATE,
) -> Floats:
    """Read a recording, or a stretch of it, as mono samples.

    Args:
        path: An audio or video file of a kind that docs/formats.md lists.
        channel: Counts from 0. None mixes all channels.
        start_s: Where the stretch starts, in seconds.
        end_s: Where it ends; None for the end. The stretch is clipped to the recording.
        sample_rate: The rate of the result, in Hz.

    Returns:
        float32 of shape (samples,), with full scale at -1 and 1.

    Raises:
        AudioError: The file is missing, damaged, not audio, or past a limit.

    >>> read(Path("hello.wav"), start_s=0.1, end_s=0.35, sample_rate=8000).shape
    (2000,)
    """
    return _join(read_blocks(path, channel=channel, start_s=start_s, end_s=end_s, sample_rate=sample_rate))


def read_blocks(
    path: Path,
    *,
    channel: int | None = None,
    start_s: float = 0.0,
    end_s: float | None = None,
    sample_rate: int = SAMPLE_RATE,
) -> Iterator[Floats]:
    """Read a recording block by block, in bounded memory. The arguments are those of `read`.

    Yields:
        Consecutive float32 blocks of shape (samples,), none of them empty.

    >>> sum(len(block) for block in read_blocks(Path("hello.wav"), end_s=0.25))
    4000
    """
    with _open(path) as source:
        check_channel(path, channel, source.channels)
        start = max(round(start_s * source.sample_rate), 0)
        stop = source.sample_count
        if end_s is not None:
            stop = start + round(min((end_s - max(start_s, 0)) * source.sample_rate, stop - start))
        if start < stop:
            mono = (mix(path, block, channel) for block in _all_blocks(path, source, start, stop))
            yield from filter(len, resample(mono, source.sample_rate, sample_rate))


def inspect(path: Path) -> AudioInfo:
    """Describe a recording without decoding it. Damage inside compressed audio shows only on reading.

    Args:
        path: An audio or video file.

    Returns:
        Its duration, stored rate and channel count.

    >>> inspect(Path("hello.wav"))
    AudioInfo(duration_s=..., sample_rate=16000, channels=1)
    """
    return _inspect(_whole_file(path))


@once_per_version
def _inspect(whole: Link) -> AudioInfo:
    with _open(whole.path) as source:
        return AudioInfo(source.sample_count / source.sample_rate, source.sample_rate, source.channels)


def to_mono(
    samples: ArrayLike, sample_rate_in: int, *, channel: int | None = None, sample_rate: int = SAMPLE_RATE
) -> Floats:
    """Mix down and resample an array, as `read` does a file.

    Args:
        samples: Shape (samples,) or (samples, channels). Integers are scaled so that the range of their type becomes
            -1 to 1, and a tiny or huge signal is brought to full scale.
        sample_rate_in: The rate of `samples`, in Hz.
        channel: Counts from 0. None mixes all channels.
        sample_rate: The rate of the result, in Hz.

    Returns:
        float32 of shape (samples,).

    >>> to_mono(np.array([[16384, 0], [-32768, -32768]], np.int16), 16000, channel=0).tolist()
    [0.5, -1.0]
    """
    name = "audio array"
    given = np.asarray(samples)
    block = as_channels(name, given)
    check_limits(name, len(block), sample_rate_in, block.shape[1])
    check_channel(name, channel, block.shape[1])
    is_narrow_integer = given.dtype.kind != "f" and given.itemsize <= 2
    block = rescale(block, 0 if is_narrow_integer else scale_exponent([block]))
    return _join(resample([mix(name, block, channel)], sample_rate_in, sample_rate))


def as_channels(name: str, given: np.ndarray[Any, Any]) -> Floats:
    """Return (samples, channels), with the range of an integer type as -1 to 1."""
    if given.ndim not in (1, 2) or given.dtype.kind not in "fiu":
        raise AudioError(
            f"{name}: expected numbers of shape (samples,) or (samples, channels), "
            f"not {given.dtype} of shape {given.shape}"
        )
    if given.ndim == 2 and 0 < len(given) <= MAX_CHANNELS < given.shape[1]:
        raise AudioError(
            f"{name}: its shape {given.shape} looks like (channels, samples); transpose it to (samples, channels)"
        )
    block = given[:, None] if given.ndim == 1 else given
    if given.dtype.kind != "f":
        block = block.astype(np.float32 if given.itemsize <= 2 else np.float64)
        block = block / 2.0 ** (8 * given.itemsize - 1) - (given.dtype.kind == "u")
    return block


def array_to_mono(
    samples: ArrayLike, sample_rate_in: int | None, *, channel: int | None = None, sample_rate: int = SAMPLE_RATE
) -> Floats:
    """Convert a caller's array as `to_mono` does, but judge integers wider than 16 bits by their values."""
    if sample_rate_in is None:
        raise SettingError("An array of samples needs its rate, such as sample_rate=16000.")
    given = np.asarray(samples)
    if given.dtype.kind in "iu" and given.itemsize > 2 and given.size:
        # Wide integers often hold 16-bit values, so their type says nothing of their range or their zero.
        given = given - given.mean() if given.dtype.kind == "u" else given.astype(np.float64)
    return to_mono(given, sample_rate_in, channel=channel, sample_rate=sample_rate)


def find_audio(folder: Path) -> list[Path]:
    """List the recordings under `folder` by their suffixes, sorted.

    >>> [path.name for path in find_audio(Path("recordings"))]
    ['anna_1.wav', 'ben_1.wav']
    """
    return sorted(path for path in files_under(folder) if path.suffix.lower() in AUDIO_SUFFIXES)


def recordings_at(path: Path) -> list[Path]:
    """List the recordings of a folder. Any other path, and a folder without any, stands for itself."""
    return (find_audio(path) if path.is_dir() else []) or [path]


def channel_index(number: int | None) -> int | None:
    """Turn a channel as users count it, from 1, into an index from 0. None stays None."""
    return None if number is None else number - 1


@contextmanager
def _open(path: Path) -> Iterator[AudioSource]:
    with ExitStack() as stack:
        try:
            source = _open_source(path, stack)
        except OSError as error:
            raise AudioError(f"{path}: {error.strerror}") from error
        check_limits(path, source.sample_count, source.sample_rate, source.channels)
        yield source


def _whole_file(path: Path) -> Link:
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError, ValueError:
        raise AudioError(f"{path}: no such file") from None
    except OSError as error:
        raise AudioError(f"{path}: {error.strerror}") from error
    if not stat.S_ISREG(status.st_mode):
        raise AudioError(f"{path}: not a regular file")
    return Link(path, 0, status.st_size, is_whole_file=True)


def _open_source(path: Path, stack: ExitStack) -> AudioSource:
    whole = _whole_file(path)
    if not (head := whole.head()):
        raise AudioError(f"{path}: the file is empty")
    if head.startswith(b"NIST_1A") and b"law,embedded-shorten" in head:
        raise AudioError(f"{path}: shorten-compressed µ-law cannot be decoded; convert it with sph2pipe")
    if path.suffix.lower() == ".raw":
        raise AudioError(f"{path}: raw samples do not state their rate; convert them to WAV")
    links = find_links(whole, head)
    return _open_link(links[0], head, stack) if len(links) == 1 else _open_chain(whole)


def _open_link(link: Link, head: bytes, stack: ExitStack) -> AudioSource:
    # libsndfile guesses the length of some MP3 files, and its decoder prints to the terminal.
    is_mp3 = link.path.suffix.lower() == ".mp3" or head.startswith((b"ID3", b"\xff"))
    source = None if is_mp3 or link.has_gaps or link.is_understated else sndfile.open_source(link, head, stack)
    if source is None:
        from pipeline.audio import ffmpeg  # slow to import, and rarely needed

        source = ffmpeg.open_source(link)
    # Some SPHERE writers count the samples of all channels together.
    if (promised := sphere_sample_count(head)) > source.sample_count * source.channels:
        raise cut_short(link.path, f"{promised} samples", str(source.sample_count))
    return source


@once_per_version
def _open_chain(whole: Link) -> AudioSource:
    """Open recordings joined end to end as one, with their highest rate and channel count."""
    parts, duration_s, sample_rate, channels = [], 0.0, 0, 0
    for link in find_links(whole, whole.head()):
        with ExitStack() as stack:
            source = _open_link(link, link.head(), stack)
        if source.sample_count > 0:
            check_limits(whole.path, source.sample_count, source.sample_rate, source.channels)
            parts.append((link, duration_s, duration_s := duration_s + source.sample_count / source.sample_rate))
            sample_rate, channels = max(sample_rate, source.sample_rate), max(channels, source.channels)

    def runs(start_s: float) -> Iterator[Run]:
        for link, link_start_s, link_end_s in parts:
            if link_end_s > start_s:
                with ExitStack() as stack:
                    source = _open_link(link, link.head(), stack)
                    # Whole seconds fall on a sample at every rate.
                    skipped_s = max(int(start_s - link_start_s - 0.1), 0)
                    blocks = _all_blocks(whole.path, source, skipped_s * source.sample_rate, source.sample_count)
                    yield Run(link_start_s + skipped_s, source.sample_rate, source.channels, blocks)

    def blocks(start: int, stop: int) -> Iterator[Floats]:
        return splice(runs(start / sample_rate), sample_rate, channels, start, stop)

    return AudioSource(sample_rate, channels, round(duration_s * sample_rate), blocks)


def check_limits(name: Path | str, sample_count: int, sample_rate: int, channels: int) -> None:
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


def check_channel(name: Path | str, channel: int | None, channels: int) -> None:
    if channel is not None and not 0 <= channel < channels:
        raise AudioError(f"{name}: has no channel {channel + 1} (counting from 1); it has {channels}")


def _all_blocks(path: Path, source: AudioSource, start: int, stop: int) -> Iterator[Floats]:
    """The blocks from `start` to `stop`. A small shortfall is padded, and a large one refused."""
    position = start
    for block in filter(len, source.blocks(start, stop)):
        position += len(block)
        yield block
    if stop - position > LENGTH_TOLERANCE_S * source.sample_rate:
        raise AudioError(
            f"{path}: cut short: the samples end at {position / source.sample_rate:.2f} s "
            f"of {source.sample_count / source.sample_rate:.2f} s"
        )
    if stop - position > _ROUNDING_S * source.sample_rate:
        yield np.zeros((stop - position, source.channels), np.float32)


def mix(name: Path | str, block: Floats, channel: int | None) -> Floats:
    """Mix (samples, channels) down to (samples,), or take one `channel`. Samples that are not finite are refused."""
    if channel is not None:
        block = block[:, channel : channel + 1]
    check_magnitude(name, block)
    if block.shape[1] == 1:
        return np.ascontiguousarray(block[:, 0])
    weights: Floats = _polarities(block) / block.shape[1]
    return block @ weights


def check_magnitude(name: Path | str, block: Floats) -> None:
    if not (peak := float(max(block.max(), -block.min()))) <= MAX_MAGNITUDE:
        cause = f"of {peak:.3g}, far above the rest" if np.isfinite(peak) else "that are NaN or infinite"
        raise AudioError(f"{name}: holds samples {cause}")


def _polarities(block: Floats) -> Floats:
    """-1 for each channel that mirrors the first and would cancel it, as a miswired cable makes it do."""
    # An odd stride does not lock onto a test tone; a few thousand samples settle a correlation.
    excerpt = block[:: len(block) // 8192 | 1].astype(np.float64)
    excerpt -= excerpt.mean(axis=0)
    products = excerpt.T @ excerpt
    mirrors = products[0] < _INVERTED_CORRELATION * np.sqrt(products[0, 0] * products.diagonal())
    return np.where(mirrors, -1, 1).astype(np.float32)


def _join(blocks: Iterable[Floats]) -> Floats:
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.float32), *parts])
