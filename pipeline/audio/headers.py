"""What a file's own structure says: how long it should be, and where recordings were joined end to end.

The decoders keep quiet about both. They read what is there, and often only the first recording.
"""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from pipeline.audio import flac
from pipeline.audio.source import Link, check_loss, cut_short, once_per_version

_CHUNK_SIZES = {b"RIFF": "<I", b"RF64": "<I", b"RIFX": ">I", b"FORM": ">I", b"caff": ">Q"}
"""The `struct` format of the size after each chunk's name, by the kind of file."""
_MAX_CHUNKS = 1000
_OPENING = re.compile(
    rb"""(?P<chunked> (?: RIF[FX].{4}WAVE | FORM.{4}AIF[FC] ) [ -~]{4} )
    | RF64.{4}WAVEds64 | RIFF.{4}AVI\ LIST | caff\0\x01\0\0desc | NIST_1A\n\ +\d+\n | \#!AMR(?:-WB)?\n
    | FLV\x01.\0\0\0\x09 | TTA1\x01\0[^\0]\0[\x08\x10\x18]\0
    | riff\x2e\x91\xcf\x11                          # Wave64
    | \.snd\0\0.{6}\0\0\0[^\0]\0.{3}\0\0\0[^\0]     # AU
    | dns\...\0\0.{4}[^\0]\0\0\0.{3}\0[^\0]\0\0\0   # little-endian AU
    | \x30\x26\xb2\x75\x8e\x66\xcf\x11              # WMA and WMV
    """,
    re.DOTALL | re.VERBOSE,
)
"""How a file begins, for the kinds in which the same bytes show where a second file was joined to it."""
_AU_ORDERS = {b".snd": ">", b"dns.": "<"}
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_METADATA = re.compile(
    rb"LIST|JUNK|PAD |PEAK|bext|cue |smpl|iXML|axml|_PMX|id3 |ID3 |MARK|COMT|ANNO|NAME|APPL|pakt"
    rb"|(?P<tag>ID3[\x02-\x04]\x00.[\x00-\x7f]{4}|APETAGEX|TAG(?=.{125}\Z))",
    re.DOTALL,
)
"""The usual chunks after the samples, and the tags that music players append."""
_MAX_METADATA_BYTES = 16 << 20
_NOT_ZERO = re.compile(rb"[^\0]")

_OGG_PAGE = struct.Struct("<5xBq4xI4xB")
_OGG_CONTINUED, _OGG_FIRST_PAGE = 1, 2
_MIRRORED_BYTES = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_OPUS_CLOCK_HZ = 48000
_OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4
"""By the configuration number that opens a packet (RFC 6716, section 3.1)."""
_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\x00.([\x00-\x7f]{4})", re.DOTALL)
_MP3_FRAME = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_XING_TAGS = (re.compile(rb"Xing\x00\x00\x00"), re.compile(rb"Info\x00\x00\x00"))
_XING_OFFSETS = (13, 21, 36)
_MP3_COUNTS = re.compile(rb"(?:Xing|Info)\0\0\0[\3\7\x0b\x0f](.{4})(.{4})|VBRI.{6}(.{4})(.{4})", re.DOTALL)
_MPEG_1_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG_2_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_ID3_V1_BYTES = 128
_ADTS_FRAME = re.compile(rb"\xff[\xf0\xf1\xf8\xf9].{5}", re.DOTALL)
_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ASF, _ASF_FILE_PROPERTIES = bytes.fromhex("3026b275"), bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class SampleChunk(NamedTuple):
    """Where the samples of a file begin, and the `size` in bytes that its header gives them.

    The header holds that size at `size_offset`, in the `struct` format `size_format`.
    """

    offset: int
    size: int
    size_offset: int
    size_format: str

    @property
    def size_is_placeholder(self) -> bool:
        return _is_placeholder(self.size)


def find_sample_chunk(link: Link, head: bytes) -> SampleChunk | None:
    """Where WAV, RF64, AIFF, CAF or AU keeps its samples; None if the file's `head` shows another kind."""
    if order := _AU_ORDERS.get(head[:4]):
        offset, size = _number(head[4:8], order), _number(head[8:12], order)
        return SampleChunk(link.start + offset, size, link.start + 8, f"{order}I")
    if (size_format := _CHUNK_SIZES.get(head[:4])) is None:
        return None
    wanted, is_caf = b"SSND" if head.startswith(b"FORM") else b"data", head.startswith(b"caff")
    width = struct.calcsize(size_format)
    with link.path.open("rb") as file:
        position = link.start + (8 if is_caf else 12)
        for _ in range(_MAX_CHUNKS):
            if (body := position + 4 + width) > link.end:
                break
            file.seek(position)
            name, size = file.read(4), _number(file.read(width), size_format[0])
            if name == wanted and head[12:16] == b"ds64":
                return SampleChunk(body, _number(head[28:36], "<"), link.start + 28, "<Q")
            if name == wanted:
                return SampleChunk(body, size, position + 4, size_format)
            position = body + size + (0 if is_caf else size % 2)
    return None


