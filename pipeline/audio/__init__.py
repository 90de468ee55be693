"""Recordings of any common kind, as mono float32 samples at one rate."""

from pipeline.audio.reading import (
    SAMPLE_RATE,
    AudioInfo,
    array_to_mono,
    channel_index,
    inspect,
    read,
    read_blocks,
    to_mono,
)
from pipeline.audio.search import AUDIO_SUFFIXES, find_audio, recordings_at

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
