"""Decoding through libsndfile: WAV, FLAC, Ogg, AIFF and plain SPHERE."""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import soundfile

from pipeline.audio.headers import SampleChunk, find_sample_chunk, sample_bytes
from pipeline.audio.source import BLOCK_VALUES, AudioSource, Link, LinkFile, cut_short, rescale, scale_exponent
from pipeline.base.arrays import Floats
from pipeline.base.errors import AudioError

_UNKNOWN_LENGTH = 2**63 - 1
_MAX_VORBIS_PAGE_SAMPLES = 255 * 4096
_ANY_SCALE = ("FLOAT", "DOUBLE", "PCM_32")
_SCALE_BLOCK_SAMPLES = 4096


def open_source(link: Link, head: bytes, stack: ExitStack) -> AudioSource | None:
    """Open `link` until `stack` closes, or return None if libsndfile cannot tell its kind or length."""
    path = link.path
    chunk = find_sample_chunk(link, head)
    # soundfile cannot encode a name that is not valid Unicode, as old archives have them.
    target: object = path if os.name == "nt" else os.fsencode(path)
    if not link.is_whole_file:
        target = stack.enter_context(LinkFile(link))
    if chunk:
        present = link.end - chunk.offset
        if not chunk.size_is_placeholder and chunk.size > present + 1:  # a pad byte is often left out
            link.check_size()
            raise cut_short(path, f"{chunk.size} bytes of samples", str(present))
        if (size := sample_bytes(link, chunk)) > chunk.size:
            target = stack.enter_context(_ResizedFile(link, chunk, size))
    try:
        sound = stack.enter_context(soundfile.SoundFile(target))
    except soundfile.LibsndfileError:
        return None
    if sound.frames == _UNKNOWN_LENGTH:
        return None
    link.check_size()

    def blocks(start: int, stop: int) -> Iterator[Floats]:
        size = BLOCK_VALUES // sound.channels
        try:
            exponent = _scale_exponent(sound) if sound.subtype in _ANY_SCALE else 0
            if reached := min(start, _exact_seek_limit(sound)):
                sound.seek(reached)
            for position in range(reached, start, size):
                sound.read(min(size, start - position), dtype="float32")
            for position in range(start, stop, size):
                block = sound.read(min(size, stop - position), "float64" if exponent else "float32", always_2d=True)
                yield rescale(block, exponent) if exponent else block
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{path}: damaged or cut short ({error.error_string})") from error

    return AudioSource(sound.samplerate, sound.channels, sound.frames, blocks)


def _scale_exponent(sound: soundfile.SoundFile) -> int:
    exponent = scale_exponent(sound.blocks(_SCALE_BLOCK_SAMPLES, dtype="float64"))
    sound.seek(0)
    return exponent


def _exact_seek_limit(sound: soundfile.SoundFile) -> int:
    """The last sample to which a seek is exact.

    libsndfile 1.2 lands tens of milliseconds late when it seeks into the last page of Ogg Vorbis.
    """
    if not sound.seekable():
        return 0
    return max(int(sound.frames) - (_MAX_VORBIS_PAGE_SAMPLES if sound.subtype == "VORBIS" else 0), 0)


class _ResizedFile(LinkFile):
    """Shows a link with the true `size` of its samples in the header, since libsndfile reads no more than that."""

    def __init__(self, link: Link, chunk: SampleChunk, size: int) -> None:
        super().__init__(link)
        try:
            self._field = struct.pack(chunk.size_format, size)
        except struct.error:
            self.close()
            raise AudioError(
                f"{link.path}: its header states {chunk.size} bytes of samples, but {size} are there, "
                "which is more than this format can hold; convert it to RF64 or FLAC"
            ) from None
        self._field_start = chunk.size_offset - link.start

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer)
        for position, byte in enumerate(self._field, self._field_start - start):
            if 0 <= position < count:
                memoryview(buffer)[position] = byte
        return count