def sample_bytes(link: Link, chunk: SampleChunk) -> int:
    """How many bytes of samples there are. A recorder that crashed leaves more than its header states."""
    present = link.end - chunk.offset
    if not chunk.size:
        return present
    if present - chunk.size < 8:
        return chunk.size
    return chunk.size + _unstated_bytes(link._replace(start=chunk.offset + chunk.size))


@once_per_version
def _unstated_bytes(tail: Link) -> int:
    """How much of what follows the stated samples is sound, and not metadata or a padding of zeros."""
    with tail.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        size_format = _CHUNK_SIZES.get(data[:4], "<I")
        if not (first := _NOT_ZERO.search(data, tail.start, tail.end)):
            return 0
        for start in (first.start(), tail.start + 1):  # A pad byte may have any value.
            if _METADATA.match(data, start, tail.end) or _is_metadata(data, start, tail.end, size_format):
                return 0
        earliest = max(tail.start, tail.end - _MAX_METADATA_BYTES)
        starts = [found.start() for found in _METADATA.finditer(data, earliest, tail.end)]
        return next((at for at in starts if _is_metadata(data, at, tail.end, size_format)), tail.end) - tail.start


def _is_metadata(data: mmap.mmap, position: int, end: int, size_format: str) -> bool:
    """Whether whole chunks lead from `position` to a tag or to `end`, as samples all but never do by chance."""
    for count in range(_MAX_CHUNKS):
        if (known := _METADATA.match(data, position, end)) and (known["tag"] or count):
            return True
        if not _CHUNK_NAME.match(data, position, end):
            return False
        body = position + 4 + struct.calcsize(size_format)
        if (position := body + _number(data[position + 4 : body], size_format[0])) > end:
            return False
        if not (following := _NOT_ZERO.search(data, position, end)) or end - position < 8:
            return True
        position = following.start()
    return False


def sphere_sample_count(head: bytes) -> int:
    """The count in the NIST SPHERE header that `head` holds; 0 for other kinds."""
    match = re.match(rb"NIST_1A.*?sample_count -i (\d+)", head, re.DOTALL)
    return int(match[1]) if match else 0


def find_links(whole: Link, head: bytes) -> list[Link]:
    """The recordings in a file that begins with `head`. Nearly every file has one."""
    return [whole] if _outer_chunk_bytes(head) >= whole.size else _find_links(whole)


@once_per_version
def _find_links(whole: Link) -> list[Link]:
    with whole.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        audio = _after_id3_tags(data, 0)
        if data[:4] == b"OggS":
            return _ogg_links(whole, data)
        if flac.STREAM.match(data, audio):
            return flac.links(whole, data, audio)
        if _OPENING.match(data):
            starts = list(_later_openings(data))
        elif data[4:8] == b"ftyp":
            starts = [position for position, _, kind in _mp4_boxes(data, 0) if position and kind == b"ftyp"]
        elif _ADTS_FRAME.match(data, audio):
            starts = list(_format_changes(data, 0, len(data)))
        elif audio or _MP3_FRAME.match(data):
            starts = list(_mp3_starts(data, audio))
            for start, end in pairwise([0, *starts, len(data)]):
                if end - _after_id3_tags(data, start) > _xing_counts(data, start)[1] + _ID3_V1_BYTES:
                    starts += _format_changes(data, start, end)
            starts.sort()
        else:
            starts = []
        return [
            Link(whole.path, start, end, not starts, _stated_bytes(data, start), _xing_counts(data, start)[0])
            for start, end in pairwise([0, *starts, len(data)])
        ]


