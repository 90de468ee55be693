"""Decoding through PyAV: MP3, M4A, WebM, videos, shorten-compressed SPHERE and streams of unstated length.

Samples go where their timestamps say, as in a player, so a gap or a damaged packet becomes silence.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from pipeline.audio.headers import frame_format_and_size
from pipeline.audio.source import (
    BLOCK_VALUES,
    LENGTH_TOLERANCE_S,
    MAX_LOST_S,
    AudioSource,
    Link,
    LinkFile,
    Run,
    check_loss,
    cut_short,
    once_per_version,
    splice,
)
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError

MAX_GAP_HOURS = 1

type _Packet = "av.Packet[av.AudioStream]"

# FFmpeg would also follow a playlist, to other files or to the network.
_FORMATS = (
    "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,ogg,tta,w64,wav,wv"
)
_ONLY_MEDIA_FILES = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}

_WARM_UP_S = 0.5
"""Lossy codecs need the packets before a sample to decode it."""
_LONGEST_PACKET_S = 1.0
_RESTART_S = 0.25
"""Timestamps that go back further than this begin another recording."""
_JITTER_S, _JITTER_FRAMES = 0.01, 16
"""Timestamps jitter, so samples are moved only when this many frames in a row are off by more than this."""
_END_PACKETS = 5
_TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICS")


class _Timeline(NamedTuple):
    """What one pass over the packets shows. Time 0 of the recording has the timestamp `origin_s`.

    The first sample comes `lead_s` later, if a video's picture starts before its sound.
    """

    sample_rate: int
    channels: int
    duration_s: float
    origin_s: float = 0.0
    lead_s: float = 0.0
    can_seek: bool = False
    has_timestamps: bool = False


def open_source(link: Link) -> AudioSource:
    """Open `link` for decoding by FFmpeg."""
    try:
        timeline = _scan(link)
    except (av.FFmpegError, ValueError) as error:
        link.check_size()
        raise AudioError(f"{link.path}: not audio of a known kind, or its header is damaged") from error
    rate, channels = timeline.sample_rate, timeline.channels

    def blocks(start: int, stop: int) -> Iterator[Floats]:
        try:
            with _packets_from(link, timeline, start / rate) as packets:
                runs = _runs(link, timeline, _frames(link, timeline, packets))
                yield from splice(runs, rate, channels, start, stop)
        except (av.FFmpegError, ValueError) as error:
            raise AudioError(f"{link.path}: damaged or cut short ({error})") from error

    return AudioSource(rate, channels, round(timeline.duration_s * rate), blocks)


@contextmanager
def _open(link: Link) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    with ExitStack() as stack:
        file: Any = f"file:{link.path}" if link.is_whole_file else stack.enter_context(LinkFile(link))
        container = stack.enter_context(av.open(file, "r", container_options=_ONLY_MEDIA_FILES))
        if not container.streams.audio and container.streams.video:
            raise AudioError(f"{link.path}: a video without sound")
        decodable = [stream for stream in container.streams.audio if stream.codec_context]
        if not decodable:
            raise AudioError(f"{link.path}: holds no audio that can be decoded")
        yield container, decodable[0]


@once_per_version
def _scan(link: Link) -> _Timeline:
    """Measure a link by its packets, since a stated length may be a guess from the bit rate."""
    with _open(link) as (container, stream):
        codec, tick_s = stream.codec_context, float(stream.time_base or 0)
        rate, channels, stated_s = codec.sample_rate, codec.channels, (stream.duration or 0) * tick_s
        if container.format.name == "nistsphere":
            return _Timeline(rate, channels, stated_s)
        start_s = (stream.start_time or 0) * tick_s
        lead_s = max(start_s - (container.start_time or 0) / av.time_base, 0) if container.streams.video else 0.0

        first: list[av.AudioFrame] = []
        last: deque[_Packet] = deque(maxlen=_END_PACKETS)
        end, gaps_s, previous, can_seek = 0, lead_s, None, True
        for packet, was_moved in _packets(link, container, stream):
            if (pts := packet.pts) is not None:
                if previous is not None and (step_s := (pts - previous) * tick_s) > _LONGEST_PACKET_S:
                    gaps_s += step_s
                    _check_gap(link, container, last[-1] if last else packet, packet)
                end, previous, can_seek = max(end, pts + (packet.duration or 0)), pts, not was_moved
            if first:
                last.append(packet)
            else:
                first = _decode_if_whole([packet])
        if gaps_s > MAX_GAP_HOURS * 3600:
            raise AudioError(
                f"{link.path}: its timestamps leave gaps of {gaps_s / 3600:.1f} hours; the limit is {MAX_GAP_HOURS}"
            )

        counted_s = end * tick_s - start_s
        # MP4 states where its padding begins. Elsewhere a stated length only settles rounding.
        padding_s = LENGTH_TOLERANCE_S if container.format.name.startswith("mov") else 2 * _JITTER_S
        duration_s = stated_s if stated_s and 0 <= counted_s - stated_s < padding_s else counted_s
        duration_s = counted_s if link.is_understated else duration_s
        _check_length(link, container, stream, counted_s)

        origin_s = first[0].pts * tick_s if first and first[0].pts is not None else start_s
        final = _decode_if_whole(last)[-1:]
        for frame in final:
            if frame.pts is not None:
                # The last packet may be padded. A timestamp may be a tick early.
                rounding_s = 2 * tick_s if tick_s * frame.sample_rate > 1.5 else 0
                decoded_s = frame.pts * tick_s + frame.samples / frame.sample_rate - origin_s + rounding_s
                duration_s = min(duration_s, decoded_s)
        if ends := first[:1] + final:
            rate = max(frame.sample_rate for frame in ends)
            channels = max(len(frame.layout.channels) for frame in ends)
        return _Timeline(rate, channels, lead_s + duration_s, origin_s - lead_s, lead_s, can_seek, True)


def _check_length(link: Link, container: InputContainer, stream: av.AudioStream, counted_s: float) -> None:
    """Refuse a file that is shorter than it states. FFmpeg's own figure is often only a guess."""
    kind, tick_s, stated_s = container.format.name, float(stream.time_base or 0), 0.0
    if link.stated_frames and (rate := stream.codec_context.sample_rate):
        stated_s = link.stated_frames * (1152 if rate >= 32000 else 576) / rate - (stream.start_time or 0) * tick_s
    elif kind.startswith("mov") and link.lacks_bytes:
        stated_s = (stream.duration or 0) * tick_s
    elif kind.startswith("matroska") and (link.lacks_bytes or (link.stated_bytes and len(container.streams) == 1)):
        stated_s = (container.duration or 0) / av.time_base - (stream.start_time or 0) * tick_s
    if stated_s - counted_s > (0.01 if link.lacks_bytes else LENGTH_TOLERANCE_S):
        raise cut_short(link.path, f"{stated_s:.2f} s", f"{max(counted_s, 0):.2f} s")
    link.check_size()


