"""Reading recordings of any common kind as mono float32 samples at one rate.

`reading` is the way in. `headers` finds the recordings in a file, `sndfile` and `ffmpeg` decode them, and `source`
holds what the two decoders share.
"""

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