def _ogg_links(whole: Link, data: mmap.mmap) -> list[Link]:
    """Walk the pages of an Ogg file. Raises if a link ends inside a page, or if damaged pages held much sound.

    A missing end-of-stream mark is no sign of a cut, as many recorders never write one. Damaged pages count as gaps,
    because libsndfile would drop them and move all later sound.
    """
    links = []
    position, start, reached, previous_number, in_first_pages, has_gaps = 0, 0, 0, -1, True, False
    whole_until, lost = 0, 0
    while position >= 0:
        header = data[position : position + _OGG_PAGE.size].ljust(_OGG_PAGE.size, b"\0")
        flags, granule, number, segment_count = _OGG_PAGE.unpack(header)
        body = position + _OGG_PAGE.size + segment_count
        segments = data[body - segment_count : body]
        end = body + sum(segments)
        is_whole = end <= len(data) and _has_right_checksum(data[position:end])
        following = data.find(b"OggS\0", end if is_whole else position + 1)
        if flags & _OGG_FIRST_PAGE and not in_first_pages and is_whole:
            links.append(Link(whole.path, start, whole_until, False, has_gaps=has_gaps))
            start, reached, has_gaps, lost = position, 0, False, 0
        in_first_pages = bool(flags & _OGG_FIRST_PAGE)
        clock_hz = _ogg_clock_hz(data[start : start + 64])
        if not is_whole:
            if following < 0 or data[following + 5 : following + 6] == b"\2":
                if granule > reached and clock_hz:
                    raise cut_short(whole.path, f"at least {granule / clock_hz:.2f} s", f"{reached / clock_hz:.2f} s")
                raise cut_short(whole.path, f"at least {end} bytes", f"{position} whole ones")
            position = following
            continue
        if number > previous_number + 1 and position > whole_until and clock_hz and not in_first_pages:
            # The time since the last whole page is shared among the lost pages and this one.
            lost += max(granule - reached, 0) * (number - previous_number - 1) // (number - previous_number)
            check_loss(whole, lost / clock_hz, granule / clock_hz)
            has_gaps = True
        if reached and not has_gaps:
            has_gaps = number != previous_number + 1 or (
                data[start + 28 : start + 36] == b"OpusHead"
                and not flags & _OGG_CONTINUED
                and granule - reached > _opus_samples(data[body : body + 2]) * (segment_count - segments.count(255))
            )
        position, reached, previous_number, whole_until = following, max(granule, reached), number, end
    return [*links, Link(whole.path, start, whole_until, not links and whole_until == len(data), has_gaps=has_gaps)]


def _has_right_checksum(page: bytes) -> bool:
    """Ogg's CRC is zlib's with the bits of each byte in the other order, and without the inversions."""
    mirrored = page.translate(_MIRRORED_BYTES)
    checksum = zlib.crc32(mirrored[:22] + bytes(4) + mirrored[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return checksum == _number(mirrored[22:26], ">")


def _opus_samples(packet: bytes) -> int:
    first, second = packet.ljust(2, b"\0")
    return _OPUS_FRAME_SAMPLES[first >> 3] * (1, 2, 2, second & 0x3F)[first & 3]


def _ogg_clock_hz(first_page: bytes) -> int:
    """The unit of granule positions; 0 for codecs other than Opus and Vorbis."""
    if first_page[28:36] == b"OpusHead":
        return _OPUS_CLOCK_HZ
    return _number(first_page[40:44], "<") if first_page[28:35] == b"\x01vorbis" else 0


def _later_openings(data: mmap.mmap) -> Iterator[int]:
    """Where each later file of the same kind begins. Tags or unstated samples may come before it."""
    position, kind = 0, data[:4]
    while True:
        position += max(_outer_chunk_bytes(data[position : position + 16]), _stated_bytes(data, position), len(kind))
        while (position := data.find(kind, position)) > 0 and not _OPENING.match(data, position):
            position += 1
        if position < 0:
            return
        yield position


def _outer_chunk_bytes(head: bytes) -> int:
    """The size that a WAV or AIFF file gives itself, or 0. It is too often wrong to show that a file is cut short."""
    if not ((opening := _OPENING.match(head)) and opening["chunked"]):
        return 0
    size = _number(head[4:8], _CHUNK_SIZES[head[:4]][0])
    return 0 if _is_placeholder(size) else size + 8


def _format_changes(data: mmap.mmap, position: int, end: int) -> Iterator[int]:
    """Where MP3 changes its rate, or raw AAC its rate or channels. FFmpeg's timestamps do not follow that."""
    previous = None
    while (position := _after_id3_tags(data, position)) < end:
        form, size = frame_format_and_size(data, position)
        if not size:
            if data[position : position + 3] != b"TAG":
                return
            form, size = previous, _ID3_V1_BYTES
        if previous is not None and form != previous:
            if frame_format_and_size(data, position + size)[0] != form:
                return  # a damaged header
            yield position
        previous, position = form, position + size


def frame_format_and_size(data: mmap.mmap | bytes, position: int) -> tuple[int | None, int]:
    """The format and size in bytes of the MP3 or raw AAC frame at `position`; (None, 0) if there is none."""
    header = _number(data[position : position + 7], ">")
    if _ADTS_FRAME.match(data, position):
        return header >> 30 & 0xF7, header >> 13 & 0x1FFF
    version, kbps_index, rate_index = header >> 43 & 3, header >> 36 & 15, header >> 34 & 3
    if not _MP3_FRAME.match(data, position) or kbps_index in (0, 15) or rate_index == 3 or version == 1:
        return None, 0
    rate = (44100, 48000, 32000)[rate_index] // (4, 0, 2, 1)[version]
    bytes_hz = 144_000 * _MPEG_1_KBPS[kbps_index] if version == 3 else 72_000 * _MPEG_2_KBPS[kbps_index]
    return rate, bytes_hz // rate + (header >> 33 & 1)


def _mp3_starts(data: mmap.mmap, first_frame: int) -> Iterator[int]:
    """Where an ID3 tag or a Xing frame opens a later MP3. Each has its own encoder delay and stated length."""
    marks = [tag.start() for tag in _ID3_TAG.finditer(data, first_frame)]
    for pattern in _XING_TAGS:
        marks += [tag.start() - offset for tag in pattern.finditer(data, first_frame) for offset in _XING_OFFSETS]
    covered = first_frame
    for mark in sorted(marks):
        if mark > covered and _MP3_FRAME.match(data, frame := _after_id3_tags(data, mark)):
            covered = frame
            yield mark


def _after_id3_tags(data: mmap.mmap, position: int) -> int:
    while tag := _ID3_TAG.match(data, position):
        position = tag.end() + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[1])))
    return position