def _check_gap(link: Link, container: InputContainer, before: _Packet, after: _Packet) -> None:
    """Refuse a gap that has bytes in it: there the demuxer has passed over damage, and the recorder did not pause."""
    if len(container.streams) > 1 or not container.format.name.startswith("matroska"):
        return
    if (after.pos or 0) - (before.pos or 0) > 1024 + 16 * max(before.size, after.size):  # Packets may share a block.
        start_s, end_s = (float((packet.pts or 0) * (packet.time_base or 0)) for packet in (before, after))
        raise AudioError(f"{link.path}: damaged: the sound from {start_s:.2f} to {end_s:.2f} s cannot be decoded")


def _decode_if_whole(packets: Iterable[_Packet]) -> list[av.AudioFrame]:
    frames: list[av.AudioFrame] = []
    for packet in packets:
        with suppress(av.FFmpegError):
            frames += packet.decode()
    return frames


def _packets(link: Link, container: InputContainer, stream: av.AudioStream) -> Iterator[tuple[_Packet, bool]]:
    """Each packet, and whether its timestamp was moved: past damage, or to follow on from an earlier recording."""
    if container.format.name == "mp3":
        return _mp3_packets(link, container.demux(stream))
    return _consecutive_packets(container, stream)


def _mp3_packets(link: Link, packets: Iterable[_Packet]) -> Iterator[tuple[_Packet, bool]]:
    """MP3 has no timestamps, and FFmpeg counts a damaged stretch as one frame. Its bytes tell how many it held."""
    shift, rate, frames, frame_bytes = 0, None, 0, 0
    damaged, damaged_bytes, is_sound = 0, 0, True
    for packet in packets:
        data = bytes(packet)
        form, size = frame_format_and_size(data, 0)
        if size == len(data) and form == (rate := rate or form):
            if frames and is_sound and (lost := round(damaged_bytes * frames / frame_bytes) - damaged) > 0:
                shift += lost * (packet.duration or 0)
                tick_s = float(packet.time_base or 0)
                check_loss(link, shift * tick_s, ((packet.pts or 0) + shift) * tick_s)
            frames, frame_bytes, damaged, damaged_bytes = frames + 1, frame_bytes + size, 0, 0
        else:
            if not damaged:  # Tags and zeros also lie between joined files that state no length.
                is_sound = not data.startswith(_TAGS) and bool(link.stated_frames or any(data[:8]))
            damaged, damaged_bytes = damaged + 1, damaged_bytes + len(data)
        if shift and packet.pts is not None:
            packet.pts += shift
        yield packet, bool(shift)


