"""What the structure of a FLAC file says: where files were joined, and whether there are more samples than stated."""

import mmap
import re
from functools import reduce

from pipeline.audio.source import Link

STREAM = re.compile(rb"fLaC[\0\x80]\0\0\x22")

_LONGEST_HEADER = 16
_BLOCK_SIZES = (0, 192, 576, 1152, 2304, 4608, 0, 0, *(256 << power for power in range(8)))
"""By their code in a frame's header. After codes 6 and 7, the size follows in one or two bytes."""
_RATE_BYTES = {12: 1, 13: 2, 14: 2}


def links(whole: Link, data: mmap.mmap, stream: int) -> list[Link]:
    """List the FLAC files in `data`, the first at `stream`. They state no size in bytes, so frames are searched."""
    found, start = [], 0
    while start < len(data):
        frames, is_last_block = stream + 4, False
        while not is_last_block and frames < len(data):
            is_last_block = data[frames] >= 0x80
            frames += 4 + int.from_bytes(data[frames + 1 : frames + 4])
        end = following.start() if (following := STREAM.search(data, frames)) else len(data)
        block_size = int.from_bytes(data[stream + 10 : stream + 12])
        stated = int.from_bytes(data[stream + 21 : stream + 26]) % (1 << 36)
        is_understated = _sample_count(data, frames, end, block_size) > stated
        found.append(Link(whole.path, start, end, end - start == len(data), is_understated=is_understated))
        start = stream = end
    return found


def _sample_count(data: mmap.mmap, frames: int, end: int, block_size: int) -> int:
    """Count the samples by the header of the last frame (RFC 9639, section 9.1); 0 if there is none."""
    sync = data[frames : frames + 2]
    while sync in (b"\xff\xf8", b"\xff\xf9") and (end := data.rfind(sync, frames, end)) >= 0:
        header = data[end : end + _LONGEST_HEADER].ljust(_LONGEST_HEADER, b"\0")
        size_code, rate_code = divmod(header[2], 16)
        ones = 8 - (header[4] ^ 0xFF).bit_length()  # The frame's number is written as UTF-8 writes a character.
        size_at = 4 + max(ones, 1)
        rate_at = size_at + (size_code - 5 if size_code in (6, 7) else 0)
        if not reduce(_crc_8, header[: rate_at + _RATE_BYTES.get(rate_code, 0) + 1], 0):
            number = reduce(lambda high, byte: high << 6 | byte & 0x3F, header[5:size_at], header[4] & 0x7F >> ones)
            first = number if sync[1] & 1 else number * block_size
            return first + (_BLOCK_SIZES[size_code] or int.from_bytes(header[size_at:rate_at]) + 1)
    return 0


def _crc_8(crc: int, byte: int) -> int:
    crc ^= byte
    for _ in range(8):
        crc = crc << 1 ^ (0x107 if crc & 0x80 else 0)
    return crc