def _xing_counts(data: mmap.mmap, start: int) -> tuple[int, int]:
    """The frames and bytes that an MP3's Xing or VBRI frame states, or zeros. Encoders count the bytes loosely."""
    audio = _after_id3_tags(data, start)
    counts = _MP3_FRAME.match(data, audio) and _MP3_COUNTS.search(data, audio, audio + 56)
    return (_number(counts[1] or counts[4], ">"), _number(counts[2] or counts[3], ">")) if counts else (0, 0)


def _stated_bytes(data: mmap.mmap, start: int) -> int:
    """The size of the link at `start` by its header; 0 if it gives none, as when it was written to a pipe."""
    head, size = data[start : start + 1024], 0
    if head.startswith(_MATROSKA) and 0 < (segment := head.find(_MATROSKA_SEGMENT)) < len(head) - 12:
        width = 9 - head[segment + 4].bit_length()
        unknown = (1 << 7 * width) - 1
        size = _number(head[segment + 4 : segment + 4 + width], ">") & unknown
        return segment + 4 + width + size if 0 < size < unknown else 0
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return _size_of_mp4_media(data, start)
    if head.startswith(b"caff"):
        return _size_of_caf_samples(data, start)
    if head[8:12] == b"AVI ":
        size = _number(head[4:8], "<")
    elif (order := _AU_ORDERS.get(head[:4])) and not _is_placeholder(samples := _number(head[8:12], order)):
        size = _number(head[4:8], order) + samples
    elif head.startswith(b"RF64"):
        size = _number(head[20:28], "<")
    elif head.startswith(b"riff"):
        size = _number(head[16:24], "<") - 7  # Wave64 counts padding that may be left out.
    elif head.startswith(_ASF) and (properties := head.find(_ASF_FILE_PROPERTIES)) > 0:
        size = _number(head[properties + 40 : properties + 48], "<")
    return 0 if _is_placeholder(size) else size


def _size_of_mp4_media(data: mmap.mmap, start: int) -> int:
    boxes = takewhile(lambda box: box[0] == start or box[2] != b"ftyp", _mp4_boxes(data, start))
    return max((end for _, end, kind in boxes if kind in (b"moov", b"moof", b"mdat")), default=start) - start


def _mp4_boxes(data: mmap.mmap, position: int) -> Iterator[tuple[int, int, bytes]]:
    """The start, end and kind of each outermost box from `position` on."""
    while len(box := data[position : position + 16]) >= 8:
        size = _number(box[:4], ">")
        if (size := _number(box[8:], ">") if size == 1 else size) < 8:
            break
        yield position, position + size, box[4:8]
        position += size


def _size_of_caf_samples(data: mmap.mmap, start: int) -> int:
    position = start + 8
    while len(chunk := data[position : position + 12]) == 12:
        position += 12 + (size := _number(chunk[4:], ">"))
        if chunk.startswith(b"data"):
            return 0 if _is_placeholder(size) else position - start
    return 0


def _is_placeholder(size: int) -> bool:
    """A program that writes to a pipe leaves 0, or a size close to the limit of a signed or unsigned integer."""
    return size <= 0 or 0x7F000000 <= size <= 0x80000000 or 0xFFFF0000 <= size <= 0xFFFFFFFF or size >= 1 << 62


def _number(field: bytes, byte_order: str) -> int:
    return int.from_bytes(field, "little" if byte_order == "<" else "big")