def _consecutive_packets(container: InputContainer, stream: av.AudioStream) -> Iterator[tuple[_Packet, bool]]:
    restart = _RESTART_S / float(stream.time_base or 1)
    shift, previous, end = 0, None, 0
    for packet in container.demux(stream):
        if (pts := packet.pts) is not None:
            if previous is not None and pts + shift < previous - restart:
                shift = end - pts
            if shift:
                packet.pts = pts + shift
            previous = pts + shift
            end = previous + (packet.duration or 0)
        yield packet, bool(shift)


@contextmanager
def _packets_from(link: Link, timeline: _Timeline, start_s: float) -> Iterator[Iterator[_Packet]]:
    """The packets from a little before `start_s`. Where a seek fails or lands late, all of them."""
    if timeline.can_seek and start_s - timeline.lead_s > _WARM_UP_S:
        with _open(link) as (container, stream):
            tick_s, first = float(stream.time_base or 1), None
            packets = map(itemgetter(0), _packets(link, container, stream))
            with suppress(av.FFmpegError):
                container.seek(int((timeline.origin_s + start_s - _WARM_UP_S) / tick_s), stream=stream)
                first = next(packets, None)
            latest = (timeline.origin_s + start_s - _WARM_UP_S / 2) / tick_s
            if first is not None and first.pts is not None and first.pts < latest:
                yield chain([first], packets)
                return
    with _open(link) as (container, stream):
        yield map(itemgetter(0), _packets(link, container, stream))


def _frames(link: Link, timeline: _Timeline, packets: Iterable[_Packet]) -> Iterator[av.AudioFrame]:
    """Decode the packets, passing over a few damaged ones."""
    lost_s, has_begun = 0.0, False
    for packet in packets:
        try:
            frames = packet.decode()
            is_lost = not frames and has_begun and timeline.has_timestamps and not packet.is_discard
        except av.FFmpegError:
            if not timeline.has_timestamps:
                raise
            frames, is_lost = [], True
        if is_lost and packet.pts is not None:
            tick_s = float(packet.time_base or 0)
            lost_s += min((packet.duration or 0) * tick_s, MAX_LOST_S) or _JITTER_S
            check_loss(link, lost_s, packet.pts * tick_s - timeline.origin_s)
        has_begun = has_begun or bool(frames)
        yield from frames


def _runs(link: Link, timeline: _Timeline, frames: Iterator[av.AudioFrame]) -> Iterator[Run]:
    """Group decoded frames into runs of float32 blocks."""
    for (start_s, rate, *_), run in groupby(_with_run_keys(link, timeline, frames), itemgetter(0)):
        first = next(run)[1]
        channels = len(first.layout.channels)
        to_float = av.AudioResampler("flt", first.layout, rate, BLOCK_VALUES // channels)
        converted = chain.from_iterable(map(to_float.resample, chain([first], map(itemgetter(1), run), [None])))  # noqa: B031
        blocks = (np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1) for frame in converted)
        yield Run(start_s, rate, channels, blocks)


def _with_run_keys(
    link: Link, timeline: _Timeline, frames: Iterator[av.AudioFrame]
) -> Iterator[tuple[tuple[float, int, str, str], av.AudioFrame]]:
    """Each frame with the start and format of its run. A run ends at a gap, an overlap or a change of format."""
    ahead = deque(islice(frames, _JITTER_FRAMES))
    if not ahead:
        return

    def lateness_s(frame: av.AudioFrame, expected_s: float) -> float:
        time_s = frame.time if timeline.has_timestamps else None
        return 0.0 if time_s is None else time_s - timeline.origin_s - expected_s

    def lasting_lateness_s(expected_s: float) -> float:
        values = []
        for frame in ahead:
            values.append(lateness_s(frame, expected_s))
            expected_s += frame.samples / frame.sample_rate
        least = max(min(values), 0.0) + min(max(values), 0.0)
        return least if abs(least) > _JITTER_S * (_JITTER_FRAMES / len(ahead)) ** 0.5 else 0.0

    key, time_s, dropped_s = None, lateness_s(ahead[0], 0.0), 0.0
    while ahead:
        frame = ahead[0]
        jump_s = lasting_lateness_s(time_s) if abs(lateness_s(frame, time_s)) > _JITTER_S else 0.0
        form = (frame.sample_rate, frame.format.name, frame.layout.name)
        if jump_s or key is None or form != key[1:]:
            time_s += jump_s
            dropped_s -= min(jump_s, 0.0)
            check_loss(link, dropped_s, time_s, "has timestamps that overlap")
            key = (time_s, *form)
        time_s += frame.samples / frame.sample_rate
        yield key, ahead.popleft()
        ahead.extend(islice(frames, 1))
