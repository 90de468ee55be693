"""The length that a file's header promises. libsndfile reads what is there and keeps quiet about the rest."""

import re
import struct
from typing import BinaryIO, NamedTuple

_BYTE_ORDER_AND_SAMPLE_CHUNK = {b"RIFF": ("<", b"data"), b"RIFX": (">", b"data"), b"FORM": (">", b"SSND")}
_MAX_CHUNKS = 1000


class SampleChunk(NamedTuple):
    offset: int
    size: int

    @property
    def size_is_placeholder(self) -> bool:
        """A program that writes to a pipe leaves 0, or a size close to the 31-bit or 32-bit limit."""
        return self.size == 0 or 0x7F000000 <= self.size <= 0x80000000 or self.size >= 0xFFFF0000


def find_sample_chunk(file: BinaryIO) -> SampleChunk | None:
    """Where a WAV or AIFF file keeps its samples; None for other kinds."""
    file.seek(0)
    layout = _BYTE_ORDER_AND_SAMPLE_CHUNK.get(file.read(12)[:4])
    if layout is None:
        return None
    byte_order, wanted = layout
    for _ in range(_MAX_CHUNKS):
        if len(header := file.read(8)) < 8:
            break
        name, size = struct.unpack(f"{byte_order}4sI", header)
        if name == wanted:
            return SampleChunk(file.tell(), size)
        file.seek(file.tell() + size + size % 2)
    return None


def sphere_sample_count(head: bytes) -> int:
    """The count in the NIST SPHERE header that `head` holds; 0 for other kinds."""
    match = re.match(rb"NIST_1A.*?sample_count -i (\d+)", head, re.DOTALL)
    return int(match[1]) if match else 0
