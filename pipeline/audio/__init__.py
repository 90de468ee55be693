"""Recordings of any common kind, as mono float32 samples at one rate."""

from pipeline.audio.reading import (
    AUDIO_SUFFIXES,
    SAMPLE_RATE,
    AudioInfo,
    array_to_mono,
    channel_index,
    find_audio,
    inspect,
    read,
    read_blocks,
    recordings_at,
    to_mono,
)

__all__ = [
    "AUDIO_SUFFIXES",
    "SAMPLE_RATE",
    "AudioInfo",
    "array_to_mono",
    "channel_index",
    "find_audio",
    "inspect",
    "read",
    "read_blocks",
    "recordings_at",
    "to_mono",
]
